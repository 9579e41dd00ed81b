# cython: boundscheck=False, wraparound=False, cdivision=True
"""What a leaf knows of each feature, in one block of memory.

A *cell* is a class or, for the fair criteria, a pair of a group and whether the label is positive. A *block* is
four numeric features. The statistics describe themselves, so a leaf that has not learned since the schema grew can
still predict.
"""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from feat_core._common.memory cimport Account
from feat_core._common.rows cimport Row
from feat_core._common.schema cimport Schema
from feat_core._common.simd cimport (
    all_lanes, choose, f64x2, f64x4, greater, is_known, keep, larger, mask4, pack, smaller, splat, splat2, unit_pair,
    unlikely
)
from feat_core._leaves.sparse_groups cimport SparseGroups, cells_of_category, has_group, place_of_group


cdef enum:
    MOST_DENSE_GROUPS = 16  # with more, a leaf counts its groups sparsely


cdef struct Moments:  # one cell of one block
    f64x4 low
    f64x4 high
    f64x4 weight
    f64x4 sum           # of the distances from the centre, so that a large offset costs no precision
    f64x4 squares       # of those distances


cdef struct Span:     # of one block, over all classes
    f64x4 low         # as a distance from the centre
    f64x4 inverse     # of the range, or 0 while the feature is constant
    mask4 two_valued


cdef struct Table:      # one categorical feature: the weight of each cell, for each code
    double* cells       # code 0 collects the rows where the value is missing
    int32_t feature
    int32_t room


cdef struct Shape:
    int32_t n_classes
    int32_t n_groups    # the groups that have cells or, when they are counted sparsely, the places for them
    int32_t n_numeric
    int32_t n_tables
    int32_t n_outputs   # of naive Bayes: one for two classes, else the classes rounded up to four. Or 0
    int32_t sparse_room
    int64_t n_codes     # over all the tables, with code 0 of each


cdef struct Schedule:   # when naive Bayes next refreshes its densities
    int64_t n_rows
    int64_t refresh_row
    int64_t n_mistakes
    int64_t n_repeats   # mistakes that followed a mistake
    int64_t was_wrong


cdef struct Statistics:        # what every row reads comes first
    double* totals             # [cell]
    double* cells              # of all the tables
    uint32_t* starts           # [table]: where its cells start among those
    double* divisors           # [table][class], for two: Laplace's divisor, less the class's total
    Moments* moments           # [cell][block]
    f64x4* terms               # [block]: the centre, NaN until a value comes. Then each output's a and b
    double* biases             # [output]: the sum of its constants
    int32_t n_blocks
    int32_t width              # the cells that a table has for each code
    Schedule schedule
    bint complete              # no feature was removed, and `starts` can reach every cell
    int32_t n_cells
    Shape shape
    Table* tables
    f64x4* constants           # [block][output]. At a distance d, the log density is (a·d + b)·d + constant
    int32_t* numeric           # the features that the lanes hold
    int32_t numeric_known      # the schema's counts at the last fit. Features below them that are
    int32_t categorical_known  # not listed here were removed as poor
    int64_t bytes
    uint64_t changed           # of many classes: bit k % 64 if class k may have learned since the last refresh
    SparseGroups sparse


cdef struct Purpose:
    bint fair   # the criterion needs the groups
    bint bayes  # the leaf predicts from the statistics


cdef Shape full_shape(const Schema* schema, Purpose purpose) noexcept nogil
cdef int64_t statistics_bytes(Shape shape) noexcept nogil

# An empty block. `statistics_add_table` must then be called for each table, and last `statistics_derive`.
cdef Statistics* statistics_new(Account* account, Shape shape) noexcept nogil
cdef void statistics_add_table(Statistics* stats, int32_t index, int32_t feature, int32_t room) noexcept nogil
cdef void statistics_derive(Statistics* stats, const Schema* schema) noexcept nogil

# Whether they have room for the whole schema. If so, they are brought up to date with it.
cdef bint statistics_update(Statistics* stats, const Schema* schema, Purpose purpose) noexcept nogil

# A copy of `old`, which may be NULL, with room for one more row of the whole schema but for the ids marked in `poor`.
cdef Statistics* statistics_fit(
    Account* account, const Statistics* old, const Schema* schema, Purpose purpose, const char* poor
) noexcept nogil


cdef inline int32_t n_outputs_of_bayes(int32_t n_classes) noexcept nogil:
    return 1 if n_classes <= 2 else (n_classes + 3) & -4


cdef inline f64x4* terms_of(const Statistics* stats, Py_ssize_t block) noexcept nogil:
    return stats.terms + block * (1 + 2 * stats.shape.n_outputs)


cdef inline double* lane_of(const void* vector, Py_ssize_t position) noexcept nogil:
    """One feature's number in a vector of its block. Those of the vectors after it follow, four doubles apart."""
    return <double*>vector + position % 4


cdef inline Moments* moments_of(const Statistics* stats, Py_ssize_t cell, Py_ssize_t block) noexcept nogil:
    return stats.moments + cell * stats.n_blocks + block


cdef inline Span* spans_of(const Statistics* stats) noexcept nogil:
    """Of many classes: each block's, as of the last refresh."""
    return <Span*>(stats.constants + stats.n_blocks * stats.shape.n_outputs)


cdef inline f64x2 divisor_of(const Table* table, const Schema* schema) noexcept nogil:
    """What `divisors` is to hold for it."""
    return splat2(schema.categories[table.feature].smoothing) - (<const f64x2*>table.cells)[0]


cdef inline f64x4 deviation_squares(const Moments* m, f64x4 shift) noexcept nogil:
    """About the mean, which lies `shift` from the centre."""
    return keep(greater(m.high, m.low), larger(m.squares - m.sum * shift, splat(0)))


cdef inline bint has_room_for_row(const Statistics* stats, const Row* row) noexcept nogil:
    cdef const SparseGroups* sparse = &stats.sparse
    if sparse.room == 0 or row.group_cell < 0:
        return True
    if sparse.n_entries + 2 * stats.shape.n_tables >= sparse.room:
        return False
    return sparse.n_places < stats.shape.n_groups or has_group(sparse, row.group_cell // 2)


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


cdef inline void add_value(Moments* m, f64x4 x, f64x4 distance, f64x4 weight) noexcept nogil:
    cdef f64x4 weighted = distance * weight
    m.low, m.high = smaller(x, m.low), larger(x, m.high)
    m.weight = m.weight + weight
    m.sum = m.sum + weighted
    m.squares = m.squares + weighted * distance


cdef inline f64x4 settle_centre(f64x4* centre, f64x4 x) noexcept nogil:
    """A feature's first value at the leaf is its centre. Returns the distances, with 0 for a missing value."""
    centre[0] = choose(is_known(centre[0]), centre[0], x)
    return keep(is_known(x), x - centre[0])


cdef inline void add_numbers(Statistics* stats, Py_ssize_t cell, const f64x4* numbers, double weight) noexcept nogil:
    cdef Py_ssize_t stride = 1 + 2 * stats.shape.n_outputs
    cdef const f64x4* end = numbers + stats.n_blocks
    cdef Moments* m = moments_of(stats, cell, 0)
    cdef f64x4* centre = stats.terms
    cdef f64x4 x, added = splat(weight)
    while numbers != end:
        x = numbers[0]
        if unlikely(not all_lanes(is_known(x - centre[0]))):
            add_value(m, x, settle_centre(centre, x), keep(is_known(x), added))
        else:
            add_value(m, x, x - centre[0], added)
        numbers, m, centre = numbers + 1, m + 1, centre + stride


cdef inline void add_categories(
    Statistics* stats, Py_ssize_t cell, const int32_t* codes, double weight
) noexcept nogil:
    cdef const Table* tables = stats.tables
    cdef Py_ssize_t width = stats.width, i
    for i in range(stats.shape.n_tables):
        tables[i].cells[codes[tables[i].feature] * width + cell] += weight


cdef inline void add_group(Statistics* stats, const Row* row, const f64x4* numbers, double weight) noexcept nogil:
    cdef Py_ssize_t cell = stats.shape.n_classes + row.group_cell
    cdef int32_t positive = row.group_cell & 1, place, feature, i
    if unlikely(stats.sparse.room):
        place = place_of_group(&stats.sparse, row.group_cell // 2)
        cell = stats.shape.n_classes + 2 * place + positive
        for i in range(stats.shape.n_tables):
            feature = stats.tables[i].feature
            cells_of_category(&stats.sparse, feature, row.codes[feature], place)[positive] += weight
    else:
        add_categories(stats, cell, row.codes, weight)
    stats.totals[cell] += weight
    add_numbers(stats, cell, numbers, weight)


cdef inline void statistics_add(Statistics* stats, const Row* row, double weight, double* work) noexcept nogil:
    cdef const f64x4* numbers = numbers_for(stats, row, work)
    add_to_pair(stats.totals, row.label, one_of_pair(row.label, weight))
    add_numbers(stats, row.label, numbers, weight)
    stats.changed |= <uint64_t>1 << (row.label & 63)
    add_categories(stats, row.label, row.codes, weight)
    if stats.shape.n_groups > 0 and row.group_cell >= 0:
        add_group(stats, row, numbers, weight)
