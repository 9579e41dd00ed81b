"""Freeing a full column's stalest codes: the whole model forgets what it knew of them."""

from libc.stdint cimport int32_t

from feat_core._model cimport Model

# Writes up to `most` of them to `codes`, and returns how many. A category that some node tests for is never freed.
cdef int32_t free_stale_codes(Model* model, int32_t feature, int32_t most, int32_t* codes) noexcept nogil
