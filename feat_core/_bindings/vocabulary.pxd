"""The encoder's dictionaries: the names and values behind the engine's numbers."""

from libc.stdint cimport int32_t, int64_t

from feat_core._bindings.engine cimport Engine


cdef class Terms:
    cdef readonly list values
    cdef readonly dict codes  # from 1
    cdef readonly bint full   # takes no new value
    cdef int64_t bytes
    cdef dict keys            # from what all the spellings of a value share to its code
    cdef Py_ssize_t n_keyed   # the values in `keys`, which is filled when a value is not in `codes`
    cdef dict spellings       # other spellings met lately, with their codes; 0 for missing
    cdef bint told            # of two spellings

    cdef int32_t append(self, value) except -1


cdef class Feature(Terms):
    cdef readonly object name
    cdef readonly bint categorical
    cdef readonly int32_t index  # among the features of its kind
    cdef list free_codes         # whose values are None, the lowest last
    cdef bint told_of_split


cdef class Vocabulary:
    cdef readonly Engine engine
    cdef readonly dict features
    cdef readonly Terms classes
    cdef readonly Terms groups
    cdef readonly bint full       # takes no new feature
    # For the caller to take: (name, whether it was a category that did not fit), or (name, two spellings of a
    # value), where the labels have no name, or (name, None) for a split into thousands of branches.
    cdef readonly list notices
    cdef list joined              # notices of spellings, which wait until the model next learns
    cdef readonly object rules    # what values mean: see `Rules` in the stub
    cdef list name_keys
    cdef object is_sensitive

    cdef Feature add_feature(self, name, bint categorical)
    cpdef int32_t find(self, Terms terms, value) except -2
    cdef object key_of(self, Terms terms, value)
    cdef int32_t find_key(self, Terms terms, value, key) except -2
    cdef int announce(self) except -1
    cdef int32_t add_category(self, Feature feature, value) except -1
    cdef int32_t add_new_category(self, Feature feature, value, key) except -1
    cdef int refuse(self, Feature feature) except -1
    cdef int sweep(self) except -1
    cdef int note_wide_split(self, int32_t index) except -1
    cpdef int32_t add_class(self, label, bint positive) except -1
    cpdef int32_t add_group(self, group) except -1
