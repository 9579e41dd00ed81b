# cython: boundscheck=False, wraparound=False, cdivision=True
"""The engine's one allocator."""

from libc.stdint cimport int64_t


cdef struct Account:
    int64_t bytes
    bint failed  # an allocation failed. The row is finished without it, and MemoryError is raised later


cdef void* allocate(Account* account, size_t size) noexcept nogil  # zeroed, or NULL
cdef void release(Account* account, void* block, size_t size) noexcept nogil

# Moves `block` to a larger one, or leaves it as it was and returns False.
cdef bint enlarge(Account* account, void* address_of_block, size_t size, size_t new_size) noexcept nogil

# Makes room for `needed` items in an array that no account is charged for.
cdef bint reserve(void* address_of_block, int64_t* capacity, int64_t needed, size_t item_size) noexcept nogil

cdef int require(bint allocated) except -1 nogil  # or raises MemoryError
