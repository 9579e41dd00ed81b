from libc.math cimport INFINITY, fabs
from libc.string cimport memcpy, memset

# For logistic leaves, and for a mixture, whose histograms are emptied when the bins move.
cdef int32_t[2] DRIFT_SAMPLE = [128, 256]
cdef double[2] DRIFT_DISTANCE = [0.25, 0.3]  # total variation. Chance alone gives about 0.1


cdef void measure_shares(const Bins* bins, int32_t window, int32_t count, double* shares) noexcept nogil:
    """Of the last `count` values."""
    cdef const double* edges = <const double*>&bins.edges[0]
    cdef int32_t counts[DRIFT_BINS]
    cdef Py_ssize_t found, i
    cdef double x
    memset(counts, 0, sizeof(counts))
    for i in range(bins.n_seen - count, bins.n_seen):
        x = bins.recent[i & (window - 1)]
        found = 4 * (x >= edges[15])
        found += 2 * (x >= edges[4 * found + 7])
        counts[found + (x >= edges[4 * found + 3])] += 1
    for i in range(DRIFT_BINS):
        shares[i] = counts[i] / <double>count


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


cdef inline void merge_runs(const double* values, double* merged, Py_ssize_t run) noexcept nogil:
    """Two runs of one length, from both ends at once: neither end can run out, and neither waits for the other."""
    cdef Py_ssize_t low = 0, other_low = run, high = run - 1, other_high = 2 * run - 1, i, takes_other
    for i in range(run):
        merged[i] = min(values[low], values[other_low])
        takes_other = values[other_low] < values[low]
        low, other_low = low + 1 - takes_other, other_low + takes_other
        merged[2 * run - 1 - i] = max(values[other_high], values[high])
        takes_other = values[other_high] >= values[high]
        high, other_high = high - 1 + takes_other, other_high - takes_other


cdef double* merge_sort(double* values, double* spare, Py_ssize_t count) noexcept nogil:
    """Returns whichever array holds the result. Each has room up to the next power of two."""
    cdef Py_ssize_t run = 1, size = 1, pair
    while size < count:
        size *= 2
    for pair in range(count, size):
        values[pair] = INFINITY
    while run < size:
        for pair in range(size // (2 * run)):
            merge_runs(values + 2 * run * pair, spare + 2 * run * pair, run)
        values, spare, run = spare, values, 2 * run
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
