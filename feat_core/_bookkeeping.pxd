"""Parity over a chunk: each row's decision from its scores, and its entry in the books."""

from feat_core._parity cimport Books
from feat_core._rows cimport Job
from feat_core._schema cimport Schema


cdef void keep_books(Books* books, const Schema* schema, const double* votes, const Job* job) noexcept nogil
