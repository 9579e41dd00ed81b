# cython: boundscheck=False, wraparound=False, cdivision=True
"""`route_ahead` for a deep tree of two-way tests, where the processor cannot guess a node's kind."""

from libc.stdint cimport int32_t, uint64_t

from feat_core._common.rows cimport Rows
from feat_core._tree.nodes cimport LEAF, THRESHOLD, Node, Tree


cdef extern from * nogil:
    int lowest_bit "__builtin_ctzll"(uint64_t)


cdef inline int32_t binary_child(
    const Node* node, const double* numbers, const int32_t* codes, bint numeric
) noexcept nogil:
    """Makes both kinds of test, and keeps one. With `numeric`, the rows have no categories."""
    cdef Py_ssize_t ordered = numeric or node.kind == THRESHOLD
    cdef double x = numbers[node.feature & -ordered]
    cdef int32_t code = 0 if numeric else codes[node.feature & (ordered - 1)], child
    cdef Py_ssize_t branch = ordered & (x > node.point) | (ordered ^ 1) & (code != node.point)
    cdef int32_t missing = ordered & (x != x) | (ordered ^ 1) & (code == 0)
    child = node.children[branch]
    return child ^ (child ^ node.heaviest) & -missing


cdef inline void route_some(
    const Tree* tree, const Rows* rows, Py_ssize_t first, Py_ssize_t count, int32_t* reached, bint numeric
) noexcept nogil:
    """Up to 64 rows, with a bit for each that has further to go."""
    cdef Py_ssize_t n_numbers = rows.n_numbers, n_codes = rows.n_codes, i
    cdef const double* numbers = rows.numbers + first * n_numbers
    cdef const int32_t* codes = rows.codes + first * n_codes
    cdef const Node* nodes = tree.nodes
    cdef uint64_t moving = (~<uint64_t>0 >> (64 - count)) * (nodes[tree.root].kind != LEAF), waiting
    cdef int32_t child
    for i in range(count):
        reached[i] = tree.root
    while moving:
        waiting, moving = moving, 0
        while waiting:
            i = lowest_bit(waiting)
            waiting &= waiting - 1
            child = binary_child(nodes + reached[i], numbers + i * n_numbers, codes + i * n_codes, numeric)
            reached[i] = child
            moving |= <uint64_t>(nodes[child].kind != LEAF) << i


cdef inline void route_binary(
    const Tree* tree, const Rows* rows, Py_ssize_t first, Py_ssize_t count, int32_t* reached
) noexcept nogil:
    cdef Py_ssize_t done
    for done in range(0, count, 64):
        if rows.n_codes == 0:
            route_some(tree, rows, first + done, min(count - done, 64), reached + done, True)
        else:
            route_some(tree, rows, first + done, min(count - done, 64), reached + done, False)
