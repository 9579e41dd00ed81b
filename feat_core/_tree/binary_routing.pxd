# cython: boundscheck=False, wraparound=False, cdivision=True
"""`route_ahead` for a tree of two-way tests, a node at a time: it parts its rows with its test in registers."""

from libc.stdint cimport int32_t, uint8_t

from feat_core._common.rows cimport Rows, rows_from
from feat_core._tree.nodes cimport LEAF, ONE_CATEGORY, THRESHOLD, Node, Tree, next_child


cdef enum:
    ROWS_PARTED = 256
    FEWEST_PARTED = 4  # fewer are not worth a loop whose end the processor must guess


cdef struct Part:      # the rows that have reached a node
    int32_t node
    int32_t start
    int32_t end
    int32_t side       # which of two lists holds them


cdef inline Py_ssize_t part_rows(
    const Node* node, int kind, bint missing_first, Rows rows, const uint8_t* source, uint8_t* target, Part part
) noexcept nogil:
    """Returns where the second branch's rows start."""
    cdef const double* numbers = rows.numbers + node.feature
    cdef const int32_t* codes = rows.codes + node.feature
    cdef Py_ssize_t low = part.start, high = part.end - 1, first, i, k
    cdef int32_t category = 0 if kind == THRESHOLD else <int32_t>node.point
    cdef double point = node.point
    for k in range(part.start, part.end):
        i = source[k]
        if kind == THRESHOLD:
            first = not numbers[i * rows.n_numbers] > point if missing_first else numbers[i * rows.n_numbers] <= point
        else:
            first = (codes[i * rows.n_codes] == category) | (missing_first & (codes[i * rows.n_codes] == 0))
        target[low] = target[high] = i
        low, high = low + first, high + first - 1
    return low


cdef inline void finish_routes(
    const Node* nodes, Rows rows, uint8_t* moving, Py_ssize_t n_moving, int32_t* reached
) noexcept nogil:
    """A level at a time, for the rows that are nearly alone."""
    cdef Py_ssize_t n_left, k, i
    cdef const Node* node
    while n_moving > 0:
        n_left = 0
        for k in range(n_moving):
            i = moving[n_left] = moving[k]
            node = nodes + reached[i]
            reached[i] = next_child(node, rows.numbers + i * rows.n_numbers, rows.codes + i * rows.n_codes)
            n_left += nodes[reached[i]].kind != LEAF
        n_moving = n_left


cdef inline void route_binary(
    const Tree* tree, const Rows* batch, Py_ssize_t first, Py_ssize_t count, int32_t* reached
) noexcept nogil:
    cdef Rows rows = rows_from(batch, first)
    cdef uint8_t lists[2][ROWS_PARTED]
    cdef uint8_t moving[ROWS_PARTED]
    cdef Part parts[ROWS_PARTED + 1]
    cdef Py_ssize_t n_parts = 1, n_moving = 0, middle, k
    cdef const Node* node
    cdef uint8_t* source
    cdef uint8_t* target
    cdef Part part
    for k in range(count):
        lists[0][k] = k
    parts[0] = Part(tree.root, 0, count, 0)
    while n_parts > 0:
        n_parts -= 1
        part = parts[n_parts]
        node, source, target = tree.nodes + part.node, lists[part.side], lists[1 - part.side]
        if node.kind == LEAF or part.end - part.start < FEWEST_PARTED:
            for k in range(part.start, part.end):
                reached[source[k]], moving[n_moving] = part.node, source[k]
                n_moving += node.kind != LEAF
            continue
        if node.kind == THRESHOLD and node.heaviest == node.children[0]:
            middle = part_rows(node, THRESHOLD, True, rows, source, target, part)
        elif node.kind == THRESHOLD:
            middle = part_rows(node, THRESHOLD, False, rows, source, target, part)
        else:
            middle = part_rows(node, ONE_CATEGORY, node.heaviest == node.children[0], rows, source, target, part)
        parts[n_parts] = Part(node.children[0], part.start, middle, 1 - part.side)
        n_parts += middle > part.start
        parts[n_parts] = Part(node.children[1], middle, part.end, 1 - part.side)
        n_parts += middle < part.end
    finish_routes(tree.nodes, rows, moving, n_moving, reached)
