"""The engine's codes as NumPy arrays of labels or groups. A negative code is None."""

from libc.stdint cimport int32_t


cdef void* data_of(array) except? NULL  # the cells of a contiguous array that the caller keeps alive
cdef object decoded(list values, const int32_t* codes, Py_ssize_t count)  # always of objects
cdef object labels_of(list classes, table, const int32_t* codes, Py_ssize_t count)  # `table` is the next one's
cpdef typed_labels(list classes)
