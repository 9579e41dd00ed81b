"""What lies behind the public handle: rows of doubles, straight to the engine.

A row that brings something new, or is wrong, goes to `calls` instead, with the GIL. Those are the model's
Python row calls, which admit what is new and explain what is wrong.
"""

from libc.stdint cimport int8_t, int32_t, int64_t

from feat_core._bindings.batch_loop cimport Plan
from feat_core._bindings.engine cimport Engine
from feat_core._model cimport Chunk, Model


cdef class Opened:
    cdef Engine engine
    cdef Model* model
    cdef object calls
    cdef unsigned long thread     # the one that holds the model's lock, or 0 once closed
    cdef int recording
    cdef int64_t review_row
    cdef Chunk chunk
    cdef int32_t prediction

    cdef int64_t names_seen       # the model's dictionary_bytes when the tables below were made
    cdef int32_t[:, ::1] columns  # for each: its feature, and where its codes start and how many it has
    cdef int32_t[::1] codes
    cdef int32_t[::1] classes     # the class of each label, or −1
    cdef int32_t[::1] labels      # the label of each class
    cdef int32_t[::1] sensitive
    cdef double below             # if not NaN, only the side of it that a sensitive value is on matters
    cdef double[:, ::1] groups    # a cache: sensitive values, then their group

    cdef int predict(self, const double* row, bint issues, double* probabilities) except -2 nogil
    cdef int learn(self, const double* row, int label, double weight, bint decided, int decision) except -1 nogil
    cdef int prepare(self) except -1 nogil
    cdef int encode(self, const double* row, Plan plan) except -1 nogil
    cdef int32_t group_of(self, const double* row) except -3 nogil
    cdef double group_key(self, const double* row, Py_ssize_t i) noexcept nogil
    cdef int step(self, Plan plan, bint wants_probabilities, int8_t granted) except -1 nogil
    cdef list cells(self, const double* row)
