from libc.string cimport memset

from feat_core._common.grid cimport GRID_BINS, MISSING_BIN
from feat_core._common.simd cimport f64x2, lane, larger2, pack2, splat2
from feat_core._leaves.mixture cimport MOST_CELLS, Cut, Histogram, count_waiting

cdef double DAMPING = 2      # added to each branch's variance, so that a few rows prove little
cdef double LEAST_WEIGHT = 2  # a branch needs more than this
cdef double CLEARLY = 1 + 1e-9


cdef struct Tally:  # of one histogram, over all classes
    const float* counts
    Py_ssize_t class_stride
    Py_ssize_t n_classes
    Py_ssize_t first_test
    Py_ssize_t n_tests
    Py_ssize_t missing  # the cell for a missing value
    Py_ssize_t n_cells
    bint ordered
    double total
    double sizes[MOST_CELLS]


cdef inline double first_branches(
    const Tally* tally, const double* cells, bint with_missing, double* first
) noexcept nogil:
    """The weight that each test sends down its first branch. Returns the weight of all the cells."""
    cdef double start = cells[tally.missing] if with_missing else 0, total = 0
    cdef Py_ssize_t i
    for i in range(tally.n_cells):
        total += cells[i]
        first[i] = start + (total if tally.ordered else cells[i])
    return total


cdef void rate_tests(const Tally* tally, bint with_missing, int32_t histogram, Cut* best) noexcept nogil:
    cdef double cells[MOST_CELLS]
    cdef double sizes[MOST_CELLS]
    cdef double first[MOST_CELLS]
    cdef double gains[MOST_CELLS]
    cdef double total = tally.total, share, variance, excess, left, right
    cdef Py_ssize_t label, i
    first_branches(tally, tally.sizes, with_missing, sizes)
    memset(gains, 0, tally.n_tests * sizeof(double))
    for label in range(tally.n_classes == 2, tally.n_classes):  # of two classes, each says the same
        for i in range(tally.n_cells):
            cells[i] = tally.counts[label * tally.class_stride + i]
        share = first_branches(tally, cells, with_missing, first) / total
        variance = share * (1 - share)
        for i in range(tally.n_tests if share > 0 else 0):
            excess = first[i] - sizes[i] * share
            left, right = sizes[i] * variance + DAMPING, (total - sizes[i]) * variance + DAMPING
            gains[i] += excess * excess * (left + right) / (left * right)
    for i in range(tally.first_test, tally.n_tests):
        if gains[i] <= best.gain * CLEARLY + 1e-9:
            continue
        if tally.sizes[i] > 0 and min(sizes[i], total - sizes[i]) > LEAST_WEIGHT:
            best[0] = Cut(gains[i], histogram, i, not with_missing)
            if tally.sizes[tally.missing] == 0:  # nothing is known of it, so it goes with the most
                best.missing_branch = 2 * sizes[i] < total


cdef bint may_beat(const float* counts, const float* others, double gain) noexcept nogil:
    """Whether a threshold might gain more, for two classes and no missing value. Few do, and this needs no division."""
    cdef f64x2 wholes[GRID_BINS]
    cdef f64x2 parts[GRID_BINS]
    cdef f64x2 whole = splat2(0), part = splat2(0), most = splat2(0), ones, excess, left, right
    cdef Py_ssize_t half = GRID_BINS // 2, i
    for i in range(half):  # half of the bins in each lane
        ones = pack2(others[i], others[half + i])
        wholes[i] = whole = whole + (ones + pack2(counts[i], counts[half + i]))
        parts[i] = part = part + ones
    cdef double total = lane(whole, 0) + lane(whole, 1)
    if not total > 2 * LEAST_WEIGHT:
        return False
    cdef double share = (lane(part, 0) + lane(part, 1)) / total, variance = share * (1 - share)
    cdef double both = total * variance + 2 * DAMPING
    cdef f64x2 first_excess = pack2(0, lane(part, 0) - lane(whole, 0) * share)
    cdef f64x2 first_left = pack2(DAMPING, lane(whole, 0) * variance + DAMPING)
    for i in range(half):
        excess = parts[i] - wholes[i] * share + first_excess
        left = wholes[i] * variance + first_left
        right = splat2(both) - left
        most = larger2(excess * excess - left * right * (0.999 * gain / both), most)
    return max(lane(most, 0), lane(most, 1)) > 0


cdef bint category_may_beat(const float* counts, const float* others, Py_ssize_t n_cells, double gain) noexcept nogil:
    """`may_beat` for one category against the rest."""
    cdef double total = 0, part = 0, most = 0, size, excess, left
    cdef Py_ssize_t i
    for i in range(n_cells):
        total, part = total + (<double>counts[i] + others[i]), part + others[i]
    if not total > 2 * LEAST_WEIGHT:
        return False
    cdef double share = part / total, variance = share * (1 - share), both = total * variance + 2 * DAMPING
    for i in range(n_cells):
        size = <double>counts[i] + others[i]
        excess, left = others[i] - size * share, size * variance + DAMPING
        most = max(excess * excess - left * (both - left) * (0.999 * gain / both), most)
    return most > 0


cdef bint is_ruled_out(const LeafExpert* expert, int32_t index, double gain) noexcept nogil:
    cdef const float* counts = expert.counts + expert.histograms[index].first
    cdef const float* others = counts + expert.n_cells
    cdef Py_ssize_t missing = MISSING_BIN if index < expert.n_binned else 0
    if expert.n_classes > 2 or counts[missing] + others[missing] > 0:
        return False
    if index < expert.n_binned:
        return not may_beat(counts, others, gain)
    return not category_may_beat(counts, others, expert.histograms[index].n_cells, gain)


cdef void find_cut(LeafExpert* expert, const Schema* schema, double needed) noexcept nogil:
    cdef Tally tally
    cdef const Histogram* histogram
    cdef Py_ssize_t label, cell
    cdef int32_t i
    count_waiting(expert)
    expert.cut = Cut(0, 0, 0, 0)
    tally.class_stride, tally.n_classes = expert.n_cells, expert.n_classes
    for i in range(expert.n_histograms):
        if is_ruled_out(expert, i, max(expert.cut.gain, needed)):
            continue
        histogram = expert.histograms + i
        tally.counts, tally.ordered, tally.total = expert.counts + histogram.first, i < expert.n_binned, 0
        if tally.ordered:
            tally.n_cells, tally.n_tests, tally.missing = histogram.n_cells, GRID_BINS, MISSING_BIN
            if schema.bins[histogram.feature].grid.n_distinct == 0:
                continue
            tally.first_test = (GRID_BINS - 1) // schema.bins[histogram.feature].grid.n_distinct  # with a finite cut
        else:
            tally.n_cells, tally.missing, tally.first_test = histogram.n_cells, 0, 1
            tally.n_tests = min(histogram.n_cells - 1, schema.categories[histogram.feature].count + 1)
        memset(tally.sizes, 0, tally.n_cells * sizeof(double))
        for label in range(tally.n_classes):
            for cell in range(tally.n_cells):
                tally.sizes[cell] += tally.counts[label * tally.class_stride + cell]
        for cell in range(tally.n_cells):
            tally.total += tally.sizes[cell]
        if tally.total > 2 * LEAST_WEIGHT:
            rate_tests(&tally, False, i, &expert.cut)
            if tally.sizes[tally.missing] > 0:
                rate_tests(&tally, True, i, &expert.cut)


cdef double first_branch_share(const LeafExpert* expert, int32_t label) noexcept nogil:
    cdef const Histogram* histogram = expert.histograms + expert.cut.histogram
    cdef const float* counts = expert.counts + <Py_ssize_t>label * expert.n_cells + histogram.first
    cdef bint ordered = expert.cut.histogram < expert.n_binned
    cdef double first = 0, total = 0
    cdef Py_ssize_t cell
    for cell in range(histogram.n_cells if label < expert.n_classes else 0):
        total += counts[cell]
        if cell == (MISSING_BIN if ordered else 0):
            first += counts[cell] * (expert.cut.missing_branch == 0)
        elif cell == expert.cut.cell or (ordered and cell < expert.cut.cell):
            first += counts[cell]
    return first / total if total > 0 else 0.5
