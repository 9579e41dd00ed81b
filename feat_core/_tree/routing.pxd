# cython: boundscheck=False, wraparound=False, cdivision=True
"""Taking many rows to their leaves before any is learned."""

from libc.stdint cimport int32_t, uint32_t

from feat_core._common.rows cimport Rows
from feat_core._common.simd cimport prefetch, prefetch_lines, unlikely
from feat_core._leaves.statistics cimport Statistics
from feat_core._tree.nodes cimport Node, Tree, descend
from feat_core._tree.routes cimport Step, pack_routes, ways_of


cdef enum:
    ROWS_AHEAD = 256
    BYTES_IN_CACHE = 1024 * 1024  # a larger tree's leaves are fetched ahead
    MOST_BYTES_AHEAD = 4096
    ABREAST = 8  # one row's steps wait on each other, and others' do not


cdef inline const Step* take_step(
    const Node* nodes, const Step* step, const double* numbers, const int32_t* codes, bint tests_codes
) noexcept nogil:
    cdef double x = numbers[step.number_at]
    cdef size_t way = min(<uint32_t>codes[step.code_at], step.last_code) if tests_codes else 0
    if unlikely(x != x):
        if step.node < 0 and step.last_code == 0:
            way = nodes[nodes[~step.node].heaviest].position
        return ways_of(step)[way]
    return ways_of(step)[way + (x > step.point)]


cdef inline void follow_steps(
    const Tree* tree, const Rows* rows, Py_ssize_t first, bint tests_codes, int32_t* reached
) noexcept nogil:
    cdef const double* numbers = rows.numbers + first * rows.n_numbers
    cdef const int32_t* codes = rows.codes + first * rows.n_codes
    cdef Py_ssize_t n_numbers = rows.n_numbers, n_codes = rows.n_codes, k
    cdef const Step* steps[ABREAST]
    cdef int32_t moving = -1
    for k in range(ABREAST):
        steps[k] = <const Step*>tree.routes.steps
    while moving < 0:
        moving = 0
        for k in range(ABREAST):
            steps[k] = take_step(tree.nodes, steps[k], numbers + k * n_numbers, codes + k * n_codes, tests_codes)
            moving |= steps[k].node
    for k in range(ABREAST):
        reached[k] = steps[k].node


cdef inline void route_ahead(Tree* tree, const Rows* rows, Py_ssize_t count, int32_t* reached) noexcept nogil:
    """At least `ABREAST` rows. One stops early at a category with no branch."""
    cdef Py_ssize_t n_detours = 0, first, i
    cdef int32_t end
    if tree.routes.n_nodes != tree.n_nodes and tree.routes.n_detours >= tree.n_nodes // 2:
        pack_routes(tree)
    cdef const Node* nodes = tree.nodes
    if tree.routes.n_nodes <= 1:
        for i in range(count):
            reached[i] = tree.root
        if tree.n_nodes == 1:
            return
    for i in range((count + ABREAST - 1) // ABREAST if tree.routes.n_nodes > 1 else 0):
        first = min(i * ABREAST, count - ABREAST)
        if tree.routes.tests_codes:
            follow_steps(tree, rows, first, True, reached + first)
        else:
            follow_steps(tree, rows, first, False, reached + first)
    for i in range(count):
        end = reached[i]
        if unlikely(nodes[end].leaf.version < 0):  # as every inner node's is. The leaf's learning reads it anyway
            reached[i] = descend(tree, end, rows.numbers + i * rows.n_numbers, rows.codes + i * rows.n_codes)
            n_detours += reached[i] != end
    tree.routes.n_detours += n_detours


cdef inline void prefetch_leaf(const Node* node) noexcept nogil:
    """All but its tables, of which a row needs little."""
    cdef const Statistics* stats = node.leaf.statistics
    prefetch(node.leaf.counts)
    if stats != NULL:
        prefetch_lines(stats, min(<const char*>stats.moments - <const char*>stats + 1600, <Py_ssize_t>MOST_BYTES_AHEAD))
