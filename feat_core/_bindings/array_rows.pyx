from libc.stdint cimport int8_t, int16_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from feat_core._bindings.code_tiles cimport TILE_COLUMNS, TILE_ROWS, copy_tiles, narrow_column
from feat_core._bindings.columns cimport (
    ROUNDER, ROUNDER_BITS, Matrix, cell, element, find_matrix, prefetch_next, share_of_rows, view_of
)
from feat_core._common.lookahead cimport expect_bytes
from feat_core._common.memory cimport reserve
from feat_core._common.rows cimport rows_from
from feat_core._common.simd cimport f64x2, lane, pack2, unlikely

from feat_core._bindings.engine import simd_path

cdef bint HAS_TILES = simd_path() == "avx2"
cdef int32_t BLOCK_BYTES = 24 * 1024  # of rows that stay in the nearest cache while each column is written


cdef inline Py_ssize_t position(element value, int64_t first, int64_t n_values) noexcept nogil:
    """Where a value's code is kept. Anything out of range is missing, so no array can mislead the engine."""
    cdef uint64_t offset
    cdef double shifted
    if element is double or element is float:
        shifted = value + ROUNDER  # the whole number is then the low bits, and NaN is far out of range
        memcpy(&offset, &shifted, sizeof(double))
        offset -= ROUNDER_BITS + <uint64_t>(first - 1)
        return offset & -<uint64_t>(offset < <uint64_t>n_values + 1)  # a branch would stumble on each NaN
    else:
        offset = <uint64_t>value - <uint64_t>(first - 1)
        return 0 if unlikely(offset > <uint64_t>n_values) else offset


cdef inline void copy_codes(
    const element* data, Py_ssize_t stride, const Column* column, Py_ssize_t count, int32_t* out, Py_ssize_t step
) noexcept nogil:
    cdef int64_t first = column.first, n_values = column.n_values
    cdef const int32_t* codes = column.codes
    cdef Py_ssize_t i
    for i in range(count):
        out[i * step] = codes[position(cell(data, stride, i), first, n_values)]


cdef inline void copy_typed(
    const element* data, const Column* column, Py_ssize_t count, void* out, Py_ssize_t step
) noexcept nogil:
    cdef Py_ssize_t stride = column.stride, i
    if column.codes == NULL:
        for i in range(count):
            (<double*>out)[i * step] = cell(data, stride, i)
    elif stride == sizeof(element):
        copy_codes(data, sizeof(element), column, count, <int32_t*>out, step)
    else:
        copy_codes(data, stride, column, count, <int32_t*>out, step)


cdef void copy_two_doubles(
    const Column* one, const Column* other, Py_ssize_t start, Py_ssize_t count, double* out, Py_ssize_t step
) noexcept nogil:
    """Neighbouring features of one stride, with one store a row."""
    cdef Py_ssize_t stride = one.stride, n_paired = 0, i
    cdef f64x2 x, y
    cdef const double* a = <const double*>(one.data + start * stride)
    cdef const double* b = <const double*>(other.data + start * stride)
    if stride == sizeof(double):
        n_paired = count & -2
    for i in range(0, n_paired, 2):
        x, y = (<const f64x2*>(a + i))[0], (<const f64x2*>(b + i))[0]
        (<f64x2*>(out + i * step))[0] = pack2(lane(x, 0), lane(y, 0))
        (<f64x2*>(out + (i + 1) * step))[0] = pack2(lane(x, 1), lane(y, 1))
    for i in range(n_paired, count):
        (<f64x2*>(out + i * step))[0] = pack2(cell(a, stride, i), cell(b, stride, i))


cdef void copy_column(
    const Column* column, Py_ssize_t start, Py_ssize_t count, void* out, Py_ssize_t step
) noexcept nogil:
    """Writes doubles, or codes."""
    cdef const char* data = column.data + start * column.stride
    if column.dtype == b"d":
        copy_typed(<const double*>data, column, count, out, step)
    elif column.dtype == b"f":
        copy_typed(<const float*>data, column, count, out, step)
    elif column.dtype == b"q":
        copy_typed(<const int64_t*>data, column, count, out, step)
    elif column.dtype == b"i":
        copy_typed(<const int32_t*>data, column, count, out, step)
    elif column.dtype == b"h":
        copy_typed(<const int16_t*>data, column, count, out, step)
    elif column.dtype == b"b":
        copy_typed(<const int8_t*>data, column, count, out, step)
    else:
        copy_typed(<const uint8_t*>data, column, count, out, step)


cdef const Column* copy_numbers(
    const Column* waiting, const Column* column, Py_ssize_t start, Py_ssize_t count, Rows* rows
) noexcept nogil:
    """Copies the waiting column, with `column` if they go together. Returns the one that waits now."""
    if waiting == NULL:
        return column
    cdef double* out = rows.numbers + waiting.feature
    if column != NULL and column.feature == waiting.feature + 1 and column.stride == waiting.stride:
        if column.dtype == waiting.dtype == b"d":
            copy_two_doubles(waiting, column, start, count, out, rows.n_numbers)
            return NULL
    copy_column(waiting, start, count, out, rows.n_numbers)
    return column


cdef inline double number_at(const Column* column, Py_ssize_t row) noexcept nogil:
    cdef Column numbers = column[0]
    cdef double value
    numbers.codes = NULL
    copy_column(&numbers, row, 1, &value, 1)
    return value


cdef bint any_unlearned(const int32_t* codes, Py_ssize_t count) noexcept nogil:
    cdef int32_t seen = 0
    cdef Py_ssize_t i
    for i in range(count):
        seen |= codes[i]
    return seen < 0


cdef int32_t settle_unlearned(
    int32_t* codes, Py_ssize_t width, const double* weights, int32_t count, int32_t first_new
) noexcept nogil:
    """Makes unlearned codes missing. Returns the first row that learns one, if it is before `first_new`."""
    cdef int32_t i, k
    if not any_unlearned(codes, count * width):
        return first_new
    for i in range(count):
        if any_unlearned(codes + i * width, width):
            if weights == NULL or weights[i] > 0:
                first_new = min(first_new, i)
            for k in range(width):
                codes[i * width + k] = max(codes[i * width + k], 0)
    return first_new


cdef int32_t copy_roles(
    Source source, Rows* rows, Py_ssize_t start, int32_t count, bint learning, bint recording
) noexcept nogil:
    """Copies labels, weights and groups. Returns the first row with a new label or group that counts."""
    cdef int32_t first_new = count, i
    cdef int32_t* labels = rows.labels
    cdef int32_t* groups = rows.groups
    cdef double* weights = rows.weights
    if learning:
        copy_column(&source.labels, start, count, labels, 1)
    else:
        memset(labels, 0, count * sizeof(int32_t))
    for i in range(count):
        weights[i] = labels[i] != 0
    for i in range(count if source.weights != NULL else 0):
        weights[i] *= source.weights[start + i]
    first_new = settle_unlearned(labels, 1, weights, count, first_new)
    if source.groups.codes == NULL:
        memset(groups, 0, count * sizeof(int32_t))
    else:
        copy_column(&source.groups, start, count, groups, 1)
        first_new = settle_unlearned(groups, 1, NULL if recording else weights, count, first_new)
    for i in range(count):
        labels[i] -= 1
        groups[i] -= 1
    return first_new


cdef bint narrow_columns(Source source, Py_ssize_t n_codes) noexcept nogil:
    """Returns whether any column can be copied in tiles."""
    cdef const Column* column
    cdef bint found = False
    cdef Py_ssize_t k
    if not reserve(&source.narrow, &source.narrow_capacity, n_codes + TILE_COLUMNS, sizeof(ByteColumn)):
        return False
    for k in range(n_codes):
        source.narrow[k].n_sixteens = 0
    for k in range(source.n_columns):
        column = source.columns + k
        if column.feature >= 0 and column.codes != NULL:
            found |= narrow_column(column, source.narrow + column.feature)
    return found


cdef int32_t copy_features(
    Source source, const Matrix* matrix, Rows* rows, Py_ssize_t start, int32_t count, bint learning, bint tiled
) noexcept nogil:
    """Returns the first row that learns a new feature or category, or `count`."""
    cdef int32_t first_new = count, i
    cdef Py_ssize_t k
    cdef const Column* column
    cdef const Column* waiting = NULL  # doubles, for a neighbour to be copied with
    cdef bint may_be_new = tiled and copy_tiles(source.narrow, start, count, rows.codes, rows.n_codes)
    for k in range(source.n_columns):
        column = source.columns + k
        prefetch_next(matrix, column, start, count)
        if column.feature == UNLEARNED:
            for i in range(first_new if learning else 0):
                if rows.weights[i] > 0 and source.has_value(column, start + i):
                    first_new = i
                    break
        elif column.feature >= 0 and column.codes == NULL:
            waiting = copy_numbers(waiting, column, start, count, rows)
        elif column.feature >= 0 and not (tiled and source.narrow[column.feature].n_sixteens):
            copy_column(column, start, count, rows.codes + column.feature, rows.n_codes)
            may_be_new = True
    copy_numbers(waiting, NULL, start, count, rows)
    return settle_unlearned(rows.codes, rows.n_codes, rows.weights, count, first_new) if may_be_new else first_new


cdef inline void expect_column(
    Lookahead* ahead, const Matrix* matrix, const Column* column, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    cdef const char* share = share_of_rows(matrix, column, start, count)
    if share != NULL:
        expect_bytes(ahead, share, count * column.itemsize)


cdef class Source:
    def __init__(self, Py_ssize_t n_rows, Py_ssize_t n_columns):
        self.n_rows = n_rows
        self.arrays = []
        self.columns = <Column*>calloc(n_columns + 1, sizeof(Column))
        if self.columns == NULL:
            raise MemoryError

    def __dealloc__(self):
        free(self.columns)
        free(self.narrow)

    cdef Column view(self, array) except *:
        self.arrays.append(memoryview(array))  # holds the memory in place
        return view_of(array, self.n_rows)

    cdef Py_ssize_t value_at(self, const Column* column, Py_ssize_t row) noexcept nogil:
        return position(number_at(column, row), column.first, column.n_values)

    cdef bint has_value(self, const Column* column, Py_ssize_t row) noexcept nogil:
        if column.codes != NULL:
            return column.codes[self.value_at(column, row)] != 0
        cdef double value = number_at(column, row)
        return value == value

    cdef int32_t gather(
        self, Rows* rows, Py_ssize_t start, int32_t count, bint learning, bint recording
    ) noexcept nogil:
        cdef Matrix matrix = find_matrix(self.columns, self.n_columns)
        cdef int32_t first_new = copy_roles(self, rows, start, count, learning, recording), done = 0, size, n_plain
        cdef int32_t block_rows = max(BLOCK_BYTES // (8 * rows.n_numbers + 4 * rows.n_codes + 1) & -32, 32)
        cdef Rows block
        count = min(count, first_new + 1)
        cdef bint has_tiles = HAS_TILES and count >= TILE_ROWS and narrow_columns(self, rows.n_codes), tiled
        while done < count:
            size, block = min(count - done, matrix.block_rows, block_rows), rows_from(rows, done)
            tiled = has_tiles and size >= TILE_ROWS
            size = size & -TILE_ROWS if tiled else size
            n_plain = copy_features(self, &matrix, &block, start + done, size, learning, tiled)
            if n_plain < size:
                return done + n_plain
            done += size
        return first_new

    cdef void expect(self, Lookahead* ahead, Py_ssize_t start, Py_ssize_t count) noexcept nogil:
        cdef Matrix matrix = find_matrix(self.columns, self.n_columns)
        cdef Py_ssize_t k
        ahead.n_spans = 0
        for k in range(self.n_columns):
            expect_column(ahead, &matrix, self.columns + k, start, count)
        expect_column(ahead, &matrix, &self.labels, start, count)
        expect_column(ahead, &matrix, &self.groups, start, count)

    cdef int admit_group(self, Py_ssize_t row) except -1:
        raise NotImplementedError

    cdef int admit(self, Py_ssize_t row) except -1:
        raise NotImplementedError
