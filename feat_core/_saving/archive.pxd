from libc.stdint cimport int64_t


cdef class Archive:
    """A sequence of doubles. One routine both writes and reads a model, so the two cannot disagree."""

    cdef bint reading
    cdef int version  # of the format. Writing always uses the newest
    cdef double* values
    cdef int64_t length
    cdef int64_t capacity
    cdef int64_t position

    # Writing appends `value` and returns it. Reading returns the next one, if it is within the limits.
    cdef double real(self, double value, double low, double high) except? -1
    cdef int64_t whole(self, int64_t value, int64_t low, int64_t high) except? -1
    cdef int check(self, bint condition) except -1
    cdef int expect(self, int64_t count) except -1  # that this many are left, before memory is taken for them
