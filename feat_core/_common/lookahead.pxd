# cython: boundscheck=False, wraparound=False, cdivision=True
"""The caller's memory that the next chunk is to be copied from. A loop asks for a piece at each row, so that the wait
for it is spent on learning.
"""

from feat_core._common.simd cimport prefetch_lines


cdef enum:
    PIECE_BYTES = 192
    MOST_SPANS = 64


cdef struct Pieces:  # from `next` on, `step` apart
    size_t next
    size_t step


cdef struct Lookahead:
    Py_ssize_t n_spans
    size_t starts[MOST_SPANS]
    size_t ends[MOST_SPANS]


cdef inline void expect_bytes(Lookahead* ahead, const char* start, Py_ssize_t n_bytes) noexcept nogil:
    if ahead.n_spans < MOST_SPANS:
        ahead.starts[ahead.n_spans], ahead.ends[ahead.n_spans] = <size_t>start, <size_t>start + n_bytes
        ahead.n_spans += 1


cdef inline Pieces take_pieces(Lookahead* ahead, Py_ssize_t count, const void* at_hand) noexcept nogil:
    """They may pass the span's end, which does no harm. When none are left they are all `at_hand`."""
    if ahead == NULL or ahead.n_spans == 0:
        return Pieces(<size_t>at_hand, 0)
    cdef Py_ssize_t last = ahead.n_spans - 1
    cdef Pieces pieces = Pieces(ahead.starts[last], PIECE_BYTES)
    ahead.starts[last] += count * PIECE_BYTES
    ahead.n_spans -= ahead.starts[last] >= ahead.ends[last]
    return pieces


cdef inline void fetch_piece(Pieces* pieces) noexcept nogil:
    prefetch_lines(<const void*>pieces.next, PIECE_BYTES)
    pieces.next += pieces.step
