# cython: boundscheck=False, wraparound=False, cdivision=True
"""A tree's latest drift events."""

from libc.stdint cimport int16_t, int32_t, int64_t


cdef enum:
    KEPT_EVENTS = 256

cdef enum:  # kinds of event
    ALARM, STARTED, PROMOTED, PRUNED


cdef struct Event:
    int64_t row       # among the rows that the tree was given, from 0
    int32_t feature   # the id of the feature that the node tests, or −1 at a leaf
    int16_t depth
    int16_t kind


cdef struct Events:
    int64_t n_passed  # rows that bagging gave no weight, which the tree does not count as learned
    int64_t count
    Event ring[KEPT_EVENTS]  # event i is at i modulo its size
