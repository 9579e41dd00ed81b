cdef Entry* entry_for(SparseGroups* sparse, int32_t feature, int32_t code, int32_t place) noexcept nogil:
    cdef int32_t* listed = index_cell(sparse, feature, code, place)
    cdef Entry* entry = sparse.entries + sparse.n_entries
    if listed[0] == 0:
        entry.feature, entry.code, entry.place, entry.next = feature, code, place, NO_ENTRY
        sparse.n_entries += 1
        listed[0] = sparse.n_entries
    return sparse.entries + listed[0] - 1


cdef int32_t place_of_group(SparseGroups* sparse, int32_t group) noexcept nogil:
    cdef Entry* entry = entry_for(sparse, -1, group, -1)
    if entry.next == NO_ENTRY:
        entry.next = sparse.n_places
        sparse.n_places += 1
    return entry.next


cdef double* cells_of_category(SparseGroups* sparse, int32_t feature, int32_t code, int32_t place) noexcept nogil:
    cdef int32_t n_before = sparse.n_entries
    cdef Entry* entry = entry_for(sparse, feature, code, place)
    cdef Entry* head
    if sparse.n_entries > n_before:
        head = entry_for(sparse, feature, code, -1)
        entry.next, head.next = head.next, n_before
    return &entry.cells[0]
