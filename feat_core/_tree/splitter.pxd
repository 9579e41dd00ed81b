# cython: boundscheck=False, wraparound=False, cdivision=True
"""The best split on each feature of a leaf."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from feat_core._common.schema cimport feature_id
from feat_core._common.simd cimport (
    any_lane, at_least, choose, f64x4, greater, keep, lane, lane_sum, larger, magnitude, mask4, normal_tail, pack,
    smaller, splat, square_root
)
from feat_core._leaves.statistics cimport Gaussians, Statistics, Table
from feat_core._tree.criteria cimport Branches, Criterion, add_branch, merit, no_branches


cdef enum:
    N_THRESHOLDS = 10


cdef struct Candidate:
    double merit
    double point  # a threshold, the code that a binary split sets apart, or 0 for a branch per category


cdef inline f64x4 standard_deviation(const Gaussians* g) noexcept nogil:
    return square_root(g.squares / choose(greater(g.weight, splat(1)), g.weight - 1.0, g.weight))


cdef inline void divide_cell(
    const Gaussians* g, f64x4 deviation, f64x4 threshold, f64x4* left, f64x4* right
) noexcept nogil:
    """The weight on each side of a threshold: all on one side outside the values seen."""
    cdef mask4 all_right = greater(g.low, threshold), all_left = at_least(threshold, g.high)
    cdef mask4 inside = ~(all_left | all_right)
    cdef mask4 most_left = all_left | (inside & greater(threshold, g.mean))
    cdef f64x4 tail = splat(0)
    if any_lane(inside):
        tail = keep(inside, g.weight * normal_tail(magnitude(threshold - g.mean) / deviation))
    left[0] = choose(most_left, g.weight - tail, tail)
    right[0] = choose(most_left, tail, g.weight - tail)


cdef inline void rate_block(
    const Statistics* stats, const Criterion* criterion, Py_ssize_t block, Candidate* candidates, f64x4* work
) noexcept nogil:
    cdef Py_ssize_t n_cells = stats.n_cells, n_blocks = stats.n_blocks, cell, k
    cdef const Gaussians* cells = stats.gaussians + block
    cdef f64x4* left = work
    cdef f64x4* right = work + n_cells
    cdef f64x4* deviations = work + 2 * n_cells
    cdef f64x4 low = splat(INFINITY), high = splat(-INFINITY), best = splat(-INFINITY), best_point = splat(0)
    cdef f64x4 threshold, found
    cdef mask4 better
    cdef Branches parent = no_branches(), split
    for cell in range(n_cells):
        left[cell] = cells[cell * n_blocks].weight
        deviations[cell] = standard_deviation(cells + cell * n_blocks)
        low, high = smaller(cells[cell * n_blocks].low, low), larger(cells[cell * n_blocks].high, high)
    add_branch(criterion, left, splat(0), &parent)
    for k in range(N_THRESHOLDS if any_lane(greater(high, low)) else 0):
        threshold = low + (high - low) * splat(k + 1) / splat(N_THRESHOLDS + 1)
        for cell in range(n_cells):
            divide_cell(cells + cell * n_blocks, deviations[cell], threshold, left + cell, right + cell)
        split = no_branches()
        add_branch(criterion, left, parent.weight, &split)
        add_branch(criterion, right, parent.weight, &split)
        found = merit(criterion, &parent, &split)
        better = greater(found, best + 1e-12)
        best, best_point = choose(better, found, best), choose(better, threshold, best_point)
    for k in range(min(4, stats.shape.n_numeric - 4 * block)):
        candidates[feature_id(stats.numeric[4 * block + k], False)] = Candidate(lane(best, k), lane(best_point, k))


cdef inline bint load_codes(
    const Table* table, Py_ssize_t n_cells, Py_ssize_t first_code, f64x4* cells
) noexcept nogil:
    """Four categories' cells, a category to a lane. Returns whether any has been seen."""
    cdef const double* row = table.cells + first_code * n_cells
    cdef f64x4 total = splat(0)
    cdef Py_ssize_t cell
    for cell in range(n_cells):
        cells[cell] = pack(row[cell], row[n_cells + cell], row[2 * n_cells + cell], row[3 * n_cells + cell])
        total = total + cells[cell]
    return any_lane(greater(total, splat(0)))


cdef inline Branches across_lanes(const Branches* sums) noexcept nogil:
    cdef Branches total
    cdef size_t field
    for field in range(sizeof(Branches) // sizeof(f64x4)):
        (<f64x4*>&total)[field] = splat(lane_sum((<const f64x4*>sums)[field]))
    return total


cdef inline Candidate rate_table(
    const Statistics* stats, const Criterion* criterion, const Table* table, bint binary, f64x4* work
) noexcept nogil:
    cdef Py_ssize_t n_cells = stats.n_cells, cell, code, k
    cdef f64x4* known = work
    cdef f64x4* cells = work + n_cells
    cdef f64x4 found
    cdef Branches parent = no_branches(), split = no_branches()
    cdef Candidate best = Candidate(-INFINITY, 0)
    for cell in range(n_cells):
        known[cell] = splat(max(stats.totals[cell] - table.cells[cell], 0.0))
    add_branch(criterion, known, splat(0), &parent)
    for code in range(1, table.room + 1, 4):
        if not load_codes(table, n_cells, code, cells):
            continue
        add_branch(criterion, cells, parent.weight, &split)
        if binary:
            for cell in range(n_cells):
                cells[cell] = larger(known[cell] - cells[cell], splat(0))
            add_branch(criterion, cells, parent.weight, &split)
            found = merit(criterion, &parent, &split)
            split = no_branches()
            for k in range(4):
                if lane(found, k) > best.merit + 1e-12:
                    best = Candidate(lane(found, k), code + k)
    if not binary:
        split = across_lanes(&split)
        best.merit = lane(merit(criterion, &parent, &split), 0)
    return best


cdef inline void rate_features(
    const Statistics* stats, const Criterion* criterion, bint binary, Candidate* candidates, double* work
) noexcept nogil:
    """Fills in `candidates`, by feature id. `work` holds twelve doubles a cell."""
    cdef Py_ssize_t i
    for i in range(stats.n_blocks):
        rate_block(stats, criterion, i, candidates, <f64x4*>work)
    for i in range(stats.shape.n_tables):
        candidates[feature_id(stats.tables[i].feature, True)] = rate_table(
            stats, criterion, stats.tables + i, binary, <f64x4*>work
        )
