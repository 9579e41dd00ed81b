# cython: boundscheck=False, wraparound=False, cdivision=True
"""Taking many rows to their leaves before any is learned."""

from libc.stdint cimport int32_t, uint64_t

from feat_core._common.rows cimport Rows
from feat_core._common.simd cimport prefetch, unlikely
from feat_core._leaves.statistics cimport Moments, Statistics
from feat_core._tree.nodes cimport LEAF, NO_NODE, Node, Tree, next_child


cdef extern from * nogil:
    int lowest_bit "__builtin_ctzll"(uint64_t)

cdef enum:
    ROWS_AHEAD = 64  # a bit for each
    LEAVES_AHEAD = 3
    BYTES_IN_CACHE = 1024 * 1024  # a larger tree's leaves are fetched ahead
    MOST_BLOCKS_AHEAD = 16


cdef struct Touched:  # the bytes of a leaf's statistics that are worth fetching ahead
    Py_ssize_t head
    Py_ssize_t moments  # of each class


cdef inline void route_ahead(
    const Tree* tree, const Rows* rows, Py_ssize_t first, Py_ssize_t count, int32_t* reached
) noexcept nogil:
    """A level at a time: one row's steps wait on each other, and different rows' do not.

    A row stops early at a category with no branch.
    """
    cdef Py_ssize_t n_numbers = rows.n_numbers, n_codes = rows.n_codes, i
    cdef const double* numbers = rows.numbers + first * n_numbers
    cdef const int32_t* codes = rows.codes + first * n_codes
    cdef const Node* nodes = tree.nodes
    cdef int32_t child, top = tree.root
    cdef uint64_t moving = 0 if nodes[top].kind == LEAF else <uint64_t>-1 >> (64 - count), left
    for i in range(count):
        reached[i] = top
    while moving:
        left, moving = moving, 0
        while left:
            i, left = lowest_bit(left), left & (left - 1)
            child = next_child(nodes + reached[i], numbers + i * n_numbers, codes + i * n_codes)
            if not unlikely(child == NO_NODE):
                reached[i] = child
                moving |= <uint64_t>(nodes[child].kind != LEAF) << i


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
