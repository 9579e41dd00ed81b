from feat_core._nodes cimport Kernel

cdef Kernel kernel() noexcept nogil
