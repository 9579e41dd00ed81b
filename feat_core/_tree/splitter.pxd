# cython: boundscheck=False, wraparound=False, cdivision=True
"""The best split on each feature of a leaf."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint32_t

from feat_core._common.schema cimport feature_id
from feat_core._common.settings cimport FEIG, IG
from feat_core._common.simd cimport (
    any_lane, at_least, choose, f64x4, greater, lane, lane_sum, larger, mask4, pack, smaller, splat
)
from feat_core._leaves.statistics cimport Moments, Statistics, Table, terms_of
from feat_core._tree.criteria cimport (
    Branches, Criterion, Groups, add_branch, add_branch_of_groups, gap_between_groups, groups_of, merit, no_branches
)
from feat_core._tree.fair_screen cimport hopeful_thresholds
from feat_core._tree.normal cimport N_THRESHOLDS, Normal, divide_cell, normal_of, threshold_at
from feat_core._tree.screen cimport Range, RoughNormal, screen_block, screen_table
from feat_core._tree.sparse_splits cimport KnownGroups, find_known_groups, groups_with_codes, groups_without_codes


cdef struct Candidate:
    double merit
    double point  # a threshold, the code that a binary split sets apart, or 0 for a branch per category


cdef struct Leaders:
    double first   # the least that the best merit can be
    double second  # and the next best
    double most    # that the best can be


cdef inline bint skips_unfair(const Criterion* criterion) noexcept nogil:
    """Whether a split that widens the gap can be left unrated."""
    return criterion.kind == FEIG and not criterion.needs_losses


cdef inline void rate_block(
    const Statistics* stats, const Criterion* criterion, Py_ssize_t block, Candidate* candidates, f64x4* work
) noexcept nogil:
    cdef Py_ssize_t n_classes = criterion.n_classes, n_cells = n_classes + 2 * criterion.n_groups, cell, k
    cdef Py_ssize_t n_blocks = stats.n_blocks
    cdef const Moments* cells = stats.moments + block
    cdef f64x4* left = work
    cdef f64x4* right = work + n_cells
    cdef Normal* normals = <Normal*>(work + 2 * n_cells)
    cdef f64x4 low = splat(INFINITY), high = splat(-INFINITY), best = splat(-INFINITY), best_point = splat(0)
    cdef f64x4 threshold, found
    cdef mask4 better
    cdef Groups on_left, on_right
    cdef Branches parent = no_branches(), split
    for cell in range(n_cells):
        left[cell] = cells[cell * n_blocks].weight
        low, high = smaller(cells[cell * n_blocks].low, low), larger(cells[cell * n_blocks].high, high)
    add_branch(criterion, left, splat(0), &parent)
    cdef uint32_t wanted = ~<uint32_t>0 if any_lane(greater(high, low)) else 0
    if wanted and skips_unfair(criterion):
        wanted = hopeful_thresholds(stats, criterion, block, low, high, parent.weight, parent.gap, <RoughNormal*>work)
    for cell in range(n_cells if wanted else 0):
        normals[cell] = normal_of(cells + cell * n_blocks, terms_of(stats, block)[0])
    for k in range(N_THRESHOLDS):
        if not wanted >> k & 1:
            continue
        threshold = threshold_at(low, high, splat(k + 1))
        for cell in range(n_classes, n_cells):
            divide_cell(cells + cell * n_blocks, normals + cell, threshold, left + cell, right + cell)
        on_left, on_right = groups_of(criterion, left), groups_of(criterion, right)
        if skips_unfair(criterion):
            if not any_lane(at_least(parent.gap - (on_left.gap + on_right.gap), splat(-1e-12))):
                continue
        for cell in range(n_classes):
            divide_cell(cells + cell * n_blocks, normals + cell, threshold, left + cell, right + cell)
        split = no_branches()
        add_branch_of_groups(criterion, left, on_left, parent.weight, &split)
        add_branch_of_groups(criterion, right, on_right, parent.weight, &split)
        found = merit(criterion, &parent, &split)
        better = greater(found, best + 1e-12)
        best, best_point = choose(better, found, best), choose(better, threshold, best_point)
    for k in range(min(4, stats.shape.n_numeric - 4 * block)):
        candidates[feature_id(stats.numeric[4 * block + k], False)] = Candidate(lane(best, k), lane(best_point, k))


cdef inline bint load_codes(const Table* table, Py_ssize_t width, Py_ssize_t first_code, f64x4* cells) noexcept nogil:
    """Four categories' cells, a category to a lane. Returns whether any has been seen."""
    cdef const double* row = table.cells + first_code * width
    cdef f64x4 total = splat(0)
    cdef Py_ssize_t cell
    for cell in range(width):
        cells[cell] = pack(row[cell], row[width + cell], row[2 * width + cell], row[3 * width + cell])
        total = total + cells[cell]
    return any_lane(greater(total, splat(0)))


cdef inline Branches across_lanes(const Branches* sums) noexcept nogil:
    cdef Branches total
    cdef size_t field
    for field in range(sizeof(Branches) // sizeof(f64x4)):
        (<f64x4*>&total)[field] = splat(lane_sum((<const f64x4*>sums)[field]))
    return total


cdef inline bint widens_gap(
    const Statistics* stats, const Criterion* criterion, const Table* table, const f64x4* known, f64x4* cells
) noexcept nogil:
    """Whether a branch for each category does. The first few usually settle it."""
    cdef double left = lane(gap_between_groups(criterion, known), 0) + 1e-9
    cdef Py_ssize_t code
    for code in range(1, table.room + 1, 4):
        load_codes(table, stats.width, code, cells)
        left -= lane_sum(gap_between_groups(criterion, cells))
        if left < 0:
            return True
    return False


cdef inline Candidate rate_table(
    const Statistics* stats, const Criterion* criterion, const Table* table, bint binary, f64x4* work
) noexcept nogil:
    cdef Py_ssize_t width = stats.width, cell, code, k
    cdef f64x4* known = work
    cdef f64x4* cells = work + width
    cdef bint sparse = stats.sparse.room > 0
    cdef KnownGroups known_groups
    cdef f64x4 found
    cdef Groups groups
    cdef Branches parent = no_branches(), split = no_branches()
    cdef Candidate best = Candidate(-INFINITY, 0)
    for cell in range(width):
        known[cell] = splat(max(stats.totals[cell] - table.cells[cell], 0.0))
    if skips_unfair(criterion) and not binary and not sparse and widens_gap(stats, criterion, table, known, cells):
        return best
    if sparse:
        find_known_groups(&stats.sparse, criterion, table.feature, <double*>(work + 2 * width), &known_groups, &groups)
    add_branch_of_groups(criterion, known, groups if sparse else groups_of(criterion, known), splat(0), &parent)
    for code in range(1, table.room + 1, 4):
        if not load_codes(table, width, code, cells):
            continue
        if sparse:
            groups_with_codes(&known_groups, code, &groups)
        add_branch_of_groups(criterion, cells, groups if sparse else groups_of(criterion, cells), parent.weight, &split)
        if binary:
            for cell in range(width):
                cells[cell] = larger(known[cell] - cells[cell], splat(0))
            if sparse:
                groups_without_codes(&known_groups, code, &groups)
            add_branch_of_groups(
                criterion, cells, groups if sparse else groups_of(criterion, cells), parent.weight, &split
            )
            found = merit(criterion, &parent, &split)
            split = no_branches()
            for k in range(4):
                if lane(found, k) > best.merit + 1e-12:
                    best = Candidate(lane(found, k), code + k)
    if not binary:
        split = across_lanes(&split)
        best.merit = lane(merit(criterion, &parent, &split), 0)
    return best


cdef inline void note_leader(Leaders* leaders, double least, double most) noexcept nogil:
    leaders.second = max(leaders.second, min(leaders.first, least))
    leaders.first, leaders.most = max(leaders.first, least), max(leaders.most, most)


cdef inline double screen_features(
    const Statistics* stats, const Criterion* criterion, bint with_tables, Candidate* candidates, double* work
) noexcept nogil:
    """Gives each feature the most that its merit can be. Returns the merit from which it must be exact."""
    cdef Leaders leaders = Leaders(0, 0, 0)  # not splitting has merit 0
    cdef Candidate* candidate
    cdef Py_ssize_t i, k
    cdef Range found
    for i in range(stats.shape.n_tables):
        candidate = candidates + feature_id(stats.tables[i].feature, True)
        found.least = found.most = splat(candidate.merit)
        if with_tables:
            found = screen_table(stats, criterion, stats.tables + i)
        candidate.merit = lane(found.most, 0)
        note_leader(&leaders, lane(found.least, 0), candidate.merit)
    for i in range(stats.n_blocks):
        found = screen_block(stats, criterion, i, <RoughNormal*>work)
        for k in range(min(4, stats.shape.n_numeric - 4 * i)):
            candidates[feature_id(stats.numeric[4 * i + k], False)].merit = lane(found.most, k)
            note_leader(&leaders, lane(found.least, k), lane(found.most, k))
    if criterion.lead_needed == 0:
        return leaders.first
    return leaders.second if leaders.most - leaders.second > criterion.lead_needed else INFINITY


cdef inline void rate_features(
    const Statistics* stats, const Criterion* criterion, bint binary, Candidate* candidates, double* work
) noexcept nogil:
    """Fills in `candidates`, by feature id. `work` holds twenty doubles a cell."""
    cdef bint screens = criterion.kind == IG and not criterion.needs_losses
    cdef bint tables_too = screens and stats.width == 2 and not binary
    cdef double exact_from = screen_features(stats, criterion, True, candidates, work) if tables_too else -INFINITY
    cdef double most
    cdef Candidate* candidate
    cdef Py_ssize_t i, k
    for i in range(stats.shape.n_tables):
        candidate = candidates + feature_id(stats.tables[i].feature, True)
        if candidate.merit >= exact_from:
            candidate[0] = rate_table(stats, criterion, stats.tables + i, binary, <f64x4*>work)
    if screens and not tables_too:
        exact_from = screen_features(stats, criterion, False, candidates, work)
    for i in range(stats.n_blocks):
        most = -INFINITY
        for k in range(4 * i, min(4 * i + 4, stats.shape.n_numeric)):
            most = max(most, candidates[feature_id(stats.numeric[k], False)].merit)
        if most >= exact_from:
            rate_block(stats, criterion, i, candidates, <f64x4*>work)
