# cython: boundscheck=False, wraparound=False, cdivision=True
"""ADWIN on a node's errors. They are 0 or 1, so they wait as bits and enter the buckets 32 at a time."""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from feat_core._common.memory cimport Account
from feat_core._common.simd cimport leading_zeros
from feat_core._drift.adwin_window cimport Window
from feat_core._drift.calm cimport Calm, errors_by_byte


cdef enum:
    STEADY, FELL, ROSE


cdef struct Detector:
    uint64_t waiting       # a 1, and then a bit for each input since the last check
    Detector* above        # this and the next two are set for a round, by `link_path`
    uint32_t alert         # the bits of `waiting` that call for attention
    int32_t node
    int32_t level_room
    Window window
    Calm calm


cdef Detector* detector_new(Account* account, int32_t level_room) noexcept nogil
cdef void detector_free(Account* account, Detector* detector) noexcept nogil
cdef int64_t detector_bytes(const Detector* detector) noexcept nogil
cdef int detector_check(Account* account, Detector* detector, int32_t max_levels) noexcept nogil


cdef inline bint detector_add(Detector* detector, bint error) noexcept nogil:
    """Returns whether `detector_check` is due."""
    cdef uint64_t before = detector.waiting
    detector.waiting = 2 * before + <uint64_t>error
    return <int32_t>before < 0  # which need not wait for the error to be known


cdef inline int32_t n_waiting(const Detector* detector) noexcept nogil:
    return 63 - leading_zeros(detector.waiting)


cdef inline double detector_width(const Detector* detector) noexcept nogil:
    return detector.window.width + n_waiting(detector)


cdef inline double detector_errors(const Detector* detector) noexcept nogil:
    cdef uint32_t bits = <uint32_t>(detector.waiting ^ <uint64_t>1 << n_waiting(detector))
    return detector.window.total + <int32_t>(errors_by_byte(bits) * 0x01010101U >> 24)
