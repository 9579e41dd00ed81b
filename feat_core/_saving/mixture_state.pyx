from libc.math cimport INFINITY
from libc.stdint cimport UINT32_MAX, int32_t, int64_t

from feat_core._common.grid cimport GRID_BINS, GRID_CELLS, Grid, blocks_of, grid_derive
from feat_core._common.memory cimport require
from feat_core._common.schema cimport Schema
from feat_core._leaves.bayesian cimport Slopes, outputs_for
from feat_core._leaves.mixture cimport MOST_CELLS, Histogram, LeafExpert, count_waiting, expert_new
from feat_core._mixture.experts cimport (
    N_INPUTS, Experts, Mixer, Motion, NumberTerms, Prior, Table, add_exact_values, experts_fit
)
from feat_core._model cimport fit_experts

cdef int64_t MOST = 2**53
cdef double MOST_MEAN = 1e12
cdef double MOST_VARIANCE = 1e3


cdef int transfer_floats(Archive archive, void* address, Py_ssize_t count, double low, double high) except -1:
    cdef float* values = <float*>address
    cdef Py_ssize_t i
    for i in range(count):
        values[i] = archive.real(values[i], low, high)
    return 0


cdef int transfer_slopes(Archive archive, Slopes* slopes, Py_ssize_t count) except -1:
    cdef Py_ssize_t i
    for i in range(count):
        transfer_floats(archive, &slopes[i].mean, 8, -MOST_MEAN, MOST_MEAN)
        transfer_floats(archive, &slopes[i].variance, 8, 0, MOST_VARIANCE)
    return 0


cdef int transfer_prior(Archive archive, Prior* prior) except -1:
    return transfer_floats(archive, prior, 2, 1e-9, MOST_VARIANCE)


cdef int transfer_cells(Archive archive, Table* table, Py_ssize_t room) except -1:
    cdef Py_ssize_t i
    for i in range(table.n_cells * room):
        transfer_floats(archive, table.cells + i, 2, -MOST_MEAN, MOST_MEAN)
        transfer_floats(archive, <float*>(table.cells + i) + 2, 2, 0, MOST_VARIANCE)
    return 0


cdef int transfer_table(Archive archive, Table* table, Py_ssize_t room) except -1:
    transfer_prior(archive, &table.prior)
    return transfer_cells(archive, table, room)


cdef int transfer_grid(Archive archive, const Schema* schema, Grid* grid) except -1:
    cdef Py_ssize_t i
    grid.n_distinct = archive.whole(grid.n_distinct, 0, schema.window)
    if grid.n_distinct == 0:
        return 0
    grid.centre, grid.scale = archive.real(grid.centre, -1e100, 1e100), archive.real(grid.scale, 1e-101, 1e300)
    cdef Py_ssize_t n_unused = (GRID_BINS - 1) // grid.n_distinct
    for i in range(GRID_BINS):
        if i < n_unused:
            grid.cuts[i] = -INFINITY
        else:
            grid.cuts[i] = archive.real(grid.cuts[i], grid.cuts[i - 1] if i > n_unused else -1e100, 1e100)
    grid_derive(grid)
    return 0


cdef int transfer_number(Archive archive, Experts* experts, const Schema* schema, int32_t feature) except -1:
    cdef NumberTerms* terms = experts.numbers + feature
    cdef Py_ssize_t i
    transfer_prior(archive, &terms.linear)
    transfer_table(archive, &terms.coarse, experts.output_room)
    transfer_table(archive, &terms.fine, experts.output_room)
    if not archive.whole(terms.keys != NULL, 0, 1):
        return 0
    if archive.reading:
        archive.expect(<int64_t>4 * schema.window * experts.output_room)
        require(add_exact_values(experts, feature, schema.window))
    for i in range(schema.window):
        terms.keys[i] = archive.whole(terms.keys[i], 0, UINT32_MAX)
    return transfer_table(archive, &terms.exact, experts.output_room)


cdef int transfer_weights(Archive archive, Experts* experts, const Schema* schema) except -1:
    cdef Py_ssize_t room = experts.output_room, n_blocks = blocks_of(experts.n_numeric), i
    cdef Motion* motion
    transfer_cells(archive, &experts.bias, room)
    transfer_cells(archive, &experts.history, room)
    for i in range(experts.n_categorical):
        transfer_table(archive, experts.categories + i, room)
    for i in range(experts.n_numeric):
        transfer_number(archive, experts, schema, i)
    transfer_slopes(archive, <Slopes*>experts.lines, 3 * room * n_blocks)
    for i in range(n_blocks):
        motion = experts.motion + i
        transfer_floats(archive, &motion.last, 8, -9, 9)
        transfer_floats(archive, &motion.stride, 8, 0, 300)
        transfer_floats(archive, &motion.level, 8, -9, 9)
        transfer_floats(archive, &motion.deviation, 8, 1e-12, 300)
        transfer_floats(archive, &motion.scatter, 8, 1e-12, 300)
    transfer_floats(archive, experts.centroids, 8 * room * n_blocks, -9, 9)
    for i in range(room):
        experts.class_rows[i] = archive.whole(<int64_t>experts.class_rows[i], 0, MOST)
    return 0


cdef int transfer_mixer(Archive archive, Mixer* mixer) except -1:
    cdef Py_ssize_t i, j
    mixer.n_rows = archive.whole(mixer.n_rows, 0, MOST)
    for i in range(N_INPUTS):
        mixer.weights[i] = archive.real(mixer.weights[i], -MOST_MEAN, MOST_MEAN)
        for j in range(i + 1):
            mixer.covariance[i][j] = mixer.covariance[j][i] = archive.real(mixer.covariance[i][j], -1, 1)
    return 0


cdef int transfer_experts(Archive archive, Model* model) except -1:
    cdef const Schema* schema = &model.schema
    cdef Experts* experts = &model.experts
    cdef Py_ssize_t i
    for i in range(schema.n_numeric):
        transfer_grid(archive, schema, schema.bins[i].grid)
    experts.recent = archive.whole(experts.recent, 0, 1)
    if not archive.whole(experts.started, 0, schema.n_classes > 0):
        return 0
    if not archive.reading and experts.version != schema.version:  # memory ran out at the last step
        require(fit_experts(model))
    experts.dropped = archive.whole(experts.dropped, 0, 1)
    if archive.reading:
        archive.expect(0 if experts.dropped else <int64_t>4 * (schema.n_slots - 2) * outputs_for(schema.n_classes))
        require(experts_fit(experts, schema, 1 << 62))
    experts.n_rows = archive.whole(experts.n_rows, 0, MOST)
    experts.n_weighed = archive.whole(experts.n_weighed, 0, MOST)
    experts.total_weight = archive.real(experts.total_weight, 0, 1e31)
    for i in range(2):
        experts.last_labels[i] = archive.whole(experts.last_labels[i], 0, schema.n_classes - 1)
    transfer_mixer(archive, &experts.mixer)
    return 0 if experts.dropped else transfer_weights(archive, experts, schema)


cdef int transfer_histograms(Archive archive, LeafExpert* expert) except -1:
    cdef int32_t feature = -1, first = 0, n_cells = GRID_CELLS, i
    count_waiting(expert)
    expert.n_binned = archive.whole(expert.n_binned, 0, expert.n_histograms)
    for i in range(expert.n_histograms):
        feature = archive.whole(
            expert.histograms[i].feature, 0 if i == expert.n_binned else feature + 1,
            (expert.n_numeric if i < expert.n_binned else expert.n_categorical) - 1,
        )
        if i >= expert.n_binned:
            n_cells = archive.whole(expert.histograms[i].n_cells, 4, MOST_CELLS)
        expert.histograms[i] = Histogram(feature, first, n_cells)
        first += n_cells
    archive.check(first == expert.n_cells)
    return transfer_floats(archive, expert.counts, <Py_ssize_t>expert.n_classes * expert.n_cells, 0, 1e30)


cdef int transfer_leaf_expert(Archive archive, Tree* tree, Node* node) except -1:
    cdef const Schema* schema = tree.schema
    cdef LeafExpert* expert = <LeafExpert*>node.leaf.parameters
    if not archive.whole(expert != NULL, 0, 1):
        return 0
    cdef int32_t n_numeric = archive.whole(expert.n_numeric if expert else 0, 0, schema.n_numeric)
    cdef int32_t n_categorical = archive.whole(expert.n_categorical if expert else 0, 0, schema.n_categorical)
    cdef int32_t n_classes = archive.whole(expert.n_classes if expert else 0, 2, max(schema.n_classes, 2))
    cdef int32_t n_histograms = archive.whole(expert.n_histograms if expert else 0, 0, n_numeric + n_categorical)
    cdef int32_t n_cells = archive.whole(expert.n_cells if expert else 0, 0, MOST_CELLS * n_histograms)
    cdef int64_t n_slopes = outputs_for(n_classes) * (blocks_of(n_numeric) + 1)
    if archive.reading:
        archive.expect(16 * n_slopes + n_histograms + <int64_t>n_classes * n_cells)
        expert = expert_new(&tree.account, n_numeric, n_classes, n_histograms, n_cells)
        require(expert != NULL)
        node.leaf.parameters, expert.n_categorical = &expert.header, n_categorical
    expert.prior = archive.real(expert.prior, 0, MOST_VARIANCE)
    expert.stride = archive.whole(expert.stride, 1, 2**30)
    expert.counted = archive.real(expert.counted, 0, 1e31)
    expert.counted_at_attempt = archive.real(expert.counted_at_attempt, 0, expert.counted)
    transfer_slopes(archive, expert.slopes, n_slopes)
    return transfer_histograms(archive, expert)
