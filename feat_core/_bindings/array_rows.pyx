from cpython.buffer cimport PyBUF_FORMAT, PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int16_t, uint8_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy

from feat_core._common.simd cimport f64x2, lane, larger2, larger_size, pack2, prefetch, smaller2, splat2, unlikely

ctypedef fused element:
    double
    float
    int64_t
    int32_t
    int16_t
    int8_t
    uint8_t

cdef extern from *:
    const double ROUNDER "6755399441055744.0"  # 1.5 · 2⁵²: adding it rounds to a whole number
    const uint64_t ROUNDER_BITS "0x4338000000000000ULL"

cdef enum:
    SURVEY_ROWS = 256


cdef struct Range:
    double low
    double high
    bint whole      # stays False for an array that is not measured
    double largest  # in size


cdef inline element cell(const element* data, Py_ssize_t stride, Py_ssize_t i) noexcept nogil:
    return (<const element*>(<const char*>data + i * stride))[0]


cdef inline Py_ssize_t position(element value, int64_t first, int64_t n_values) noexcept nogil:
    """Where a value's code is kept. Anything out of range is missing, so no array can mislead the engine."""
    cdef uint64_t offset
    cdef double shifted
    if element is double or element is float:
        shifted = value + ROUNDER  # the whole number is then the low bits, and NaN is far out of range
        memcpy(&offset, &shifted, sizeof(double))
        offset -= ROUNDER_BITS + <uint64_t>(first - 1)
        return offset if offset <= <uint64_t>n_values else 0
    else:
        offset = <uint64_t>value - <uint64_t>(first - 1)
        return 0 if unlikely(offset > <uint64_t>n_values) else offset


cdef inline void prefetch_next(const char* data, Py_ssize_t stride, Py_ssize_t count) noexcept nogil:
    """Many columns at once are more than the processor follows by itself."""
    cdef Py_ssize_t i
    for i in range(count * stride, 2 * count * stride if 0 < stride <= 8 else count * stride, 64):
        prefetch(data + i)


cdef inline int32_t copy_codes(
    const element* data, Py_ssize_t stride, const Column* column, Py_ssize_t count, int32_t* out, Py_ssize_t step
) noexcept nogil:
    cdef int64_t first = column.first, n_values = column.n_values
    cdef const int32_t* codes = column.codes
    cdef int32_t code, seen = 0
    cdef Py_ssize_t i
    for i in range(count):
        code = codes[position(cell(data, stride, i), first, n_values)]
        out[i * step] = code
        seen |= code
    return seen


cdef inline int32_t copy_typed(
    const element* data, const Column* column, Py_ssize_t count, void* out, Py_ssize_t step
) noexcept nogil:
    cdef Py_ssize_t stride = column.stride, i
    prefetch_next(<const char*>data, stride, count)
    if column.codes == NULL:
        for i in range(count):
            (<double*>out)[i * step] = cell(data, stride, i)
        return 0
    if stride == sizeof(element):
        return copy_codes(data, sizeof(element), column, count, <int32_t*>out, step)
    return copy_codes(data, stride, column, count, <int32_t*>out, step)


cdef void copy_two_doubles(
    const Column* one, const Column* other, Py_ssize_t start, Py_ssize_t count, double* out, Py_ssize_t step
) noexcept nogil:
    """Neighbouring features of one stride, with one store a row."""
    cdef Py_ssize_t stride = one.stride, i
    cdef const double* a = <const double*>(one.data + start * stride)
    cdef const double* b = <const double*>(other.data + start * stride)
    prefetch_next(<const char*>a, stride, count)
    prefetch_next(<const char*>b, stride, count)
    if stride == sizeof(double):
        for i in range(count):
            (<f64x2*>(out + i * step))[0] = pack2(a[i], b[i])
    else:
        for i in range(count):
            (<f64x2*>(out + i * step))[0] = pack2(cell(a, stride, i), cell(b, stride, i))


cdef int32_t copy_column(
    const Column* column, Py_ssize_t start, Py_ssize_t count, void* out, Py_ssize_t step
) noexcept nogil:
    """Writes doubles, or codes. The result is negative if any code is."""
    cdef const char* data = column.data + start * column.stride
    if column.dtype == b"d":
        return copy_typed(<const double*>data, column, count, out, step)
    if column.dtype == b"f":
        return copy_typed(<const float*>data, column, count, out, step)
    if column.dtype == b"q":
        return copy_typed(<const int64_t*>data, column, count, out, step)
    if column.dtype == b"i":
        return copy_typed(<const int32_t*>data, column, count, out, step)
    if column.dtype == b"h":
        return copy_typed(<const int16_t*>data, column, count, out, step)
    if column.dtype == b"b":
        return copy_typed(<const int8_t*>data, column, count, out, step)
    return copy_typed(<const uint8_t*>data, column, count, out, step)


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


cdef inline f64x2 pair_at(const element* data, Py_ssize_t stride, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return pack2(cell(data, stride, i), cell(data, stride, j))


cdef inline double largest_size(const element* data, Py_ssize_t stride, Py_ssize_t count) noexcept nogil:
    cdef double largest = 0
    cdef f64x2 sizes[4]
    cdef Py_ssize_t n_done = count & -8, i, k
    for k in range(4):
        sizes[k] = splat2(0)
    if element is double and stride == sizeof(double):
        for i in range(0, n_done, 8):
            prefetch(data + i + 256)
            for k in range(4):
                sizes[k] = larger_size((<const f64x2*>(data + i))[k], sizes[k])
    else:
        for i in range(0, n_done, 8):
            for k in range(4):
                sizes[k] = larger_size(pair_at(data, stride, i + 2 * k, i + 2 * k + 1), sizes[k])
    for i in range(n_done, count):
        sizes[0] = larger_size(pair_at(data, stride, i, i), sizes[0])
    for k in range(4):
        largest = max(largest, lane(sizes[k], 0), lane(sizes[k], 1))
    return largest


cdef void widen_range(const Column* column, Py_ssize_t start, Py_ssize_t count, Range* found) noexcept nogil:
    cdef double values[SURVEY_ROWS + 1]
    cdef f64x2 low = splat2(found.low), high = splat2(found.high), fraction = splat2(0), x
    cdef Py_ssize_t i
    copy_column(column, start, count, values, 1)
    values[count] = values[0]
    for i in range(0, count, 2):
        x = (<const f64x2*>(values + i))[0]
        low, high = smaller2(x, low), larger2(x, high)
        fraction = larger_size(((x + ROUNDER) - ROUNDER) - x, fraction)
    found.low, found.high = min(lane(low, 0), lane(low, 1)), max(lane(high, 0), lane(high, 1))
    found.whole = lane(fraction, 0) + lane(fraction, 1) == 0
    found.largest = max(found.largest, found.high, -found.low)


cdef Column view_of(array, Py_ssize_t n_rows) except *:
    cdef Py_buffer buffer
    cdef Column column = Column(NULL, 0, 0, UNLEARNED, NULL, 0, 0)
    PyObject_GetBuffer(array, &buffer, PyBUF_STRIDES | PyBUF_FORMAT)
    if buffer.ndim == 1 and buffer.shape[0] == n_rows and buffer.format[1] == 0:
        column.data, column.stride, column.dtype = <const char*>buffer.buf, buffer.strides[0], buffer.format[0]
        if column.dtype == b"l":
            column.dtype = b"q" if buffer.itemsize == 8 else b"i"
    PyBuffer_Release(&buffer)
    if column.dtype not in b"dfqihbB":
        raise TypeError("The engine cannot read an array of this type or length.")
    return column


def survey(list arrays, list measured, Py_ssize_t n_rows):
    """For each array: the size of its largest float and, where `measured`, its range if all of it is whole.

    It goes a block of rows at a time, since the arrays are often the columns of one matrix.
    """
    cdef Py_ssize_t n_arrays = len(arrays), block, start, count, i
    cdef Source source = Source(n_rows, n_arrays)
    cdef Column* column
    cdef const char* data
    cdef double size
    cdef Range* ranges = <Range*>calloc(n_arrays + 1, sizeof(Range))
    if ranges == NULL:
        raise MemoryError
    try:
        for i in range(n_arrays):
            source.columns[i] = view_of(arrays[i], n_rows)
            ranges[i] = Range(INFINITY, -INFINITY, measured[i], 0)
        with nogil:
            for block in range((n_rows + SURVEY_ROWS - 1) // SURVEY_ROWS):
                start = block * SURVEY_ROWS
                count = min(n_rows - start, <Py_ssize_t>SURVEY_ROWS)
                for i in range(n_arrays):
                    column = source.columns + i
                    data = column.data + start * column.stride
                    size = 0
                    if ranges[i].whole:
                        widen_range(column, start, count, &ranges[i])
                    elif column.dtype == b"d":
                        size = largest_size(<const double*>data, column.stride, count)
                    elif column.dtype == b"f":
                        size = largest_size(<const float*>data, column.stride, count)
                    ranges[i].largest = max(ranges[i].largest, size)
        return [
            (ranges[i].largest, (ranges[i].low, ranges[i].high) if ranges[i].whole else None)
            for i in range(n_arrays)
        ]
    finally:
        free(ranges)


cdef int32_t settle_unlearned(
    int32_t* codes, Py_ssize_t step, const double* weights, int32_t count, int32_t first_new
) noexcept nogil:
    """Makes unlearned codes missing. Returns the first row that learns one, if it is before `first_new`."""
    cdef int32_t i
    for i in range(count):
        if codes[i * step] == UNLEARNED:
            codes[i * step] = 0
            if weights == NULL or weights[i] > 0:
                first_new = min(first_new, i)
    return first_new


cdef class Source:
    def __init__(self, Py_ssize_t n_rows, Py_ssize_t n_columns):
        self.n_rows = n_rows
        self.arrays = []
        self.columns = <Column*>calloc(n_columns + 1, sizeof(Column))
        if self.columns == NULL:
            raise MemoryError

    def __dealloc__(self):
        free(self.columns)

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
        cdef int32_t first_new = count, i
        cdef Py_ssize_t k
        cdef const Column* column
        cdef const Column* waiting = NULL  # doubles, for a neighbour to be copied with
        cdef int32_t* codes
        cdef bint new_label = learning and copy_column(&self.labels, start, count, rows.labels, 1) < 0
        for i in range(count):
            rows.weights[i] = learning and rows.labels[i] != 0
        for i in range(count if self.weights != NULL else 0):
            rows.weights[i] *= self.weights[start + i]
        if new_label:
            first_new = settle_unlearned(rows.labels, 1, rows.weights, count, first_new)
        if self.groups.codes == NULL:
            for i in range(count):
                rows.groups[i] = 0
        elif copy_column(&self.groups, start, count, rows.groups, 1) < 0:
            first_new = settle_unlearned(rows.groups, 1, NULL if recording else rows.weights, count, first_new)
        for i in range(count):
            rows.labels[i] = rows.labels[i] - 1 if learning else -1
            rows.groups[i] -= 1

        for k in range(self.n_columns):
            column = self.columns + k
            count = min(count, first_new + 1)
            if column.feature == UNLEARNED:
                for i in range(first_new if learning else 0):
                    if rows.weights[i] > 0 and self.has_value(column, start + i):
                        first_new = i
                        break
            elif column.feature >= 0 and column.codes == NULL:
                waiting = copy_numbers(waiting, column, start, count, rows)
            elif column.feature >= 0:
                codes = rows.codes + column.feature
                if copy_column(column, start, count, codes, rows.n_codes) < 0:
                    first_new = settle_unlearned(codes, rows.n_codes, rows.weights, count, first_new)
        copy_numbers(waiting, NULL, start, count, rows)
        return first_new

    cdef int admit_group(self, Py_ssize_t row) except -1:
        raise NotImplementedError

    cdef int admit(self, Py_ssize_t row) except -1:
        raise NotImplementedError
