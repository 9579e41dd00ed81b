# cython: boundscheck=False, wraparound=False, cdivision=True
"""The caller's memory that the next chunk is to be copied from. A row loop asks for a piece at each row, so that
the wait for it is spent on learning.
"""

from feat_core._common.simd cimport prefetch_lines


cdef enum:
    PIECE_BYTES = 256
    MOST_PIECES = 256


cdef struct Lookahead:
    Py_ssize_t count
    const char* pieces[MOST_PIECES]


cdef inline void expect_bytes(Lookahead* ahead, const char* start, Py_ssize_t n_bytes) noexcept nogil:
    cdef Py_ssize_t n_pieces = min((n_bytes + PIECE_BYTES - 1) // PIECE_BYTES, MOST_PIECES - ahead.count), i
    cdef const char** pieces = ahead.pieces + ahead.count
    for i in range(n_pieces):
        pieces[i] = <const char*>(<size_t>start + i * PIECE_BYTES)
    ahead.count += n_pieces


cdef inline void fetch_piece(const char* piece) noexcept nogil:
    prefetch_lines(piece, PIECE_BYTES)


cdef inline void fetch_the_rest(Lookahead* ahead) noexcept nogil:
    while ahead.count > 0:
        ahead.count -= 1
        fetch_piece(ahead.pieces[ahead.count])
