from libc.string cimport memcmp

from libc.stdint cimport int32_t, uint32_t
from feat_core._common.bins cimport FINE_BINS, Bins, bins_are_stale, bins_refresh
from feat_core._common.grid cimport GRID_BINS, Grid, bin_among, blocks_of, grid_set, standardised
from feat_core._common.simd cimport f32x4
from feat_core._leaves.bayesian cimport Slopes
from feat_core._leaves.mixture cimport LeafExpert, expert_forget
from feat_core._mixture.experts cimport Motion, NumberTerms, Prior, Table, add_exact_values, cell_at, suit_grid
from feat_core._tree.nodes cimport NO_NODE, next_node
from feat_core._tree.rebinning cimport LARGEST_WINDOW

cdef double LARGEST_PRIOR = 4


cdef struct Strided:  # the steady expert's weights of one kind
    float* means
    float* variances
    Py_ssize_t count
    Py_ssize_t stride


cdef void carry_weights(
    Table* table, Py_ssize_t room, const Grid* old, const Grid* new, const double* distinct, int shift
) noexcept nogil:
    """A cell of 2^`shift` bins takes the weights of the old cell that holds its middle value."""
    cdef Py_ssize_t origins[GRID_BINS]
    cdef f32x4 moved[GRID_BINS]
    cdef Py_ssize_t n_cells = GRID_BINS >> shift, first, end = 0, output, cell
    for cell in range(n_cells):
        first = end
        while end < new.n_distinct and distinct[end] <= new.cuts[(cell + 1 << shift) - 1]:
            end += 1
        origins[cell] = cell
        if end > first:
            origins[cell] = bin_among(old.eighths, old, standardised(old, distinct[(first + end) // 2])) >> shift
    for output in range(room):
        for cell in range(n_cells):
            moved[cell] = cell_at(table, origins[cell], room)[output]
        for cell in range(n_cells):
            cell_at(table, cell, room)[output] = moved[cell]


cdef inline void move_position(void* vector, Py_ssize_t lane, const Grid* old, const Grid* new) noexcept nogil:
    cdef float* z = <float*>vector + lane
    z[0] = min(max(standardised(new, z[0] / old.scale + old.centre), <float>-8), <float>8)


cdef inline void move_distance(void* vector, Py_ssize_t lane, double factor, double least) noexcept nogil:
    (<float*>vector)[lane] = min(max((<float*>vector)[lane] * factor, least), 256.0)


cdef void follow_grid(
    Experts* experts, int32_t feature, const Grid* old, const Grid* new, const double* distinct
) noexcept nogil:
    """Carries a feature's weights and running means over to its new grid, so that predictions barely move."""
    cdef NumberTerms* terms = experts.numbers + feature
    cdef Py_ssize_t block = feature >> 3, lane = feature & 7, output
    cdef Motion* motion = experts.motion + block
    carry_weights(&terms.coarse, experts.output_room, old, new, distinct, 3)
    carry_weights(&terms.fine, experts.output_room, old, new, distinct, 0)
    suit_grid(experts, feature, new)
    if old.scale == 0:
        (<float*>&motion.stride)[lane] = (<float*>&motion.deviation)[lane] = (<float*>&motion.scatter)[lane] = 1
        return
    cdef double factor = min(new.scale / old.scale, 1e30)
    move_position(&motion.last, lane, old, new)
    move_position(&motion.level, lane, old, new)
    move_distance(&motion.stride, lane, factor, 1e-6)
    move_distance(&motion.deviation, lane, factor, 1e-6)
    move_distance(&motion.scatter, lane, factor * factor, 1e-8)
    for output in range(experts.n_outputs):
        move_position(experts.centroids + output * blocks_of(experts.n_numeric) + block, lane, old, new)


cdef void empty_histograms(Tree* tree, int32_t feature) noexcept nogil:
    cdef int32_t current = tree.root
    while current != NO_NODE:
        if tree.nodes[current].leaf.parameters != NULL:
            expert_forget(<LeafExpert*>tree.nodes[current].leaf.parameters, feature, False, 0)
        current = next_node(tree, current, True)


cdef void review_grids(Experts* experts, Schema* schema, Tree* trees) noexcept nogil:
    cdef double distinct[2 * LARGEST_WINDOW]
    cdef int32_t origins[FINE_BINS]
    cdef int64_t exact_bytes = schema.window * (sizeof(uint32_t) + experts.output_room * sizeof(f32x4)), n_recent
    cdef int32_t feature, n_distinct, i
    cdef Bins* bins
    cdef Grid old
    for feature in range(schema.n_numeric):
        bins = schema.bins + feature
        n_distinct = bins_refresh(bins, schema.window, distinct, origins) if bins_are_stale(bins, schema.window) else 0
        if n_distinct == 0:
            continue
        old, n_recent = bins.grid[0], min(bins.n_seen, schema.window)
        grid_set(bins.grid, distinct, n_distinct)
        if memcmp(old.cuts, bins.grid.cuts, sizeof(old.cuts)) != 0:
            for i in range(experts.n_trees):
                empty_histograms(trees + i, feature)
        if experts.dropped:
            continue
        follow_grid(experts, feature, &old, bins.grid, distinct)
        if experts.numbers[feature].keys == NULL and 8 < n_distinct < n_recent - n_recent // 128:
            if experts.account.bytes + exact_bytes <= trees.settings.max_bytes // 8:
                trees.account.failed |= not add_exact_values(experts, feature, schema.window)


cdef int64_t next_tuning(int64_t n_rows) noexcept nogil:
    cdef int64_t period = 256
    while 8 * period <= n_rows and period < 65536:
        period *= 2
    return (n_rows // period + 1) * period


cdef void tune(Prior* prior, Strided weights) noexcept nogil:
    """MacKay's rule. The weights then become what they would have been under the new prior."""
    cdef double squares = prior.first, n_determined = 1, per_prior = 1 / <double>prior.variance, ratio, factor
    cdef Py_ssize_t i
    for i in range(weights.count):
        if weights.means[i * weights.stride] != 0:
            squares += weights.means[i * weights.stride] * weights.means[i * weights.stride]
            n_determined += max(1 - weights.variances[i * weights.stride] * per_prior, 0.0)
    ratio = min(max(min(squares / n_determined, LARGEST_PRIOR) * per_prior, 0.5), 2.0)
    prior.variance = max(prior.variance * ratio, 1e-8)
    for i in range(weights.count):
        factor = ratio
        if weights.means[i * weights.stride] != 0:  # most cells of a large table are untouched
            factor /= 1 + (ratio - 1) * max(1 - weights.variances[i * weights.stride] * per_prior, 0.0)
            weights.means[i * weights.stride] *= factor
        weights.variances[i * weights.stride] *= factor


cdef void tune_table(Table* table, Py_ssize_t room) noexcept nogil:
    if table.n_cells > 0:
        tune(&table.prior, Strided(<float*>table.cells, <float*>table.cells + 2, table.n_cells * room, 4))


cdef void tune_priors(Experts* experts) noexcept nogil:
    cdef Py_ssize_t room = experts.output_room, i
    cdef Py_ssize_t stride = blocks_of(experts.n_numeric) * sizeof(experts.lines[0]) // sizeof(float)
    cdef NumberTerms* terms
    cdef Slopes* slopes
    for i in range(experts.n_categorical):
        tune_table(experts.categories + i, room)
    for i in range(experts.n_numeric):
        terms, slopes = experts.numbers + i, &experts.lines[i >> 3].steady
        tune_table(&terms.coarse, room)
        if terms.uses_fine:
            tune_table(&terms.fine, room)
        tune_table(&terms.exact, room)
        tune(&terms.linear, Strided(<float*>&slopes.mean + (i & 7), <float*>&slopes.variance + (i & 7), room, stride))
