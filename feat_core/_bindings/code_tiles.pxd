# cython: boundscheck=False, wraparound=False, cdivision=True
"""The quick way from columns of few categories into rows."""

from libc.stdint cimport int8_t, int32_t
from libc.string cimport memset

from feat_core._bindings.columns cimport Column


cdef extern from "feat_core/_bindings/code_tiles.h" nogil:
    ctypedef struct ByteColumn:
        const char* data
        int32_t itemsize
        int32_t n_sixteens
        int8_t first
        int8_t codes[128]

    bint copy_tile(const ByteColumn*, Py_ssize_t, int32_t*, Py_ssize_t)

cdef enum:
    TILE_ROWS = 32
    TILE_COLUMNS = 8


cdef inline bint narrow_column(const Column* column, ByteColumn* narrow) noexcept nogil:
    """Returns whether its values and their codes each fit in a byte."""
    cdef int32_t highest = 0
    cdef Py_ssize_t i
    if column.stride != column.itemsize or (column.dtype != b"i" and column.dtype != b"b"):
        return False
    if column.n_values == 0 or column.first < 0 or column.first + column.n_values > 127:
        return False
    memset(narrow.codes, 0, sizeof(narrow.codes))
    for i in range(column.n_values):
        narrow.codes[i], highest = <int8_t>column.codes[1 + i], max(highest, column.codes[1 + i])
    narrow.data, narrow.itemsize, narrow.first = column.data, column.itemsize, column.first
    narrow.n_sixteens = (column.n_values + 15) // 16 if highest <= 127 else 0
    return highest <= 127


cdef inline bint copy_tiles(
    const ByteColumn* by_feature, Py_ssize_t start, Py_ssize_t count, int32_t* codes, Py_ssize_t n_codes
) noexcept nogil:
    """Writes every code of a multiple of `TILE_ROWS` rows, and up to seven zeros after them. Returns whether any is
    unlearned. The last columns go first, since their tile may run into the next row.
    """
    cdef Py_ssize_t tile, first, row
    cdef bint any_unlearned = False
    for tile in range((n_codes - 1) // TILE_COLUMNS, -1, -1):
        first = tile * TILE_COLUMNS
        for row in range(count // TILE_ROWS):
            any_unlearned |= copy_tile(
                by_feature + first, start + row * TILE_ROWS, codes + row * TILE_ROWS * n_codes + first, n_codes
            )
    return any_unlearned
