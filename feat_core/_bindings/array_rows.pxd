# cython: boundscheck=False, wraparound=False, cdivision=True
"""A batch as the caller's own arrays, copied into rows a chunk at a time."""

from libc.stdint cimport int32_t, int64_t

from feat_core._bindings.code_tiles cimport ByteColumn
from feat_core._bindings.columns cimport Column
from feat_core._common.lookahead cimport Lookahead
from feat_core._common.rows cimport Rows


cdef enum:
    UNLEARNED = -1  # a feature or a value that the model does not know yet
    REFUSED = -2    # a feature that there is no room for


cdef class Source:
    cdef readonly Py_ssize_t n_rows
    cdef Column* columns
    cdef Py_ssize_t n_columns
    cdef Column labels   # their codes count from 1 as well
    cdef Column groups
    cdef const double* weights
    cdef list arrays
    cdef ByteColumn* narrow  # for each categorical feature, while a chunk is gathered
    cdef int64_t narrow_capacity

    cdef Column view(self, array) except *
    cdef Py_ssize_t value_at(self, const Column* column, Py_ssize_t row) noexcept nogil
    cdef bint has_value(self, const Column* column, Py_ssize_t row) noexcept nogil

    # Returns how many of the rows come before the first that brings something new to the model.
    cdef int32_t gather(
        self, Rows* rows, Py_ssize_t start, int32_t count, bint learning, bint recording
    ) noexcept nogil

    cdef void expect(self, Lookahead* ahead, Py_ssize_t start, Py_ssize_t count) noexcept nogil

    # Tell the model what is new in a row.
    cdef int admit_group(self, Py_ssize_t row) except -1
    cdef int admit(self, Py_ssize_t row) except -1
