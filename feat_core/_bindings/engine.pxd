from feat_core._model cimport Model


cdef class Engine:
    cdef Model model
