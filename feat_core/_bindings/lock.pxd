"""A re-entrant lock that costs next to nothing until two threads want it. The GIL guards its fields."""

from cpython.pythread cimport PyThread_type_lock


cdef class Lock:
    cdef PyThread_type_lock gate  # taken only once a thread has had to wait
    cdef unsigned long owner
    cdef Py_ssize_t depth
    cdef Py_ssize_t n_waiting
    cdef bint gate_is_owned

    cdef int acquire(self) except -1
    cdef void release(self) noexcept
