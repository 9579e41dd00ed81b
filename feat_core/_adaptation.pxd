# cython: boundscheck=False, wraparound=False, cdivision=True
"""Alternate subtrees: started when a node's error rises, then promoted or pruned (FEAT's Algorithm 1)."""

from libc.stdint cimport int32_t

from feat_core._detector cimport detector_add
from feat_core._nodes cimport LEAF, NO_NODE, Node, Tree


# Queues the node's alternate to learn the row. Returns False if the alternate took the node's place.
cdef bint adapt_node(Tree* tree, int32_t current, bint check_due) noexcept nogil

# A leaf that watches its error if the tree adapts. NO_NODE for want of memory.
cdef int32_t new_root(Tree* tree) noexcept nogil


cdef inline bint watch_path(Tree* tree, int32_t current, bint error) noexcept nogil:
    """Gives the leaf's error to the nodes above it. Returns False if the leaf is no longer in the tree."""
    cdef Node* node = tree.nodes + current
    cdef bint check_due
    while node.detector != NULL:
        check_due = detector_add(node.detector, error)
        if check_due or node.alternate != NO_NODE:
            if not adapt_node(tree, current, check_due):
                return False
            node = tree.nodes + current
        if node.kind == LEAF:
            break
        current = node.taken
        node = tree.nodes + current
    return True
