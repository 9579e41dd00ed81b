# cython: boundscheck=False, wraparound=False, cdivision=True
"""Alternate subtrees: started when a node's error rises, then promoted or pruned (FEAT's Algorithm 1)."""

from libc.stdint cimport int32_t

from feat_core._common.settings cimport WATCH_ALL
from feat_core._common.simd cimport unlikely
from feat_core._drift.error_adwin cimport detector_add
from feat_core._tree.nodes cimport NO_NODE, Node, Tree


# Queues the node's alternate to learn the row. Returns False if the alternate took the node's place.
cdef bint adapt_node(Tree* tree, int32_t current) noexcept nogil

# A leaf that watches its error if the tree adapts. NO_NODE for want of memory.
cdef int32_t new_root(Tree* tree) noexcept nogil


cdef inline bint watch_path(Tree* tree, int32_t top, int32_t leaf, bint error, bint* changed) noexcept nogil:
    """Gives the leaf's error to the nodes above it. Returns False if the leaf is no longer in the tree."""
    cdef int32_t current = leaf if tree.settings.watch == WATCH_ALL else top, busy = NO_NODE
    cdef Node* nodes = tree.nodes
    cdef Node* node
    while True:
        node = nodes + current
        if node.detector != NULL and unlikely(detector_add(node.detector, error) | (node.alternate != NO_NODE)):
            node.next, busy = busy, current
        if current == top:
            break
        current = node.parent
    while unlikely(busy != NO_NODE):  # from the top down
        current, busy, changed[0] = busy, tree.nodes[busy].next, True
        if not adapt_node(tree, current):
            return False
    return True
