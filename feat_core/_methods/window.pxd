# cython: boundscheck=False, wraparound=False, cdivision=True
"""CFSMOTE's window: how many rows each cell has had, its latest rows, and new rows made from those.

A *cell* is 2·side + whether the label is positive. A *period* is the rows between two of ADWIN's checks.
"""

from libc.stdint cimport int32_t, int64_t, uint64_t

from feat_core._common.rows cimport Rows
from feat_core._common.schema cimport Schema


cdef enum:
    N_CELLS = 4
    MOST_PERIODS = 4096
    MOST_NEIGHBOURS = 100


cdef struct Counts:
    int64_t real[N_CELLS]
    int64_t made[N_CELLS]   # a made row is counted in the period of the row that it was made from


cdef struct Kept:           # what a row has besides its features
    int64_t period
    double weight
    int32_t label
    int32_t group


cdef struct Span:
    double low
    double high


cdef struct RowWindow:
    int32_t cell_size
    int32_t n_numeric       # the features that there are columns for
    int32_t n_categorical
    int64_t first_period
    int64_t last_period
    Counts totals
    int64_t n_added[N_CELLS]
    Counts* periods         # a ring
    Kept* kept              # by slot: a ring of `cell_size` for each cell
    double* numbers         # [feature][slot]
    int32_t* codes          # likewise
    Span* spans             # of each numeric feature, over every row that was ever added
    double* distances
    int32_t* mismatches
    int64_t capacities[7]


cdef bint window_fit(RowWindow* window, const Schema* schema) noexcept nogil  # False for want of memory
cdef void window_free(RowWindow* window) noexcept nogil
cdef void window_add(RowWindow* window, int32_t cell, const Rows* row) noexcept nogil
cdef void next_period(RowWindow* window) noexcept nogil
cdef void keep_periods(RowWindow* window, int64_t count) noexcept nogil  # the latest

# SMOTE: writes a row that lies between one of the cell's rows and its neighbours, and counts it.
cdef void make_row(
    RowWindow* window, const Schema* schema, int32_t cell, int32_t n_neighbours, uint64_t* random, Rows* row
) noexcept nogil


cdef inline Py_ssize_t n_slots(const RowWindow* window) noexcept nogil:
    return N_CELLS * window.cell_size


cdef inline Py_ssize_t n_kept(const RowWindow* window, int32_t cell) noexcept nogil:
    return min(window.totals.real[cell], <int64_t>window.cell_size)


cdef inline Py_ssize_t slot_of(const RowWindow* window, int32_t cell, Py_ssize_t rank) noexcept nogil:
    """The oldest row that the cell keeps has rank 0."""
    return cell * window.cell_size + (window.n_added[cell] - n_kept(window, cell) + rank) % window.cell_size


cdef inline Counts* counts_of(const RowWindow* window, int64_t period) noexcept nogil:
    return window.periods + period % MOST_PERIODS
