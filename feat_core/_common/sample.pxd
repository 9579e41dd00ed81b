# cython: boundscheck=False, wraparound=False, cdivision=True
"""A thin sample of the rows learned, from which explanations take the typical row."""

from libc.stdint cimport int32_t, int64_t

from feat_core._common.rows cimport Rows
from feat_core._common.schema cimport Schema


cdef struct Sample:
    double* cells      # a ring of `size` for each feature id below `n_ids`. NaN is missing, and codes are doubles
    int64_t capacity
    int32_t n_ids
    int32_t most_ids
    int32_t size
    int64_t n_taken
    int64_t n_to_skip  # learned rows, before the next is taken


cdef void sample_init(Sample* sample, int64_t max_bytes) noexcept nogil
cdef bint sample_fit(Sample* sample, const Schema* schema) noexcept nogil  # False for want of memory
cdef void sample_rows(
    Sample* sample, const Schema* schema, const Rows* rows, int32_t n_rows, bint all_learned
) noexcept nogil

# By a feature's id: a number's median or a category's commonest code. NaN if the feature is mostly missing.
cdef double typical_value(const Sample* sample, int32_t feature) noexcept nogil
