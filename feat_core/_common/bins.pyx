from libc.math cimport fabs
from libc.string cimport memcpy

cdef int32_t DRIFT_SAMPLE = 128
cdef double DRIFT_DISTANCE = 0.25  # total variation. Chance alone gives about 0.1


cdef void measure_shares(const Bins* bins, int32_t window, int32_t count, double* shares) noexcept nogil:
    cdef int32_t i
    for i in range(DRIFT_BINS):
        shares[i] = 0
    for i in range(count):
        shares[find_bin(bins, bins.recent[(bins.n_seen - 1 - i) & (window - 1)]) // 4] += 1
    for i in range(DRIFT_BINS):
        shares[i] /= count


cdef bint bins_are_stale(const Bins* bins, int32_t window) noexcept nogil:
    cdef double shares[DRIFT_BINS]
    cdef double distance = 0
    cdef int32_t i
    if bins.n_seen == bins.n_binned:
        return False
    if not bins.active or (bins.n_binned < window and bins.n_seen >= min(2 * bins.n_binned, window)):
        return True
    measure_shares(bins, window, min(bins.n_seen, window, DRIFT_SAMPLE), shares)
    for i in range(DRIFT_BINS):
        distance += fabs(shares[i] - bins.shares[i]) / 2
    return distance > DRIFT_DISTANCE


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


cdef void bins_refresh(Bins* bins, int32_t window, double* work, int32_t* origins) noexcept nogil:
    cdef int32_t count = min(bins.n_seen, window), distinct = 1, i, first, last
    cdef bint varies = False
    for i in range(count):
        varies |= bins.recent[i] != bins.recent[0]
    for i in range(FINE_BINS):
        origins[i] = i
    bins.n_binned = bins.n_seen
    if not varies:
        return
    memcpy(work, bins.recent, count * sizeof(double))
    cdef double* values = merge_sort(work, work + window, count)
    for i in range(1, count):
        values[distinct] = values[i]
        distinct += values[i] != values[distinct - 1]
    for i in range(FINE_BINS):
        first, last = i * distinct // FINE_BINS, (i + 1) * distinct // FINE_BINS - 1
        origins[i] = find_bin(bins, values[(first + max(first, last)) // 2])
    for i in range(1, FINE_BINS):
        bins.edges[i - 1] = values[i * distinct // FINE_BINS]
    bins.active = True
    measure_shares(bins, window, count, bins.shares)
