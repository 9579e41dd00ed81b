from feat_core._common.bins cimport FINE_BINS, Bins, bins_are_stale, bins_refresh
from feat_core._common.simd cimport prefetch
from feat_core._common.thread_pool cimport crew_run
from feat_core._leaves.logistic cimport Weights, weights_rebin
from feat_core._tree.nodes cimport NO_NODE, next_node

cdef enum:
    ROWS_AT_ONCE = 64


cdef struct Assignment:
    const Schema* schema
    const Rows* rows
    Py_ssize_t n_rows


cdef SlotLoop assign_rows = NULL


cdef void use_slot_loop(SlotLoop loop) noexcept nogil:
    global assign_rows
    assign_rows = loop


cdef void assign_slots(const Schema* schema, Rows* rows, int32_t n_rows, Crew* crew) noexcept nogil:
    cdef Assignment assignment = Assignment(schema, rows, n_rows)
    crew_run(crew, assign_share, &assignment)


cdef void assign_share(void* task, int32_t share, int32_t n_shares) noexcept nogil:
    cdef const Assignment* whole = <const Assignment*>task
    cdef Py_ssize_t first = share * whole.n_rows // n_shares, end = (share + 1) * whole.n_rows // n_shares
    cdef Py_ssize_t count
    cdef Rows rows
    while first < end:  # a feature at a time, over few enough rows to stay in the cache
        rows, count = whole.rows[0], min(end - first, <Py_ssize_t>ROWS_AT_ONCE)
        rows.numbers += first * rows.n_numbers
        rows.codes += first * rows.n_codes
        rows.slots += first * rows.n_slots
        assign_rows(whole.schema, rows, count)
        first += count


cdef void remember_numbers(Schema* schema, const Rows* rows, int32_t n_rows, bint all_learned) noexcept nogil:
    cdef Py_ssize_t n_numbers = rows.n_numbers, last = schema.window - 1, feature, i
    cdef int64_t n_seen
    cdef double* recent
    cdef const Bins* ahead
    cdef const double* numbers = rows.numbers
    cdef const double* weights = rows.weights
    cdef double x
    for feature in range(schema.n_numeric):
        recent, n_seen = schema.bins[feature].recent, schema.bins[feature].n_seen
        if n_rows >= 8 and feature + 1 < schema.n_numeric:  # the rings of many columns do not stay in the cache
            ahead = schema.bins + feature + 1
            for i in range(0, min(n_rows, last), 8):
                prefetch(ahead.recent + (ahead.n_seen + i & last))
        for i in range(n_rows):
            x = numbers[i * n_numbers + feature]
            if x == x and (all_learned or weights[i] > 0):
                recent[n_seen & last] = x
                n_seen += 1
        schema.bins[feature].n_seen = n_seen


cdef int64_t next_review(int64_t n_rows) noexcept nogil:
    cdef int64_t due = 2
    if n_rows >= LARGEST_WINDOW:
        return (n_rows // LARGEST_WINDOW + 1) * LARGEST_WINDOW
    while due <= n_rows:
        due *= 2
    return due


cdef void review_bins(Schema* schema, Tree* trees, int32_t n_trees) noexcept nogil:
    cdef double work[2 * LARGEST_WINDOW]
    cdef int32_t origins[FINE_BINS]
    cdef int32_t feature, i, current
    cdef Bins* bins
    for feature in range(schema.n_numeric):
        bins = schema.bins + feature
        if not bins_are_stale(bins, schema.window):
            continue
        bins_refresh(bins, schema.window, work, origins)
        for i in range(n_trees if bins.active else 0):
            current = trees[i].root
            while current != NO_NODE:
                if trees[i].nodes[current].leaf.parameters != NULL:
                    weights_rebin(<Weights*>trees[i].nodes[current].leaf.parameters, bins.first_slot, origins)
                current = next_node(trees + i, current, True)
