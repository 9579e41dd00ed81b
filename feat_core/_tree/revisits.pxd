# cython: boundscheck=False, wraparound=False, cdivision=True
"""EFDT (Manapragada, Webb and Salehi 2018): inner nodes go on learning, so that they can revisit their splits."""

from libc.stdint cimport int32_t

from feat_core._common.rows cimport Row
from feat_core._common.simd cimport unlikely
from feat_core._leaves.leaf cimport UNFITTED
from feat_core._leaves.statistics cimport has_room_for_row, statistics_add
from feat_core._tree.nodes cimport LEAF, NO_NODE, Node, Tree


# For want of memory it drops the node's statistics, and the split then stands for good.
cdef void fit_inner_node(Tree* tree, Node* node, const Row* row) noexcept nogil

# Readies an up-to-date inner node to stand in for its subtree, whose counts it takes over.
cdef void take_over_subtree(Tree* tree, int32_t top) noexcept nogil


cdef inline int32_t inner_version(const Tree* tree) noexcept nogil:
    """Marks an up-to-date inner node. No schema has it, so no row takes the node for a leaf."""
    return UNFITTED - 1 - tree.schema.version


cdef inline int32_t teach_inner_nodes(Tree* tree, int32_t current, const Row* row, double weight) noexcept nogil:
    """Those from `current` up. Returns the highest that is due a visit, or NO_NODE."""
    cdef int32_t version = inner_version(tree), due = NO_NODE
    cdef double period = tree.settings.revisit_period
    cdef Node* node
    if tree.nodes[current].kind == LEAF:
        current = tree.nodes[current].parent
    while current != NO_NODE:
        node = tree.nodes + current
        if node.leaf.statistics != NULL:
            if unlikely(node.leaf.version != version or not has_room_for_row(node.leaf.statistics, row)):
                fit_inner_node(tree, node, row)
        if node.leaf.statistics != NULL:
            statistics_add(node.leaf.statistics, row, weight, tree.work)
            node.leaf.since_attempt += weight
            due = current if node.leaf.since_attempt >= period else due
        current = node.parent
    return due
