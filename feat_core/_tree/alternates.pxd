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


cdef inline int32_t feed_path(Tree* tree, int32_t top, int32_t leaf, bint error) noexcept nogil:
    """Gives the leaf's error to the nodes above it. Returns a list of those that need attention, from the top down."""
    cdef int32_t current = leaf if tree.settings.watch == WATCH_ALL else top, busy = NO_NODE
    cdef Node* nodes = tree.nodes
    cdef Node* node
    while True:
        node = nodes + current
        if node.detector != NULL and (unlikely(detector_add(node.detector, error)) or unlikely(node.alternate >= 0)):
            node.next, busy = busy, current
        if current == top:
            return busy
        current = node.parent


cdef inline bint adapt_path(Tree* tree, int32_t busy) noexcept nogil:
    """Returns False if the row's leaf is no longer in the tree."""
    cdef int32_t current
    while busy != NO_NODE:
        current, busy = busy, tree.nodes[busy].next
        if not adapt_node(tree, current):
            return False
    return True
