"""A re-entrant lock that costs next to nothing until two threads want it, and survives a fork.

The GIL guards its fields.
"""

cimport cython
from cpython.pythread cimport PyThread_type_lock


@cython.final
cdef class Lock:
    cdef PyThread_type_lock gate  # taken only once a thread has had to wait
    cdef unsigned long owner
    cdef Py_ssize_t depth
    cdef Py_ssize_t n_waiting
    cdef bint gate_is_owned
    cdef bint orphaned            # its owner did not come through a fork, so what it guards may be half changed
    cdef object __weakref__

    cdef int acquire(self) except -1
    cdef bint wait(self, long long microseconds) except -1
    cdef void release(self) noexcept
