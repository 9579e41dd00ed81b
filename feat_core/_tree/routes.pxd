# cython: boundscheck=False, wraparound=False, cdivision=True
"""A tree's tests, packed so that a row can follow them without a branch.

The table is scratch, made again from the nodes when it has fallen behind. Until then it leads to some node on the
row's path, and the nodes themselves lead on from there.
"""

from libc.stdint cimport int32_t, uint32_t

from feat_core._tree.nodes cimport Tree


cdef struct Step:  # its ways follow it. A row takes way min(code, last_code) + (number > point)
    double point
    uint32_t number_at
    uint32_t code_at
    uint32_t last_code
    int32_t node       # complemented, unless the step is an end, which leads to itself


# For want of memory it leaves no table.
cdef void pack_routes(Tree* tree) noexcept nogil


cdef inline const Step** ways_of(const Step* step) noexcept nogil:
    return <const Step**>(step + 1)
