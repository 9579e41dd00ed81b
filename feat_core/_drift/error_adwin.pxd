# cython: boundscheck=False, wraparound=False, cdivision=True
"""ADWIN on a node's errors. They are 0 or 1, so they wait as bits and enter the buckets 32 at a time."""

from libc.stdint cimport int32_t, int64_t, uint32_t

from feat_core._common.memory cimport Account
from feat_core._drift.adwin_window cimport CHECK_PERIOD, Window


cdef enum:
    STEADY, FELL, ROSE


cdef struct Detector:
    uint32_t bits          # the newest is the lowest
    int32_t n_waiting
    int32_t errors_waiting
    int32_t level_room
    Window window


cdef Detector* detector_new(Account* account, int32_t level_room) noexcept nogil
cdef void detector_free(Account* account, Detector* detector) noexcept nogil
cdef int64_t detector_bytes(const Detector* detector) noexcept nogil
cdef int detector_check(Account* account, Detector* detector, int32_t max_levels) noexcept nogil


cdef inline bint detector_add(Detector* detector, bint error) noexcept nogil:
    """Returns whether `detector_check` is due."""
    detector.bits = detector.bits << 1 | <uint32_t>error
    detector.errors_waiting += error
    detector.n_waiting += 1
    return detector.n_waiting == CHECK_PERIOD


cdef inline double detector_width(const Detector* detector) noexcept nogil:
    return detector.window.width + detector.n_waiting


cdef inline double detector_errors(const Detector* detector) noexcept nogil:
    return detector.window.total + detector.errors_waiting
