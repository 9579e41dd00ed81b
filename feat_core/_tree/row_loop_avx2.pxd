from feat_core._tree.nodes cimport Kernel

cdef Kernel kernel() noexcept nogil
