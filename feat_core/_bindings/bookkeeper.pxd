from feat_core._bindings.engine cimport Engine
from feat_core._fairness.books cimport Books


cdef class Bookkeeper:
    cdef Books* books
    cdef Engine engine
    cdef readonly double last_threshold
