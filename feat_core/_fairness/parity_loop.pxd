"""Parity over a chunk: each row's decision from its scores, and its entry in the books."""

from feat_core._common.rows cimport Job
from feat_core._common.schema cimport Schema
from feat_core._fairness.thresholds cimport Books


cdef void keep_books(Books* books, const Schema* schema, const double* votes, const Job* job) noexcept nogil
