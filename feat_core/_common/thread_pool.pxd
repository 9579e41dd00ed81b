"""Threads that share a batch's steps. A step is too short to start threads for, or to put them to sleep."""

from libc.stdint cimport int32_t, int64_t


cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_t:
        pass
    int pthread_create(pthread_t*, void*, void* (*)(void*) noexcept nogil, void*)
    int pthread_join(pthread_t, void**)

cdef enum:
    MAX_THREADS = 64

ctypedef void (*Work)(void* task, int32_t share, int32_t n_shares) noexcept nogil


cdef struct Crew:
    int64_t n_given     # tasks. The one with no work is the last
    int64_t n_done      # shares, by the helpers
    int64_t n_joined
    Work work
    void* task
    int32_t n_helpers
    pthread_t helpers[MAX_THREADS]


# The caller is one of the threads. NULL is a crew of one.
cdef Crew* crew_start(int32_t n_threads) noexcept nogil
cdef void crew_run(Crew* crew, Work work, void* task) noexcept nogil  # returns when every share is done
cdef void crew_stop(Crew* crew) noexcept nogil
