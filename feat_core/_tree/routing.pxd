# cython: boundscheck=False, wraparound=False, cdivision=True
"""Taking many rows to their leaves before any is learned."""

from libc.stdint cimport int32_t

from feat_core._common.rows cimport Rows
from feat_core._common.simd cimport prefetch, unlikely
from feat_core._tree.nodes cimport LEAF, NO_NODE, Node, Tree, next_child


cdef enum:
    ROWS_AHEAD = 128


cdef inline void route_ahead(
    const Tree* tree, const Rows* rows, Py_ssize_t first, Py_ssize_t count, int32_t* reached
) noexcept nogil:
    """A level at a time: one row's steps wait on each other, and different rows' do not.

    A row stops early at a category with no branch.
    """
    cdef int32_t moving[ROWS_AHEAD]
    cdef Py_ssize_t n_numbers = rows.n_numbers, n_codes = rows.n_codes, n_moving = 0, n_left, k, i
    cdef const double* numbers = rows.numbers + first * n_numbers
    cdef const int32_t* codes = rows.codes + first * n_codes
    cdef const Node* nodes = tree.nodes
    cdef Node root
    cdef int32_t child, top = tree.root
    if nodes[top].kind == LEAF:
        for i in range(count):
            reached[i] = top
        return
    root.kind, root.feature, root.point = nodes[top].kind, nodes[top].feature, nodes[top].point
    root.children, root.n_children, root.heaviest = nodes[top].children, nodes[top].n_children, nodes[top].heaviest
    for i in range(count):
        child = next_child(&root, numbers + i * n_numbers, codes + i * n_codes)
        if unlikely(child == NO_NODE):
            reached[i] = top
        else:
            reached[i], moving[n_moving] = child, i
            n_moving += nodes[child].kind != LEAF
    while n_moving > 0:
        n_left = 0
        for k in range(n_moving):
            i = moving[k]
            child = next_child(nodes + reached[i], numbers + i * n_numbers, codes + i * n_codes)
            if not unlikely(child == NO_NODE):
                reached[i], moving[n_left] = child, i
                n_left += nodes[child].kind != LEAF
        n_moving = n_left


cdef inline void prefetch_leaf(const Node* node, Py_ssize_t n_bytes) noexcept nogil:
    cdef Py_ssize_t offset
    prefetch(node.leaf.counts)
    for offset in range(0, n_bytes, 64):
        prefetch(<const char*>node.leaf.statistics + offset)
