from libc.stdint cimport UINT32_MAX, int32_t, int64_t

from feat_core._common.memory cimport allocate, require
from feat_core._common.schema cimport Schema, class_room, group_room, slot_room
from feat_core._common.settings cimport IG
from feat_core._drift.adwin_window cimport BUCKETS_PER_LEVEL, CHECK_PERIOD, MAX_LEVELS, Level
from feat_core._drift.error_adwin cimport Detector, detector_free, detector_new
from feat_core._leaves.logistic cimport Weight, n_outputs_for, weights_new
from feat_core._leaves.statistics cimport (
    Shape, Statistics, gaussian_field, statistics_add_table, statistics_derive, statistics_new
)
from feat_core._tree.nodes cimport (
    ALTERNATE, EACH_CATEGORY, LEAF, NO_NODE, THRESHOLD, Node, counts_bytes, find_heaviest, next_node, node_new,
    set_resting, set_statistics
)

cdef double MOST_WEIGHT = 1e31
cdef double MOST_VALUE = 2e100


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
    cdef int32_t n_classes = transfer_even(archive, node.n_classes, class_room(tree.schema))
    cdef int32_t n_groups = transfer_even(archive, node.n_groups, group_room(tree.schema) if n_classes else 0)
    if n_classes == 0:
        return 0
    if archive.reading:
        archive.expect(2 * (n_classes + n_groups))
        node.counts = <double*>allocate(&tree.account, counts_bytes(n_classes, n_groups))
        require(node.counts != NULL)
        node.n_classes, node.n_groups = n_classes, n_groups
    transfer_cells(archive, tree.schema, node.counts, n_classes, n_classes)
    return transfer_cells(archive, tree.schema, node.counts + n_classes, n_classes, n_classes + 2 * n_groups)


cdef int transfer_detector(Archive archive, Tree* tree, Node* node) except -1:
    cdef int32_t room = archive.whole(0 if node.detector == NULL else node.detector.level_room, 0, MAX_LEVELS), k, i
    cdef Level* level
    if archive.reading:
        detector_free(&tree.account, node.detector)
        node.detector = detector_new(&tree.account, room) if room else NULL
        require(node.detector != NULL or room == 0)
    if room == 0:
        return 0
    cdef Detector* detector = node.detector
    detector.n_waiting = archive.whole(detector.n_waiting, 0, CHECK_PERIOD - 1)
    detector.bits = archive.whole(detector.bits, 0, (<int64_t>1 << detector.n_waiting) - 1)
    detector.errors_waiting = int(detector.bits).bit_count()
    detector.window.n_levels = archive.whole(detector.window.n_levels, 0, room)
    for k in range(detector.window.n_levels):
        level = detector.window.levels + k
        level.count = archive.whole(level.count, 1, BUCKETS_PER_LEVEL)
        for i in range(level.count):
            level.totals[i] = archive.whole(<int64_t>level.totals[i], 0, <int64_t>1 << k)
            if archive.reading:
                detector.window.width += <int64_t>1 << k
                detector.window.total += level.totals[i]
    return 0


cdef int transfer_gaussians(Archive archive, const Schema* schema, Statistics* stats, int32_t position) except -1:
    cdef int32_t cell
    cdef double* field
    for cell in range(stats.n_cells):
        field = gaussian_field(stats, cell, position)
        field[0] = archive.real(field[0], 0, most_in_cell(schema, stats.shape.n_classes, cell))
        if field[0] > 0:
            field[4] = archive.real(field[4], -MOST_VALUE, MOST_VALUE)
            field[8] = archive.real(field[8], 0, 1e240)
            field[12] = archive.real(field[12], -MOST_VALUE, MOST_VALUE)
            field[16] = archive.real(field[16], field[12], MOST_VALUE)
    return 0


cdef Shape transfer_shape(Archive archive, const Tree* tree, const Node* node) except *:
    cdef const Schema* schema = tree.schema
    cdef Shape shape = Shape(node.n_classes, 0, 0, 0, 0) if archive.reading else node.statistics.shape
    archive.check(node.n_classes > 0)
    shape.n_groups = transfer_even(archive, shape.n_groups, 0 if tree.settings.criterion == IG else group_room(schema))
    shape.n_numeric = archive.whole(shape.n_numeric, 0, schema.n_numeric)
    shape.n_tables = archive.whole(shape.n_tables, 0, schema.n_categorical)
    shape.n_codes = archive.whole(shape.n_codes, 0, 2**31)
    archive.expect((1 + shape.n_numeric + shape.n_codes) * (shape.n_classes + 2 * shape.n_groups))
    return shape


cdef int transfer_statistics(Archive archive, Tree* tree, Node* node) except -1:
    cdef const Schema* schema = tree.schema
    cdef Shape shape = transfer_shape(archive, tree, node)
    if archive.reading:
        set_statistics(tree, node, statistics_new(&tree.account, shape))
        require(node.statistics != NULL)
    cdef Statistics* stats = node.statistics
    cdef int32_t feature = -1, room, i
    cdef int64_t codes_left = shape.n_codes, code
    stats.numeric_known = archive.whole(stats.numeric_known, 0, schema.n_numeric)
    stats.categorical_known = archive.whole(stats.categorical_known, 0, schema.n_categorical)
    transfer_cells(archive, schema, stats.totals, shape.n_classes, stats.n_cells)
    for i in range(shape.n_numeric):
        feature = stats.numeric[i] = archive.whole(stats.numeric[i], feature + 1, stats.numeric_known - 1)
        transfer_gaussians(archive, schema, stats, i)
    feature = -1
    for i in range(shape.n_tables):
        feature = archive.whole(stats.tables[i].feature, feature + 1, stats.categorical_known - 1)
        room = archive.whole(stats.tables[i].room, 0, min(schema.categories[feature].room, codes_left - 1))
        codes_left -= room + 1
        statistics_add_table(stats, i, feature, room)
        for code in range(room + 1):
            transfer_cells(
                archive, schema, stats.tables[i].cells + code * stats.n_cells, shape.n_classes, stats.n_cells
            )
    statistics_derive(stats)
    return archive.check(codes_left == 0)


cdef int transfer_weights(Archive archive, Tree* tree, Node* node) except -1:
    cdef int32_t n_slots = 0 if node.weights == NULL else node.weights.n_slots, n_outputs
    cdef Py_ssize_t i
    cdef Weight* weight
    n_slots = archive.whole(n_slots, 0, slot_room(tree.schema) if tree.schema.logistic else 0)
    if n_slots == 0:
        return 0
    n_outputs = archive.whole(0 if archive.reading else node.weights.n_outputs, 1, n_outputs_for(tree.schema.n_classes))
    archive.check(n_outputs != 2)
    if archive.reading:
        archive.expect(<int64_t>2 * n_slots * n_outputs)
        node.weights = weights_new(&tree.account, n_slots, n_outputs)
        require(node.weights != NULL)
    node.weights.recent_loss = archive.real(node.weights.recent_loss, 0, 2)
    node.weights.usual_loss = archive.real(node.weights.usual_loss, 0, 2)
    node.weights.unspent = archive.real(node.weights.unspent, 0, 1)
    for i in range(<Py_ssize_t>n_slots * n_outputs):
        weight = node.weights.cells + i
        weight.value = archive.real(weight.value, -1e30, 1e30)
        weight.squares = archive.real(weight.squares, 0, 1e36)
    return 0


cdef int transfer_leaf(Archive archive, Tree* tree, Node* node) except -1:
    set_resting(tree, node, archive.whole(node.resting, 0, 1))
    node.since_attempt = archive.real(node.since_attempt, 0, MOST_WEIGHT)
    node.bayes_lead = archive.real(node.bayes_lead, -MOST_WEIGHT, MOST_WEIGHT)
    node.salt = archive.whole(node.salt, 0, UINT32_MAX)
    if archive.whole(node.statistics != NULL, 0, not node.resting):
        transfer_statistics(archive, tree, node)
    return transfer_weights(archive, tree, node)


cdef int32_t new_child(Tree* tree, int32_t parent, int32_t position) except -1:
    cdef int32_t child = node_new(tree, parent, position)
    require(child != NO_NODE)
    return child


cdef int transfer_split(Archive archive, Tree* tree, int32_t current) except -1:
    cdef Node* node = tree.nodes + current
    cdef const Schema* schema = tree.schema
    cdef int32_t n_features = schema.n_numeric if node.kind == THRESHOLD else schema.n_categorical
    cdef int32_t n_present = 0, n_children = 2, child, i
    cdef bint each = node.kind == EACH_CATEGORY, present
    node.feature = archive.whole(node.feature, 0, n_features - 1)
    if node.kind == THRESHOLD:
        node.point = archive.real(node.point, -MOST_VALUE, MOST_VALUE)
    elif each:
        n_children = archive.whole(node.n_children, 2, schema.categories[node.feature].count)
    else:
        node.point = archive.whole(<int64_t>node.point, 1, schema.categories[node.feature].count)
    if archive.reading:
        node.children = <int32_t*>allocate(&tree.account, n_children * sizeof(int32_t))
        require(node.children != NULL)
        node.n_children = n_children
        for i in range(n_children):
            node.children[i] = NO_NODE
    for i in range(n_children):
        present = archive.whole(tree.nodes[current].children[i] != NO_NODE, 0, 1) if each else True
        n_present += present
        if archive.reading and present:
            child = new_child(tree, current, i)
            tree.nodes[current].children[i] = child
    return archive.check(n_present >= 2)


cdef int transfer_nodes(Archive archive, Tree* tree) except -1:
    """Reading makes a node's children as empty leaves, and fills them in when the walk reaches them."""
    cdef int32_t current = tree.root, alternate
    cdef Node* node
    while current != NO_NODE:
        node = tree.nodes + current
        node.kind = archive.whole(node.kind, LEAF, EACH_CATEGORY)
        node.weight = archive.real(node.weight, 0, MOST_WEIGHT)
        transfer_counts(archive, tree, node)
        transfer_detector(archive, tree, node)
        archive.check(node.detector != NULL or node.parent == NO_NODE or node.position != ALTERNATE)
        if archive.whole(node.alternate != NO_NODE, 0, node.detector != NULL) and archive.reading:
            alternate = new_child(tree, current, ALTERNATE)
            tree.nodes[current].alternate = alternate
        if tree.nodes[current].kind == LEAF:
            transfer_leaf(archive, tree, tree.nodes + current)
        else:
            transfer_split(archive, tree, current)
        current = next_node(tree, current, True)
    current = tree.root
    while current != NO_NODE:
        find_heaviest(tree, tree.nodes + current)
        current = next_node(tree, current, True)
    return 0
