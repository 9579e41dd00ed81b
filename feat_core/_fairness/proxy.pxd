"""Blind parity's second scorer: the chance that a row is protected, from its other columns.

It is a logistic regression with a weight for each category and each bin of a number. The weights share one
hashed table, so its size does not depend on the columns.
"""

from libc.stdint cimport int32_t, int64_t

from feat_core._common.rows cimport Job
from feat_core._common.schema cimport Schema


cdef enum:
    PROXY_SLOTS = 4096


cdef struct Weight:
    float value
    float squares     # of its recent gradients, which set its step


cdef struct Spread:   # of one numeric column, lately
    double n
    double mean
    double variance
    double scale      # bins to one of its units


cdef struct Proxy:
    int64_t n_rows
    double share      # of protected rows, lately
    double error      # the mean squared error of its guesses, lately
    Spread* spreads
    int64_t capacity
    Weight weights[PROXY_SLOTS]


cdef Proxy* proxy_new() noexcept nogil  # or NULL
cdef void proxy_free(Proxy* proxy) noexcept nogil
cdef bint proxy_reserve(Proxy* proxy, int32_t n_numeric) noexcept nogil
cdef void proxy_run(Proxy* proxy, const Schema* schema, const Job* job, double* guesses) noexcept nogil
cdef void rate_guess(Proxy* proxy, bint protected, double guess) noexcept nogil
