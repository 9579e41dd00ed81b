from feat_core._model cimport Model


cdef class Engine:
    cdef Model model
    cdef bint record_at_decision  # record="decide"


cdef int require(bint allocated) except -1 nogil
