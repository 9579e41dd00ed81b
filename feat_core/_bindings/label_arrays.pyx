from cpython.list cimport PyList_GET_ITEM
from cpython.object cimport PyObject
from cpython.ref cimport Py_XDECREF, Py_XINCREF
from libc.string cimport memcpy

import numpy as np

cdef object OBJECT = np.dtype(object), empty = np.empty, ndarray = np.ndarray


# What PyArray_DATA reads, which NumPy's binary interface fixes. Taking a buffer costs half as much as a prediction.
cdef struct ArrayStart:
    PyObject head
    void* data


cdef void* data_of(array) except? NULL:
    if type(array) is not ndarray:
        raise TypeError("Only a NumPy array is laid out so.")
    return (<ArrayStart*><PyObject*>array).data


cdef object decoded(list values, const int32_t* codes, Py_ssize_t count):
    cdef Py_ssize_t i
    array = empty(count, OBJECT)
    cdef PyObject** objects = <PyObject**>data_of(array)
    for i in range(count):
        if codes[i] >= 0:
            Py_XDECREF(objects[i])
            objects[i] = PyList_GET_ITEM(values, codes[i])
            Py_XINCREF(objects[i])
    return array


cdef object labels_of(list classes, table, const int32_t* codes, Py_ssize_t count):
    cdef Py_ssize_t i, size
    cdef bint typed = table is not None
    for i in range(count):
        typed &= codes[i] >= 0
    if not typed:
        return decoded(classes, codes, count)
    array, size = empty(count, table.dtype), table.itemsize
    cdef char* cells = <char*>data_of(array)
    cdef const char* known = <char*>data_of(table)
    for i in range(count):
        memcpy(cells + i * size, known + codes[i] * size, size)
    return array


cpdef typed_labels(list classes):
    """The labels as an array, if they are numbers or booleans of one type that it holds exactly. Else None."""
    if set(map(type, classes)) in ({int}, {float}, {bool}):
        labels = np.array(classes)
        if labels.dtype != OBJECT and labels.tolist() == classes:
            return labels
