from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset
from posix.stdlib cimport posix_memalign

cdef int64_t allocations_left = -1


def fail_after(int64_t allocations):
    """Make every allocation after this many fail, so that tests reach those paths. −1 turns it off."""
    global allocations_left
    allocations_left = allocations


cdef void* allocate(Account* account, size_t size) noexcept nogil:
    global allocations_left
    cdef void* block = NULL
    if allocations_left != 0:
        if allocations_left > 0:
            allocations_left -= 1
        if size < 512:
            block = calloc(1, size + (size == 0))
        elif posix_memalign(&block, 64, size) == 0:  # so that no vector straddles two cache lines
            memset(block, 0, size)
    if block == NULL:
        account.failed = True
    else:
        account.bytes += size
    return block


cdef void release(Account* account, void* block, size_t size) noexcept nogil:
    if block != NULL:
        account.bytes -= size
        free(block)


cdef bint enlarge(Account* account, void* address_of_block, size_t size, size_t new_size) noexcept nogil:
    cdef void* old
    cdef void* block = allocate(account, new_size)
    if block == NULL:
        return False
    memcpy(&old, address_of_block, sizeof(void*))
    if old != NULL:
        memcpy(block, old, size)
        release(account, old, size)
    memcpy(address_of_block, &block, sizeof(void*))
    return True


cdef bint reserve(void* address_of_block, int64_t* capacity, int64_t needed, size_t item_size) noexcept nogil:
    cdef Account uncharged = Account(0, False)
    if needed <= capacity[0]:
        return True
    needed = max(needed, capacity[0] + capacity[0] // 2)
    if not enlarge(&uncharged, address_of_block, capacity[0] * item_size, needed * item_size):
        return False
    capacity[0] = needed
    return True


cdef int require(bint allocated) except -1 nogil:
    if not allocated:
        with gil:
            raise MemoryError("The model ran out of memory. It is still valid, and has learned n_rows rows.")
    return 0
