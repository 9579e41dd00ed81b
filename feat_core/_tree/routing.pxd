# cython: boundscheck=False, wraparound=False, cdivision=True
"""Taking many rows to their leaves before any is learned."""

from libc.stdint cimport int32_t, uint8_t, uint64_t

from feat_core._common.rows cimport Rows, rows_from
from feat_core._common.simd cimport prefetch, unlikely
from feat_core._leaves.statistics cimport Moments, Statistics
from feat_core._tree.nodes cimport EACH_CATEGORY, LEAF, NO_NODE, ONE_CATEGORY, THRESHOLD, Node, Tree, next_child


cdef extern from * nogil:
    int lowest_bit "__builtin_ctzll"(uint64_t)

cdef enum:
    N_MASKS = 4
    ROWS_AHEAD = 64 * N_MASKS
    FEWEST_PARTED = 6  # fewer are not worth a loop whose end the processor must guess
    LEAVES_AHEAD = 3
    BYTES_IN_CACHE = 1024 * 1024  # a larger tree's leaves are fetched ahead
    MOST_BLOCKS_AHEAD = 16


cdef struct Touched:  # the bytes of a leaf's statistics that are worth fetching ahead
    Py_ssize_t head
    Py_ssize_t moments  # of each class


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
    cdef int32_t category = <int32_t>node.point if node.kind == ONE_CATEGORY else 1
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


cdef inline void finish_routes(const Node* nodes, Rows rows, uint64_t moving, int32_t* reached) noexcept nogil:
    """Up to 64 rows, a bit for each, a level at a time: one row's steps wait on each other, and others' do not."""
    cdef Py_ssize_t i
    cdef uint64_t left
    cdef int32_t child
    while moving:
        left, moving = moving, 0
        while left:
            i, left = lowest_bit(left), left & (left - 1)
            child = next_child(nodes + reached[i], rows.numbers + i * rows.n_numbers, rows.codes + i * rows.n_codes)
            if not unlikely(child == NO_NODE):
                reached[i] = child
                moving |= <uint64_t>(nodes[child].kind != LEAF) << i


cdef inline bint has_two_ways(const Tree* tree, const Node* node) noexcept nogil:
    if node.kind == EACH_CATEGORY:
        return tree.schema.categories[node.feature].count == 2
    return node.kind != LEAF


cdef inline void route_ahead(
    const Tree* tree, const Rows* batch, Py_ssize_t first, Py_ssize_t count, int32_t* reached
) noexcept nogil:
    """A two-way test parts all its rows at once, with its numbers in registers. A row stops early at a category
    with no branch.
    """
    cdef Rows rows = rows_from(batch, first)
    cdef uint8_t lists[2][ROWS_AHEAD]
    cdef uint64_t moving[N_MASKS]
    cdef Part parts[ROWS_AHEAD + 1]
    cdef Py_ssize_t n_parts = 1, middle, k
    cdef const Node* node
    cdef uint8_t* source
    cdef uint8_t* target
    cdef Part part
    for k in range(count):
        lists[0][k] = k
    for k in range(N_MASKS):
        moving[k] = 0
    parts[0] = Part(tree.root, 0, count, 0)
    while n_parts > 0:
        n_parts -= 1
        part = parts[n_parts]
        node, source, target = tree.nodes + part.node, lists[part.side], lists[1 - part.side]
        if part.end - part.start < FEWEST_PARTED or not has_two_ways(tree, node):
            for k in range(part.start, part.end):
                reached[source[k]] = part.node
            for k in range(part.start, part.start if node.kind == LEAF else part.end):
                moving[source[k] // 64] |= <uint64_t>1 << source[k] % 64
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
    for k in range((count + 63) // 64):
        finish_routes(tree.nodes, rows_from(&rows, 64 * k), moving[k], reached + 64 * k)


cdef inline void prefetch_lines(const void* start, Py_ssize_t n_bytes) noexcept nogil:
    cdef Py_ssize_t offset
    for offset in range(0, n_bytes, 64):
        prefetch(<const char*>start + offset)


cdef inline Touched touched_by_a_row(const Tree* tree, int32_t leaf) noexcept nogil:
    """Leaves are laid out nearly alike, so one of them says where to look in the others."""
    cdef const Statistics* stats = tree.nodes[leaf].leaf.statistics
    if tree.account.bytes < BYTES_IN_CACHE or stats == NULL:
        return Touched(0, 0)
    if stats.n_blocks > MOST_BLOCKS_AHEAD or stats.shape.n_outputs > 1:
        return Touched(sizeof(Statistics) + 128, 0)
    return Touched(<const char*>stats.moments - <const char*>stats, stats.n_blocks * sizeof(Moments))


cdef inline void prefetch_leaf(const Node* node, Touched touched, int32_t label) noexcept nogil:
    cdef const char* stats = <const char*>node.leaf.statistics
    prefetch(node.leaf.counts)
    prefetch_lines(stats, touched.head)
    prefetch_lines(stats + touched.head + label * touched.moments, touched.moments)
