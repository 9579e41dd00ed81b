"""Reading a model from outside: its nodes, a row's way through it, and a recount of its size."""

from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport free

from feat_core._bindings.array_rows cimport Source
from feat_core._bindings.engine cimport Engine
from feat_core._common.memory cimport require, reserve
from feat_core._common.rows cimport Row, read_row
from feat_core._drift.error_adwin cimport detector_bytes, detector_errors, detector_width
from feat_core._leaves.logistic cimport weights_bytes
from feat_core._model cimport Chunk, Model, fit_chunk, shared_bytes
from feat_core._tree.nodes cimport ALTERNATE, LEAF, NO_NODE, Node, Tree, count_nodes, counts_bytes, find_leaf, next_node
from feat_core._tree.rebinning cimport assign_slots

KINDS = ("leaf", "threshold", "one_category", "each_category")


cdef Tree* tree_of(Engine engine, int32_t index) except NULL:
    if not 0 <= index < engine.model.settings.n_trees:
        raise IndexError(f"There is no tree {index}.")
    return engine.model.trees + index


cdef list padded(const double* values, Py_ssize_t known, Py_ssize_t wanted):
    return [values[i] if i < known else 0.0 for i in range(wanted)]


cdef dict describe(const Tree* tree, int32_t current):
    cdef const Node* node = tree.nodes + current
    cdef int32_t n_classes = tree.schema.n_classes
    cdef double nothing = 0
    cdef double* counts = node.counts if node.counts != NULL else &nothing
    return {
        "id": current,
        "parent": None if node.parent == NO_NODE else node.parent,
        "branch": None if node.parent == NO_NODE or node.position == ALTERNATE else node.position,
        "depth": node.depth,
        "kind": KINDS[node.kind],
        "feature": None if node.kind == LEAF else node.feature,
        "point": node.point,
        "heaviest": None if node.kind == LEAF else node.heaviest,
        "weight": node.weight,
        "prior": padded(counts, node.n_classes, n_classes),
        "seen": padded(counts + node.n_classes, node.n_classes, n_classes),
        "group_cells": padded(counts + 2 * node.n_classes, 2 * node.n_groups, 2 * tree.schema.n_groups),
        "has_statistics": node.statistics != NULL,
        "trusts_bayes": node.statistics != NULL and node.bayes_lead >= 0,
        "window": None if node.detector == NULL else (detector_width(node.detector), detector_errors(node.detector)),
    }


def nodes(Engine engine not None, int32_t index, bint with_alternates, Py_ssize_t limit=-1):
    """One tree's nodes, parents first. An id lasts until the model next learns."""
    cdef const Tree* tree = tree_of(engine, index)
    cdef int32_t current = tree.root
    found = []
    while current != NO_NODE and len(found) != limit:
        found.append(describe(tree, current))
        current = next_node(tree, current, with_alternates)
    return found


def shape(Engine engine not None):
    """The number of leaves and the greatest depth, without alternates."""
    cdef int64_t n_leaves = 0
    cdef int32_t depth = 0, current, i
    cdef const Tree* tree
    for i in range(engine.model.settings.n_trees):
        tree = engine.model.trees + i
        current = tree.root
        while current != NO_NODE:
            n_leaves += tree.nodes[current].kind == LEAF
            depth = max(depth, tree.nodes[current].depth)
            current = next_node(tree, current, False)
    return n_leaves, depth


def recount(Engine engine not None):
    """The nodes and the bytes by a fresh walk, which the running counts must equal."""
    cdef int64_t n_nodes = 0, n_bytes = shared_bytes(&engine.model)
    cdef int32_t current, i
    cdef const Tree* tree
    cdef const Node* node
    for i in range(engine.model.settings.n_trees):
        tree = engine.model.trees + i
        n_nodes += count_nodes(tree)
        current = tree.root
        while current != NO_NODE:
            node = tree.nodes + current
            n_bytes += sizeof(Node) + node.n_children * sizeof(int32_t) + detector_bytes(node.detector)
            n_bytes += counts_bytes(node.n_classes, node.n_groups)
            n_bytes += 0 if node.statistics == NULL else node.statistics.bytes
            n_bytes += 0 if node.weights == NULL else weights_bytes(node.weights.n_slots, node.weights.n_outputs)
            current = next_node(tree, current, True)
    return n_nodes, n_bytes


cdef list vote_of_leaves(Model* model, Chunk* chunk, list leaves):
    cdef Py_ssize_t n_classes = model.schema.n_classes, i, label
    cdef Row row
    require(reserve(&model.votes, &model.votes_capacity, n_classes + 1, sizeof(double)))
    if model.schema.logistic:
        assign_slots(&model.schema, &chunk.rows, 1, NULL)
    read_row(&chunk.rows, 0, -1, &row)
    total = [0.0] * n_classes
    for i in range(len(leaves) if n_classes else 0):
        model.kernel.predict(model.trees + i, leaves[i], &row, model.votes)
        for label in range(n_classes):
            total[label] += model.votes[label]
    return [vote / len(leaves) for vote in total]


def follow_row(Engine engine not None, Source source not None):
    """The first row's leaf in each tree, and the probabilities there as its features are revealed one by one.

    The steps are (is categorical, feature index, probabilities). The first, with no feature, knows nothing.
    """
    cdef Model* model = &engine.model
    cdef Chunk whole, part
    cdef Row row
    cdef int32_t rank, feature
    cdef bint categorical
    whole.block = part.block = NULL
    try:
        require(fit_chunk(model, &whole, 1) and fit_chunk(model, &part, 1))
        source.gather(&whole.rows, 0, min(source.n_rows, 1), False, False)
        read_row(&whole.rows, 0, -1, &row)
        leaves = [find_leaf(model.trees + rank, model.trees[rank].root, &row) for rank in range(model.settings.n_trees)]
        steps = [(False, None, vote_of_leaves(model, &part, leaves))]
        for rank in range(model.schema.n_numeric + model.schema.n_categorical):
            feature, categorical = model.schema.order[rank] // 2, model.schema.order[rank] % 2
            if categorical and row.codes[feature] != 0:
                part.rows.codes[feature] = row.codes[feature]
            elif not categorical and row.numbers[feature] == row.numbers[feature]:
                part.rows.numbers[feature] = row.numbers[feature]
            else:
                continue
            steps.append((categorical, feature, vote_of_leaves(model, &part, leaves)))
        return leaves, steps
    finally:
        free(whole.block)
        free(part.block)
