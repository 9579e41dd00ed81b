from feat_core._model cimport Model


cdef class Engine:
    cdef Model model


cdef int require(bint allocated) except -1 nogil
