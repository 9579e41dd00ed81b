from libc.math cimport NAN
from libc.stdint cimport int64_t, uint16_t
from libc.string cimport memset

from feat_core._common.schema cimport Schema, feature_id
from feat_core._common.usage cimport KEPT, sweep_uses
from feat_core._fairness.fei cimport Held
from feat_core._leaves.leaf cimport Leaf
from feat_core._leaves.logistic cimport Weight, Weights
from feat_core._leaves.mixture cimport MOST_CELLS, LeafExpert, expert_forget
from feat_core._leaves.sparse_groups cimport NO_ENTRY, Entry, SparseGroups, cells_of_category, first_entry
from feat_core._leaves.statistics cimport Statistics, Table, statistics_derive
from feat_core._methods.method cimport Method
from feat_core._methods.oversampling cimport Oversampling
from feat_core._methods.window cimport n_slots
from feat_core._mixture.experts cimport forget_category
from feat_core._tree.nodes cimport EACH_CATEGORY, NO_NODE, ONE_CATEGORY, Node, Tree, next_node


cdef struct Stale:
    int32_t feature
    const int32_t* codes  # in order
    int32_t count


cdef void keep_tested_codes(const Tree* tree, int32_t feature, uint16_t* uses) noexcept nogil:
    cdef int32_t current = tree.root, branch
    cdef const Node* node
    while current != NO_NODE:
        node = tree.nodes + current
        if node.kind == ONE_CATEGORY and node.feature == feature:
            uses[<int32_t>node.point] |= KEPT
        for branch in range(node.n_children if node.kind == EACH_CATEGORY and node.feature == feature else 0):
            uses[branch + 1] |= KEPT * (node.children[branch] != NO_NODE)
        current = next_node(tree, current, True)


cdef void forget_in_groups(SparseGroups* sparse, int32_t feature, int32_t code) noexcept nogil:
    cdef int32_t at = first_entry(sparse, feature, code), side
    cdef Entry* entry
    while at != NO_ENTRY:
        entry = sparse.entries + at
        for side in range(2):
            if entry.cells[side] > 0 and sparse.n_entries + 2 < sparse.room:
                cells_of_category(sparse, feature, 0, entry.place)[side] += entry.cells[side]
            entry.cells[side] = 0
        at = entry.next


cdef void forget_in_statistics(Statistics* stats, const Schema* schema, Stale stale) noexcept nogil:
    """Their rows count as missing from now on."""
    cdef Table* table
    cdef double* cells
    cdef Py_ssize_t i, k, cell
    for k in range(stats.shape.n_tables):
        table = stats.tables + k
        for i in range(stale.count if table.feature == stale.feature else 0):
            cells = table.cells + <Py_ssize_t>min(stale.codes[i], table.room) * stats.width
            for cell in range(stats.width if stale.codes[i] <= table.room else 0):
                table.cells[cell] += cells[cell]
                cells[cell] = 0
            if stats.sparse.room:
                forget_in_groups(&stats.sparse, stale.feature, stale.codes[i])
    statistics_derive(stats, schema)


cdef void forget_in_leaf(Leaf* leaf, const Schema* schema, Stale stale) noexcept nogil:
    cdef Weights* weights = <Weights*>leaf.parameters
    cdef Py_ssize_t i, slot
    if leaf.statistics != NULL:
        forget_in_statistics(leaf.statistics, schema, stale)
    for i in range(stale.count if leaf.parameters != NULL else 0):
        if schema.logistic:
            slot = schema.categories[stale.feature].slots[stale.codes[i]]
            if slot < weights.n_slots:
                memset(weights.cells + slot * weights.n_outputs, 0, weights.n_outputs * sizeof(Weight))
        elif stale.codes[i] < MOST_CELLS:
            expert_forget(<LeafExpert*>leaf.parameters, stale.feature, True, stale.codes[i])
        else:
            break


cdef bint is_stale(Stale stale, int32_t code) noexcept nogil:
    cdef int32_t low = 0, high = stale.count, middle
    while low < high:
        middle = (low + high) // 2
        if stale.codes[middle] < code:
            low = middle + 1
        else:
            high = middle
    return low < stale.count and stale.codes[low] == code


cdef void forget_codes(int32_t* codes, Py_ssize_t count, Py_ssize_t stride, Stale stale) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        if is_stale(stale, codes[i * stride]):
            codes[i * stride] = 0


cdef void forget_in_held(Held* held, Stale stale) noexcept nogil:
    if stale.feature < held.rows.n_codes:
        forget_codes(held.rows.codes + stale.feature, held.n_rows, held.rows.n_codes, stale)


cdef void forget_in_oversampling(Oversampling* state, Stale stale) noexcept nogil:
    cdef Py_ssize_t size = n_slots(&state.window)
    forget_in_held(&state.rows, stale)
    if stale.feature < state.window.n_categorical:
        forget_codes(state.window.codes + stale.feature * size, size, 1, stale)


cdef void forget_in_rows(Model* model, Stale stale) noexcept nogil:
    """Those that FEI and CFSMOTE hold, and the sample for explanations."""
    cdef int64_t place = feature_id(stale.feature, True), i
    cdef double* sampled
    forget_in_held(&model.held, stale)
    if model.method != NULL:
        forget_in_oversampling(&(<Method*>model.method).oversampling, stale)
    for i in range(model.sample.size if place < model.sample.n_ids else 0):
        sampled = model.sample.cells + place * model.sample.size + i
        if sampled[0] == sampled[0] and is_stale(stale, <int32_t>sampled[0]):
            sampled[0] = NAN


cdef int32_t free_stale_codes(Model* model, int32_t feature, int32_t most, int32_t* codes) noexcept nogil:
    cdef int32_t current, i
    cdef Tree* tree
    for i in range(model.settings.n_trees):
        keep_tested_codes(model.trees + i, feature, model.schema.categories[feature].uses)
    cdef Stale stale = Stale(feature, codes, sweep_uses(&model.schema, feature, most, codes))
    for i in range(model.settings.n_trees if stale.count else 0):
        tree = model.trees + i
        current = tree.root
        while current != NO_NODE:
            forget_in_leaf(&tree.nodes[current].leaf, &model.schema, stale)
            current = next_node(tree, current, True)
    for i in range(stale.count):
        forget_category(&model.experts, feature, codes[i])
    forget_in_rows(model, stale)
    return stale.count
