from feat_core._buckets cimport BUCKETS_PER_LEVEL, Level, drop_oldest, has_cut
from feat_core._memory cimport allocate, enlarge, release

cdef double DELTA = 0.002
cdef double LEAST_D = 7.7  # ln(2·ln W / DELTA) for every W above 10


cdef Detector* detector_new(Account* account, int32_t level_room) noexcept nogil:
    cdef Detector* detector = <Detector*>allocate(account, sizeof(Detector))
    if detector == NULL:
        return NULL
    detector.level_room = level_room
    detector.window.levels = <Level*>allocate(account, level_room * sizeof(Level))
    if detector.window.levels == NULL:
        release(account, detector, sizeof(Detector))
        return NULL
    return detector


cdef void detector_free(Account* account, Detector* detector) noexcept nogil:
    if detector != NULL:
        release(account, detector.window.levels, detector.level_room * sizeof(Level))
        release(account, detector, sizeof(Detector))


cdef int64_t detector_bytes(const Detector* detector) noexcept nogil:
    return 0 if detector == NULL else sizeof(Detector) + detector.level_room * sizeof(Level)


cdef bint add_level(Account* account, Detector* detector, int32_t max_levels) noexcept nogil:
    cdef Window* window = &detector.window
    cdef int32_t room = min(detector.level_room + 2, max_levels)
    if window.n_levels == detector.level_room:
        if room <= detector.level_room:
            return False
        if not enlarge(account, &window.levels, detector.level_room * sizeof(Level), room * sizeof(Level)):
            return False
        detector.level_room = room
    window.levels[window.n_levels].count = 0
    window.n_levels += 1
    return True


cdef void insert_waiting(Account* account, Detector* detector, int32_t max_levels) noexcept nogil:
    """Leaves the buckets as 32 single insertions would: a level that overflows merges its oldest pairs."""
    cdef Window* window = &detector.window
    cdef double queue[CHECK_PERIOD + BUCKETS_PER_LEVEL]
    cdef double arriving[CHECK_PERIOD]
    cdef int32_t n_arriving = CHECK_PERIOD, k = 0, i, length
    cdef Level* level
    for i in range(CHECK_PERIOD):
        arriving[i] = <int32_t>(detector.bits >> (CHECK_PERIOD - 1 - i) & 1)
    window.width += CHECK_PERIOD
    window.total += detector.errors_waiting
    detector.bits = detector.n_waiting = detector.errors_waiting = 0
    while n_arriving > 0:
        if k == window.n_levels and not add_level(account, detector, max_levels):
            for i in range(n_arriving):  # no room for a longer memory, so the oldest is forgotten
                window.width -= <int64_t>1 << k
                window.total -= arriving[i]
            return
        level = &window.levels[k]
        for i in range(BUCKETS_PER_LEVEL):
            queue[i] = level.totals[i]
        for i in range(n_arriving):
            queue[level.count + i] = arriving[i]
        length = level.count + n_arriving
        n_arriving = max(length - BUCKETS_PER_LEVEL + 1, 0) // 2
        for i in range(n_arriving):
            arriving[i] = queue[2 * i] + queue[2 * i + 1]
        level.count = length - 2 * n_arriving
        for i in range(level.count):
            level.totals[i] = queue[2 * n_arriving + i]
        k += 1


cdef int detector_check(Account* account, Detector* detector, int32_t max_levels) noexcept nogil:
    cdef Window* window = &detector.window
    insert_waiting(account, detector, max_levels)
    cdef int64_t width = window.width
    cdef double before = window.total / window.width
    cdef double rate = before
    while window.width > 10 and has_cut(window, rate * (1 - rate), DELTA, LEAST_D):
        drop_oldest(window)
        rate = window.total / window.width
    if window.width == width:
        return STEADY
    return ROSE if rate > before else FELL
