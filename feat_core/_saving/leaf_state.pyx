from libc.stdint cimport UINT32_MAX, int32_t, int64_t

from feat_core._common.memory cimport allocate, require
from feat_core._common.schema cimport Schema, class_room, group_room, slot_room
from feat_core._leaves.densities cimport refresh_densities
from feat_core._leaves.leaf cimport counts_bytes
from feat_core._leaves.logistic cimport Weight, Weights, n_outputs_for, weights_new
from feat_core._leaves.models cimport purpose_of
from feat_core._leaves.sparse_groups cimport Entry, SparseGroups, cells_of_category, has_group, place_of_group
from feat_core._leaves.statistics cimport (
    Purpose, Schedule, Shape, Statistics, lane_of, moments_of, n_outputs_of_bayes, statistics_add_table,
    statistics_derive, statistics_new, terms_of
)
from feat_core._saving.mixture_state cimport transfer_leaf_expert
from feat_core._tree.nodes cimport set_resting, set_statistics

cdef int64_t MOST_ROWS = 2**53

cdef enum:  # where a feature's moments lie, from its lane
    LOW = 0
    HIGH = 4
    WEIGHT = 8
    SUM = 12
    SQUARES = 16


cdef int32_t transfer_even(Archive archive, int32_t value, int32_t most) except -1:
    value = archive.whole(value, 0, most)
    archive.check(value % 2 == 0)
    return value


cdef inline double most_in_cell(const Schema* schema, int32_t n_classes, int32_t cell) noexcept:
    """Classes come in pairs, and the spare one must stay empty or it could be predicted."""
    return 0 if schema.n_classes <= cell < n_classes else MOST_WEIGHT


cdef int transfer_cells(
    Archive archive, const Schema* schema, double* cells, int32_t n_classes, int32_t n_cells
) except -1:
    cdef int32_t cell
    for cell in range(n_cells):
        cells[cell] = archive.real(cells[cell], 0, most_in_cell(schema, n_classes, cell))
    return 0


cdef int transfer_counts(Archive archive, Tree* tree, Node* node) except -1:
    cdef int32_t n_classes = transfer_even(archive, node.leaf.n_classes, class_room(tree.schema))
    cdef int32_t n_groups = transfer_even(archive, node.leaf.n_groups, group_room(tree.schema) if n_classes else 0)
    if n_classes == 0:
        return 0
    if archive.reading:
        archive.expect(2 * (n_classes + n_groups))
        node.leaf.counts = <double*>allocate(&tree.account, counts_bytes(n_classes, n_groups))
        require(node.leaf.counts != NULL)
        node.leaf.n_classes, node.leaf.n_groups = n_classes, n_groups
    transfer_cells(archive, tree.schema, node.leaf.counts, n_classes, n_classes)
    return transfer_cells(archive, tree.schema, node.leaf.counts + n_classes, n_classes, n_classes + 2 * n_groups)


cdef int read_version_1_moments(Archive archive, const Schema* schema, Statistics* stats, int32_t position) except -1:
    """It kept a mean, and the squares about that. The centre becomes the first cell's mean."""
    cdef double* centre = lane_of(terms_of(stats, position // 4), position)
    cdef double* m
    cdef double mean
    cdef int32_t cell
    for cell in range(stats.n_cells):
        m = lane_of(moments_of(stats, cell, position // 4), position)
        m[WEIGHT] = archive.real(0, 0, most_in_cell(schema, stats.shape.n_classes, cell))
        if m[WEIGHT] > 0:
            mean, m[SQUARES] = archive.real(0, -MOST_VALUE, MOST_VALUE), archive.real(0, 0, 1e240)
            m[LOW] = archive.real(0, -MOST_VALUE, MOST_VALUE)
            m[HIGH] = archive.real(0, m[LOW], MOST_VALUE)
            mean = min(max(mean, m[LOW]), m[HIGH])
            centre[0] = centre[0] if centre[0] == centre[0] else mean
            m[SUM] = m[WEIGHT] * (mean - centre[0])
            m[SQUARES] += m[SUM] * (mean - centre[0])
    return 0


cdef int transfer_moments(Archive archive, const Schema* schema, Statistics* stats, int32_t position) except -1:
    cdef Py_ssize_t block = position // 4, n_outputs = stats.shape.n_outputs, i
    cdef double* terms = lane_of(terms_of(stats, block), position)
    cdef double* constants = lane_of(stats.constants + block * n_outputs, position)
    cdef double* m
    if not archive.whole(terms[0] == terms[0], 0, 1):
        return 0
    terms[0] = archive.real(terms[0], -MOST_VALUE, MOST_VALUE)
    for i in range(stats.n_cells):
        m = lane_of(moments_of(stats, i, block), position)
        m[WEIGHT] = archive.real(m[WEIGHT], 0, most_in_cell(schema, stats.shape.n_classes, i))
        if m[WEIGHT] > 0:
            m[SUM], m[SQUARES] = archive.real(m[SUM], -1e140, 1e140), archive.real(m[SQUARES], 0, 1e245)
            m[LOW] = archive.real(m[LOW], -MOST_VALUE, MOST_VALUE)
            m[HIGH] = archive.real(m[HIGH], m[LOW], MOST_VALUE)
    for i in range(n_outputs):
        terms[4 + 8 * i] = archive.real(terms[4 + 8 * i], -1e307, 1e307)
        terms[8 + 8 * i] = archive.real(terms[8 + 8 * i], -1e307, 1e307)
        constants[4 * i] = archive.real(constants[4 * i], -1e300, 1e300)
    return 0


cdef int transfer_schedule(Archive archive, Schedule* schedule) except -1:
    schedule.n_rows = archive.whole(schedule.n_rows, 0, MOST_ROWS)
    schedule.refresh_row = archive.whole(schedule.refresh_row, 0, MOST_ROWS)
    schedule.n_mistakes = archive.whole(schedule.n_mistakes, 0, schedule.n_rows)
    schedule.n_repeats = archive.whole(schedule.n_repeats, 0, schedule.n_mistakes)
    schedule.was_wrong = archive.whole(schedule.was_wrong, 0, 1)
    return 0


cdef int transfer_sparse_groups(Archive archive, const Schema* schema, Statistics* stats) except -1:
    """The entries in the order of their making, but for the heads of lists, which follow from them."""
    cdef SparseGroups* sparse = &stats.sparse
    cdef int32_t n_entries = archive.whole(sparse.n_entries, 0, sparse.room - 1), i = 0, side
    cdef Entry entry
    cdef double* cells
    while i < n_entries:
        entry = sparse.entries[i]
        archive.check(sparse.n_entries + 2 <= sparse.room)
        entry.feature = archive.whole(entry.feature, -1, stats.categorical_known - 1)
        if entry.feature < 0:
            entry.code = archive.whole(entry.code, 0, group_room(schema) - 1)
            archive.check(sparse.n_places < min(stats.shape.n_groups, schema.n_groups + 1))
            archive.check(not has_group(sparse, entry.code))
            place_of_group(sparse, entry.code)
        else:
            entry.code = archive.whole(entry.code, 0, schema.categories[entry.feature].count)
            entry.place = archive.whole(entry.place, 0, sparse.n_places - 1)
            cells = cells_of_category(sparse, entry.feature, entry.code, entry.place)
            archive.check(sparse.n_entries > i)
            for side in range(2):
                cells[side] = archive.real(cells[side], 0, MOST_WEIGHT)
        i += 1
        if i < sparse.n_entries and sparse.entries[i].feature >= 0 and sparse.entries[i].place < 0:
            i += 1
    return 0


cdef Shape transfer_shape(Archive archive, const Tree* tree, const Node* node) except *:
    cdef const Schema* schema = tree.schema
    cdef Purpose purpose = purpose_of(tree.settings)
    cdef Shape shape = Shape(node.leaf.n_classes, 0, 0, 0, 0, 0, 0) if archive.reading else node.leaf.statistics.shape
    cdef int32_t most_groups = group_room(schema) if purpose.fair else 0
    archive.check(shape.n_classes > 0)
    shape.n_outputs = n_outputs_of_bayes(shape.n_classes) if purpose.bayes else 0
    if archive.version > 1:
        shape.sparse_room = archive.whole(shape.sparse_room, 0, 1 << 30 if purpose.fair else 0)
        archive.check(shape.sparse_room & (shape.sparse_room - 1) == 0)
    shape.n_groups = transfer_even(archive, shape.n_groups, 2 * most_groups + 2 if shape.sparse_room else most_groups)
    shape.n_numeric = archive.whole(shape.n_numeric, 0, schema.n_numeric)
    shape.n_tables = archive.whole(shape.n_tables, 0, schema.n_categorical)
    shape.n_codes = archive.whole(shape.n_codes, 0, 2**31)
    archive.check(shape.sparse_room <= 64 * (archive.length + 1))
    cdef int64_t width = shape.n_classes + (0 if shape.sparse_room else 2 * shape.n_groups)
    archive.expect(shape.n_numeric + shape.n_codes * width)
    return shape


cdef int transfer_tables(Archive archive, const Schema* schema, Statistics* stats) except -1:
    cdef int32_t feature = -1, room, label, i
    cdef int64_t codes_left = stats.shape.n_codes, code
    for i in range(stats.shape.n_tables):
        feature = archive.whole(stats.tables[i].feature, feature + 1, stats.categorical_known - 1)
        room = archive.whole(stats.tables[i].room, 0, min(schema.categories[feature].room, codes_left - 1))
        archive.check(room % 4 == 0)
        codes_left -= room + 1
        statistics_add_table(stats, i, feature, room)
        for code in range(room + 1):
            transfer_cells(
                archive, schema, stats.tables[i].cells + code * stats.width, stats.shape.n_classes, stats.width
            )
            if code > schema.categories[feature].count:  # spare room, which a split must never name
                for label in range(stats.width):
                    archive.check(stats.tables[i].cells[code * stats.width + label] == 0)
        for label in range(stats.shape.n_classes):
            archive.check(stats.tables[i].cells[label] <= stats.totals[label])
    return archive.check(codes_left == 0)


cdef int transfer_statistics(Archive archive, Tree* tree, Node* node) except -1:
    cdef const Schema* schema = tree.schema
    cdef Shape shape = transfer_shape(archive, tree, node)
    if archive.reading:
        set_statistics(tree, node, statistics_new(&tree.account, shape))
        require(node.leaf.statistics != NULL)
    cdef Statistics* stats = node.leaf.statistics
    cdef int32_t feature = -1, i
    stats.numeric_known = archive.whole(stats.numeric_known, 0, schema.n_numeric)
    stats.categorical_known = archive.whole(stats.categorical_known, 0, schema.n_categorical)
    transfer_cells(archive, schema, stats.totals, shape.n_classes, stats.n_cells)
    for i in range(shape.n_numeric):
        feature = stats.numeric[i] = archive.whole(stats.numeric[i], feature + 1, stats.numeric_known - 1)
        if archive.version == 1:
            read_version_1_moments(archive, schema, stats, i)
        else:
            transfer_moments(archive, schema, stats, i)
    transfer_tables(archive, schema, stats)
    if shape.sparse_room:
        transfer_sparse_groups(archive, schema, stats)
    if archive.version == 1:
        refresh_densities(stats, True)
        for i in range(shape.n_classes):
            stats.schedule.n_rows += <int64_t>min(stats.totals[i], 1e12)
    elif shape.n_outputs:
        transfer_schedule(archive, &stats.schedule)
    if archive.reading:
        statistics_derive(stats, schema)
    return 0


cdef int transfer_weights(Archive archive, Tree* tree, Node* node) except -1:
    cdef Weights* weights = <Weights*>node.leaf.parameters
    cdef int32_t n_slots = 0 if weights == NULL else weights.n_slots, n_outputs
    cdef Py_ssize_t i
    cdef Weight* weight
    n_slots = archive.whole(n_slots, 0, slot_room(tree.schema) if tree.schema.logistic else 0)
    if n_slots == 0:
        return 0
    n_outputs = archive.whole(0 if archive.reading else weights.n_outputs, 1, n_outputs_for(tree.schema.n_classes))
    archive.check(n_outputs != 2)
    if archive.reading:
        archive.expect(<int64_t>2 * n_slots * n_outputs)
        weights = weights_new(&tree.account, n_slots, n_outputs)
        require(weights != NULL)
        node.leaf.parameters = &weights.header
    weights.recent_loss = archive.real(weights.recent_loss, 0, 2)
    weights.usual_loss = archive.real(weights.usual_loss, 0, 2)
    weights.unspent = archive.real(weights.unspent, 0, 1)
    for i in range(<Py_ssize_t>n_slots * n_outputs):
        weight = weights.cells + i
        weight.value = archive.real(weight.value, -1e30, 1e30)
        weight.squares = archive.real(weight.squares, 0, 1e36)
    return 0


cdef int transfer_leaf(Archive archive, Tree* tree, Node* node) except -1:
    set_resting(tree, node, archive.whole(node.leaf.resting, 0, not tree.schema.mixture))
    node.leaf.since_attempt = archive.real(node.leaf.since_attempt, 0, MOST_WEIGHT)
    node.leaf.bayes_lead = archive.real(node.leaf.bayes_lead, -MOST_WEIGHT, MOST_WEIGHT)
    node.leaf.feature_seed = archive.whole(node.leaf.feature_seed, 0, 0 if tree.plain else UINT32_MAX)
    if tree.schema.mixture:
        return transfer_leaf_expert(archive, tree, node)
    if archive.whole(node.leaf.statistics != NULL, 0, not node.leaf.resting):
        transfer_statistics(archive, tree, node)
    return transfer_weights(archive, tree, node)
