"""Keeping a tree within its share of `max_bytes`."""

from libc.stdint cimport int32_t, int64_t

from feat_core._tree.nodes cimport Tree


cdef enum:
    REVIEW_PERIOD = 65536  # rows between chances for a resting leaf to take another's statistics


cdef bint has_room_for_leaves(const Tree* tree, int32_t parent, int64_t n_leaves) noexcept nogil
cdef int64_t rows_far_from_limit(const Tree* tree) noexcept nogil  # that it can learn with the cap of no account
cdef int32_t max_detector_levels(const Tree* tree) noexcept nogil
cdef void enforce_limit(Tree* tree) noexcept nogil
cdef void wake_if_room(Tree* tree, int32_t leaf) noexcept nogil
