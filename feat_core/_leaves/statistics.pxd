# cython: boundscheck=False, wraparound=False, cdivision=True
"""What a leaf knows of each feature, in one block of memory.

A *cell* is a class or, for the fair criteria, a pair of a group and whether the label is positive.
The block describes itself, so a leaf that has not learned since the schema grew can still predict.
"""

from libc.stdint cimport int32_t, int64_t

from feat_core._common.memory cimport Account
from feat_core._common.rows cimport Row
from feat_core._common.schema cimport Schema
from feat_core._common.simd cimport (
    any_lane, f64x2, f64x4, greater, is_known, keep, larger, mask4, pack, smaller, splat, unit_pair, unlikely
)


cdef struct Gaussians:  # one cell of four numeric features
    f64x4 weight
    f64x4 mean
    f64x4 squares       # of the deviations from the mean
    f64x4 low
    f64x4 high
    # The rest follows from those, and is kept up only for naive Bayes.
    f64x4 scale         # 1 / range² at this leaf, or 0 while the feature is constant
    f64x4 sharpness     # range² / variance
    f64x4 precision     # 1 / variance, or 0 where the feature says nothing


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
    bint complete              # none was removed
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

cdef void statistics_derive(Statistics* stats) noexcept nogil  # after the Gaussians were written from outside

# A copy of `old`, which may be NULL, with room for the whole schema but for the ids marked in `poor`.
cdef Statistics* statistics_fit(
    Account* account, const Statistics* old, const Schema* schema, bint fair, const char* poor
) noexcept nogil


cdef inline double* gaussian_field(const Statistics* stats, int32_t cell, int32_t position) noexcept nogil:
    """One feature's weight in a cell. Its mean, squares, low and high follow, four doubles apart."""
    return <double*>&stats.gaussians[<Py_ssize_t>cell * stats.n_blocks + position // 4] + position % 4


cdef inline const f64x4* numbers_for(const Statistics* stats, const Row* row, double* work) noexcept nogil:
    """The row's numbers, lined up with the lanes."""
    cdef const int32_t* at = stats.numeric  # padded with feature 0
    cdef const double* x = row.numbers
    cdef f64x4 left = splat(stats.shape.n_numeric)
    cdef Py_ssize_t block
    if stats.shape.n_numeric == stats.numeric_known:
        return <const f64x4*>x
    for block in range(stats.n_blocks):
        (<f64x4*>work)[block] = keep(greater(left, pack(0, 1, 2, 3)), pack(x[at[0]], x[at[1]], x[at[2]], x[at[3]]))
        at, left = at + 4, left - 4.0
    return <const f64x4*>work


cdef inline f64x2 one_of_pair(Py_ssize_t cell, double weight) noexcept nogil:
    """Counts are written in the pairs that they are read in: reading more than was just written stalls."""
    return unit_pair(cell & 1) * weight


cdef inline void add_to_pair(double* cells, Py_ssize_t cell, f64x2 pair) noexcept nogil:
    cdef f64x2* both = <f64x2*>(cells + (cell & -2))
    both[0] = both[0] + pair


cdef inline void derive_precision(Gaussians* g) noexcept nogil:
    """A variance lies between 1e-6 and 1 times the squared range. It is the latter until there are two values."""
    cdef f64x4 ratio = keep(greater(g.scale, splat(0)), (g.weight - 1.0) / (g.squares * g.scale))
    g.sharpness = smaller(larger(ratio, splat(1)), splat(1e6))
    g.precision = keep(greater(g.weight, splat(0)), g.sharpness * g.scale)


cdef inline void derive_block(Statistics* stats, Py_ssize_t block) noexcept nogil:
    cdef Py_ssize_t n_blocks = stats.n_blocks, label
    cdef Gaussians* g = stats.gaussians + block
    cdef f64x4 low = g.low, high = g.high, scale
    for label in range(1, stats.shape.n_classes):
        low = smaller(g[label * n_blocks].low, low)
        high = larger(g[label * n_blocks].high, high)
    scale = keep(greater(high - low, splat(1e-150)), splat(1) / ((high - low) * (high - low)))
    for label in range(stats.shape.n_classes):
        g[label * n_blocks].scale = scale
        derive_precision(g + label * n_blocks)


cdef inline void add_numbers(
    Statistics* stats, Py_ssize_t cell, const f64x4* numbers, double weight, bint derives
) noexcept nogil:
    cdef Py_ssize_t n_blocks = stats.n_blocks, block
    cdef Gaussians* g = stats.gaussians + cell * n_blocks
    cdef f64x4 x, total, step, mean, added = splat(weight)
    cdef mask4 known
    for block in range(n_blocks):  # Welford's update, which a large offset does not upset
        x = numbers[block]
        known = is_known(x)
        total = g.weight + keep(known, added)
        step = x - g.mean
        mean = g.mean + keep(known, step * (added / total))
        g.squares = g.squares + larger(step * (x - mean) * added, splat(0))
        g.mean, g.weight = mean, total
        if not derives:
            g.low, g.high = smaller(x, g.low), larger(x, g.high)
        elif unlikely(any_lane(greater(g.low, x) | greater(x, g.high))):
            g.low, g.high = smaller(x, g.low), larger(x, g.high)
            derive_block(stats, block)
        else:
            derive_precision(g)
        g += 1


cdef inline void add_categories(
    Statistics* stats, Py_ssize_t cell, const int32_t* codes, double weight
) noexcept nogil:
    cdef const Table* tables = stats.tables
    cdef Py_ssize_t n_cells = stats.n_cells, i
    for i in range(stats.shape.n_tables):
        tables[i].cells[codes[tables[i].feature] * n_cells + cell] += weight


cdef inline void add_group_cell(
    Statistics* stats, const Row* row, const f64x4* numbers, double weight
) noexcept nogil:
    cdef Py_ssize_t cell = stats.shape.n_classes + row.group_cell
    if stats.shape.n_groups > 0 and row.group_cell >= 0:
        stats.totals[cell] += weight
        add_numbers(stats, cell, numbers, weight, False)
        add_categories(stats, cell, row.codes, weight)


cdef inline void statistics_add(
    Statistics* stats, const Row* row, double weight, double* work, bint for_bayes
) noexcept nogil:
    cdef const f64x4* numbers = numbers_for(stats, row, work)
    add_to_pair(stats.totals, row.label, one_of_pair(row.label, weight))
    if for_bayes:
        add_numbers(stats, row.label, numbers, weight, True)
    else:
        add_numbers(stats, row.label, numbers, weight, False)
    add_categories(stats, row.label, row.codes, weight)
    add_group_cell(stats, row, numbers, weight)
