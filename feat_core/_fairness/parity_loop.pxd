"""Parity over a chunk: each row's decision from its score, and its entry in the books."""

from libc.stdint cimport int8_t, int32_t

from feat_core._common.rows cimport Job
from feat_core._common.schema cimport Schema
from feat_core._fairness.books cimport Books


cdef struct Deciding:
    const double* scores    # NULL for no rows to decide. NaN is never granted
    const int32_t* groups   # −1 is unknown
    double* thresholds      # written. Under blind parity it comes holding each row's chance of being protected
    int8_t* granted         # written
    bint issues             # the decisions are acted on, and not just a look


cdef struct Labelled:
    const int8_t* granted   # NULL for no labelled rows. −1 is no decision
    const int32_t* groups
    const int32_t* labels
    const double* weights   # a row of weight 0 is passed over, or without these, one whose label is −1
    int32_t positive
    bint issued_earlier     # and so counted earlier, as far as that needs no label


# For each row in turn: decide the one, then note the other's label.
cdef void book_rows(Books* books, Py_ssize_t n_rows, Deciding deciding, Labelled labelled) noexcept nogil

# The same for the rows of a model, from its votes. Room comes first, and is False when memory runs out.
cdef bint reserve_parity(Books* books, const Schema* schema, int32_t n_rows) noexcept nogil
cdef void keep_books(Books* books, const Schema* schema, const double* votes, const Job* job) noexcept nogil

cdef double next_threshold(const Books* books, int32_t group, double score, double guess) noexcept nogil
cdef void settle(Books* books) noexcept nogil  # after the counts or the rule have been changed from outside
