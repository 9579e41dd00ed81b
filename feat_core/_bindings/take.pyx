"""NumPy's `take` for what every batch needs, labels out and groups in, at several times its speed.

A code out of range takes the last value.
"""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_FORMAT, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.object cimport PyObject
from cpython.ref cimport Py_XDECREF, Py_XINCREF
from libc.stdint cimport int8_t, int32_t, int64_t
from libc.string cimport memset


cdef enum:
    FEW_OBJECTS = 16


def take(values, codes, out):
    """All three are contiguous. `codes` is of int32, and the others of one type: objects, or 1, 4 or 8 bytes."""
    cdef Py_buffer views[3]
    cdef int n_views = 0, flags = PyBUF_C_CONTIGUOUS | PyBUF_FORMAT
    try:
        for array in (values, codes, out):
            PyObject_GetBuffer(array, &views[n_views], flags | (PyBUF_WRITABLE if n_views == 2 else 0))
            n_views += 1
        take_between(&views[0], &views[1], &views[2])
    finally:
        while n_views > 0:
            n_views -= 1
            PyBuffer_Release(&views[n_views])


cdef void take_few_objects(
    PyObject** values, size_t last, const int32_t* at, Py_ssize_t count, PyObject** target
) noexcept:
    """References are added at the end, since each addition to one object would wait for the one before."""
    cdef Py_ssize_t uses[FEW_OBJECTS][4]
    cdef Py_ssize_t i
    cdef size_t code
    cdef PyObject* value
    memset(uses, 0, sizeof(uses))
    for i in range(count):
        code = min(<size_t>at[i], last)
        Py_XDECREF(target[i])
        target[i] = values[code]
        uses[code][i & 3] += 1
    for code in range(last + 1):
        value = values[code]
        for _ in range(uses[code][0] + uses[code][1] + uses[code][2] + uses[code][3]):
            Py_XINCREF(value)


cdef int take_between(const Py_buffer* values, const Py_buffer* codes, const Py_buffer* out) except -1:
    cdef Py_ssize_t count = out.len // out.itemsize, i
    cdef size_t last = values.len // values.itemsize - 1
    cdef const int32_t* at = <const int32_t*>codes.buf
    cdef void* source = values.buf
    cdef void* target = out.buf
    cdef PyObject* value
    cdef PyObject* old
    if values.len == 0 or codes.len != 4 * count or values.format[0] != out.format[0]:
        raise ValueError("The arrays do not fit each other.")
    if out.format[0] == b"O" and last < FEW_OBJECTS:
        take_few_objects(<PyObject**>source, last, at, count, <PyObject**>target)
    elif out.format[0] == b"O":
        for i in range(count):
            value, old = (<PyObject**>source)[min(<size_t>at[i], last)], (<PyObject**>target)[i]
            Py_XINCREF(value)
            (<PyObject**>target)[i] = value
            Py_XDECREF(old)
    elif out.itemsize == 1:
        for i in range(count):
            (<int8_t*>target)[i] = (<const int8_t*>source)[min(<size_t>at[i], last)]
    elif out.itemsize == 4:
        for i in range(count):
            (<int32_t*>target)[i] = (<const int32_t*>source)[min(<size_t>at[i], last)]
    elif out.itemsize == 8:
        for i in range(count):
            (<int64_t*>target)[i] = (<const int64_t*>source)[min(<size_t>at[i], last)]
    else:
        raise ValueError("Items of this size are not taken here.")
    return 0
