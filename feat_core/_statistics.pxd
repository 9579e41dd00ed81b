# cython: boundscheck=False, wraparound=False, cdivision=True
"""What a leaf knows of each feature, in one block of memory.

A *cell* is a class or, for the fair criteria, a pair of a group and whether the label is positive.
The block describes itself, so a leaf that has not learned since the schema grew can still predict.
"""

from libc.stdint cimport int32_t, int64_t

from feat_core._memory cimport Account
from feat_core._rows cimport Row
from feat_core._schema cimport Schema
from feat_core._vectors cimport choose, f64x4, is_known, keep, larger, mask4, smaller, splat


cdef struct Gaussians:  # one cell of four numeric features
    f64x4 weight
    f64x4 mean
    f64x4 squares       # of the deviations from the mean
    f64x4 low
    f64x4 high


cdef struct Table:      # one categorical feature: the weight of each cell, for each code
    double* cells       # code 0 collects the rows where the value is missing
    int32_t feature
    int32_t room


cdef struct Shape:
    int32_t n_classes
    int32_t n_groups
    int32_t n_numeric
    int32_t n_tables
    int64_t n_codes     # over all the tables, with code 0 of each


cdef struct Statistics:
    Shape shape
    int32_t n_cells
    int32_t n_blocks           # numeric features, in fours
    int32_t numeric_known      # the schema's counts at the last fit. Features below them that are
    int32_t categorical_known  # not listed here were removed as poor
    int64_t bytes
    double* totals             # [cell]
    Gaussians* gaussians       # [cell][block]
    Table* tables
    int32_t* numeric           # the features that the lanes hold


cdef Shape full_shape(const Schema* schema, bint fair) noexcept nogil
cdef int64_t statistics_bytes(Shape shape) noexcept nogil

# An empty block. `statistics_add_table` must then be called for each table.
cdef Statistics* statistics_new(Account* account, Shape shape) noexcept nogil
cdef void statistics_add_table(Statistics* stats, int32_t index, int32_t feature, int32_t room) noexcept nogil

# A copy of `old`, which may be NULL, with room for the whole schema but for the ids marked in `poor`.
cdef Statistics* statistics_fit(
    Account* account, const Statistics* old, const Schema* schema, bint fair, const char* poor
) noexcept nogil


cdef inline double* gaussian_field(const Statistics* stats, int32_t cell, int32_t position) noexcept nogil:
    """One feature's weight in a cell. Its mean, squares, low and high follow, four doubles apart."""
    return <double*>&stats.gaussians[<Py_ssize_t>cell * stats.n_blocks + position // 4] + position % 4


cdef inline const f64x4* numbers_for(const Statistics* stats, const Row* row, double* work) noexcept nogil:
    """The row's numbers, lined up with the lanes."""
    cdef int32_t i
    if stats.shape.n_numeric == stats.numeric_known:
        return <const f64x4*>row.numbers
    for i in range(4 * stats.n_blocks):
        work[i] = row.numbers[stats.numeric[i]] if i < stats.shape.n_numeric else 0
    return <const f64x4*>work


cdef inline void add_to_cell(
    Statistics* stats, Py_ssize_t cell, const f64x4* numbers, double weight
) noexcept nogil:
    cdef Py_ssize_t n_blocks = stats.n_blocks, block
    cdef Gaussians* gaussians = stats.gaussians + cell * n_blocks
    cdef Gaussians* g
    cdef f64x4 x, total, step, mean
    cdef mask4 known
    stats.totals[cell] += weight
    for block in range(n_blocks):  # Welford's update, which a large offset does not upset
        g = gaussians + block
        x = numbers[block]
        known = is_known(x)
        total = g.weight + weight
        step = x - g.mean
        mean = g.mean + step * (splat(weight) / total)
        g.squares = g.squares + larger(step * (x - mean) * weight, splat(0))
        g.mean = choose(known, mean, g.mean)
        g.weight = g.weight + keep(known, splat(weight))
        g.low = smaller(x, g.low)
        g.high = larger(x, g.high)


cdef inline void statistics_add(Statistics* stats, const Row* row, double weight, double* work) noexcept nogil:
    cdef const f64x4* numbers = numbers_for(stats, row, work)
    cdef const Table* tables = stats.tables
    cdef const int32_t* codes = row.codes
    cdef Py_ssize_t n_cells = stats.n_cells, label = row.label, group_cell, i
    cdef double* cells
    add_to_cell(stats, label, numbers, weight)
    if stats.shape.n_groups == 0 or row.group_cell < 0:
        for i in range(stats.shape.n_tables):
            tables[i].cells[codes[tables[i].feature] * n_cells + label] += weight
        return
    group_cell = stats.shape.n_classes + row.group_cell
    add_to_cell(stats, group_cell, numbers, weight)
    for i in range(stats.shape.n_tables):
        cells = tables[i].cells + codes[tables[i].feature] * n_cells
        cells[label] += weight
        cells[group_cell] += weight
