# cython: boundscheck=False, wraparound=False, cdivision=True
"""The weights of online bagging."""

from libc.stdint cimport int32_t, uint64_t

from feat_core._settings cimport next_uniform
from feat_core._vectors cimport exponential, lane, splat, unlikely_true


cdef enum:
    N_TABLED = 8


cdef struct Poisson:
    double at_most[N_TABLED]  # the chance of a draw of at most 0, 1, ...
    double last_chance        # of exactly N_TABLED − 1
    double mean


cdef inline void poisson_init(Poisson* poisson, double mean) noexcept nogil:
    cdef double chance = lane(exponential(splat(-mean)), 0)
    cdef int32_t count
    poisson.at_most[0] = chance
    for count in range(1, N_TABLED):
        chance *= mean / count
        poisson.at_most[count] = poisson.at_most[count - 1] + chance
    poisson.last_chance, poisson.mean = chance, mean


cdef inline int32_t draw_poisson(const Poisson* poisson, uint64_t* random) noexcept nogil:
    """A search of the table, with no branch that the processor could guess wrong."""
    cdef double left = next_uniform(random), chance = poisson.last_chance
    cdef int32_t count = 4 * (left >= poisson.at_most[3])
    count += 2 * (left >= poisson.at_most[count + 1])
    count += left >= poisson.at_most[count]
    left -= poisson.at_most[N_TABLED - 1]
    while unlikely_true(left >= 0) and count < 1000:
        count += 1
        chance *= poisson.mean / count
        left -= chance
    return count
