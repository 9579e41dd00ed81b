from libc.math cimport fabs
from libc.string cimport memcpy

from feat_core._common.simd cimport at_least, f64x4, keep, lane_sum, splat

# For logistic leaves, and for a mixture, whose histograms are emptied when the bins move.
cdef int32_t[2] DRIFT_SAMPLE = [128, 256]
cdef double[2] DRIFT_DISTANCE = [0.25, 0.3]  # total variation. Chance alone gives about 0.1


cdef inline double count_from(double edge, const double* values, Py_ssize_t count) noexcept nogil:
    cdef f64x4 found = splat(0)
    cdef double rest = 0
    cdef Py_ssize_t i
    for i in range(count // 4):
        found = found + keep(at_least((<const f64x4*>values)[i], splat(edge)), splat(1))
    for i in range(count & -4, count):
        rest += values[i] >= edge
    return lane_sum(found) + rest


cdef void measure_shares(const Bins* bins, int32_t window, int32_t count, double* shares) noexcept nogil:
    """Of the last `count` values."""
    cdef Py_ssize_t first = (bins.n_seen - count) & (window - 1), n_to_end = min(count, window - first), i
    cdef double n_above = count, n_higher = 0
    for i in range(DRIFT_BINS - 1):
        n_higher = count_from(bins.edges[4 * i + 3], bins.recent + first, n_to_end)
        n_higher += count_from(bins.edges[4 * i + 3], bins.recent, count - n_to_end)
        shares[i], n_above = (n_above - n_higher) / count, n_higher
    shares[DRIFT_BINS - 1] = n_higher / count


cdef bint bins_are_stale(const Bins* bins, int32_t window) noexcept nogil:
    cdef double shares[DRIFT_BINS]
    cdef double distance = 0
    cdef int32_t i
    if bins.n_seen == bins.n_binned:
        return False
    if not bins.active or (bins.n_binned < window and bins.n_seen >= min(2 * bins.n_binned, window)):
        return True
    measure_shares(bins, window, min(bins.n_seen, window, DRIFT_SAMPLE[bins.grid != NULL]), shares)
    for i in range(DRIFT_BINS):
        distance += fabs(shares[i] - bins.shares[i]) / 2
    return distance > DRIFT_DISTANCE[bins.grid != NULL]


cdef double* merge_sort(double* values, double* spare, int32_t count) noexcept nogil:
    """Returns whichever array holds the result. Several times as fast as qsort, which calls back."""
    cdef int32_t run = 1, start, left, right, middle, end, i
    cdef bint take_right
    while run < count:
        start = 0
        while start < count:
            middle, end = min(start + run, count), min(start + 2 * run, count)
            left, right, i = start, middle, start
            while left < middle and right < end:
                take_right = values[right] < values[left]
                spare[i] = min(values[left], values[right])
                left, right, i = left + 1 - take_right, right + take_right, i + 1
            memcpy(spare + i, values + (left if left < middle else right), (end - i) * sizeof(double))
            start = end
        values, spare = spare, values
        run *= 2
    return values


cdef int32_t bins_refresh(Bins* bins, int32_t window, double* work, int32_t* origins) noexcept nogil:
    cdef int32_t count = min(bins.n_seen, window), distinct = 1, i, first, last
    cdef bint varies = False
    for i in range(count):
        varies |= bins.recent[i] != bins.recent[0]
    for i in range(FINE_BINS):
        origins[i] = i
    bins.n_binned = bins.n_seen
    if not varies:
        return 0
    memcpy(work, bins.recent, count * sizeof(double))
    cdef double* values = merge_sort(work, work + window, count)
    work[0] = values[0]
    for i in range(1, count):
        work[distinct] = values[i]
        distinct += work[distinct] != work[distinct - 1]
    for i in range(FINE_BINS):
        first, last = i * distinct // FINE_BINS, (i + 1) * distinct // FINE_BINS - 1
        origins[i] = find_bin(bins, work[(first + max(first, last)) // 2])
    for i in range(1, FINE_BINS):
        bins.edges[i - 1] = work[i * distinct // FINE_BINS]
    bins.active = True
    measure_shares(bins, window, count, bins.shares)
    return distinct
