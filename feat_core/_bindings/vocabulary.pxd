"""The encoder's dictionaries: the names and values behind the engine's numbers."""

from libc.stdint cimport int32_t, int64_t

from feat_core._bindings.engine cimport Engine


cdef class Terms:
    cdef readonly list values
    cdef readonly dict codes  # from 1
    cdef readonly bint full   # takes no new value
    cdef int64_t bytes

    cdef int32_t append(self, value) except -1


cdef class Feature(Terms):
    cdef readonly object name
    cdef readonly bint categorical
    cdef readonly int32_t index  # among the features of its kind


cdef class Vocabulary:
    cdef readonly Engine engine
    cdef readonly dict features
    cdef readonly Terms classes
    cdef readonly Terms groups
    cdef readonly bint full       # takes no new feature
    cdef readonly list notices    # (name, whether it was a category that did not fit), for the caller to take
    cdef list name_keys
    cdef object is_sensitive

    cdef Feature add_feature(self, name, bint categorical)
    cdef int32_t add_category(self, Feature feature, value) except -1
    cpdef int32_t add_class(self, label, bint positive) except -1
    cpdef int32_t add_group(self, group) except -1
