# cython: boundscheck=False, wraparound=False, cdivision=True
"""Alternate subtrees: started when a node's error rises, then promoted or pruned (FEAT's Algorithm 1)."""

from libc.stdint cimport int32_t, uint32_t, uint64_t

from feat_core._common.settings cimport WATCH_ALL
from feat_core._common.simd cimport unlikely
from feat_core._drift.error_adwin cimport Detector, detector_add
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


cdef inline void set_alert(Node* node) noexcept nogil:
    node.detector.alert = <uint32_t>1 << 31 if node.alternate == NO_NODE else ~<uint32_t>0


cdef inline Detector* link_path(Tree* tree, int32_t leaf, Detector* sink, Py_ssize_t* longest) noexcept nogil:
    """Chains the detectors above a leaf of the main tree to `sink`, and returns the first."""
    cdef int32_t current = leaf if tree.settings.watch == WATCH_ALL else tree.root
    cdef Py_ssize_t length = 0
    cdef Detector* first
    cdef Detector** link = &first
    cdef Node* node
    while current != NO_NODE:
        node = tree.nodes + current
        if node.detector != NULL:
            set_alert(node)
            link[0], node.detector.node = node.detector, current
            link, length = &node.detector.above, length + 1
        current = node.parent
    link[0], longest[0] = sink, max(longest[0], length)
    return first


cdef inline int32_t feed_chain(Node* nodes, Detector* detector, Py_ssize_t length, uint64_t error) noexcept nogil:
    """`feed_path` with no end to guess: a short chain goes round in its sink."""
    cdef int32_t busy = NO_NODE
    cdef uint64_t before
    while length > 0:
        before = detector.waiting
        detector.waiting = 2 * before + error
        if unlikely(<uint32_t>before & detector.alert):
            nodes[detector.node].next, busy = busy, detector.node
        detector, length = detector.above, length - 1
    return busy


cdef inline bint adapt_path(Tree* tree, int32_t busy) noexcept nogil:
    """Returns False if the row's leaf is no longer in the tree."""
    cdef int32_t current
    while busy != NO_NODE:
        current, busy = busy, tree.nodes[busy].next
        if not adapt_node(tree, current):
            return False
        set_alert(tree.nodes + current)
    return True
