from libc.math cimport NAN
from libc.stdint cimport UINT32_MAX, int32_t, int64_t, uint64_t

from feat_core._common.memory cimport require
from feat_core._common.rows cimport Rows, rows_from
from feat_core._common.schema cimport Schema
from feat_core._common.settings cimport BOOSTING, OVERSAMPLING
from feat_core._drift.adwin_window cimport CHECK_PERIOD
from feat_core._drift.error_adwin cimport n_waiting
from feat_core._methods.boosting cimport Boosting, boosting_reserve, keep_score
from feat_core._methods.method cimport Method
from feat_core._methods.oversampling cimport (
    GROUPS, LABELS, N_DETECTORS, Oversampling, cell_in_need, oversampling_reserve
)
from feat_core._methods.turn cimport CHOOSING_ROWS, MOST_CANDIDATES, Sides
from feat_core._methods.window cimport (
    MOST_PERIODS, N_CELLS, Counts, Kept, RowWindow, counts_of, n_kept, n_slots, slot_of
)
from feat_core._saving.tree_state cimport transfer_detector

cdef int64_t MOST = 2**53
cdef int64_t MOST_MADE = 2**24  # in a period. The window's real rows are far fewer
cdef double MISSING = 2e100


cdef int transfer_method(Archive archive, Model* model) except -1:
    cdef Method* method = <Method*>model.method
    if model.settings.method == BOOSTING:
        transfer_sides(archive, &method.sides)
        return transfer_boosting(archive, &method.boosting)
    if model.settings.method == OVERSAMPLING:
        transfer_sides(archive, &method.sides)
        require(oversampling_reserve(&method.oversampling, model.trees))
        return transfer_oversampling(archive, &method.oversampling, &model.schema)
    method.last_label = archive.whole(method.last_label, -1, model.schema.n_classes - 1)
    return 0


cdef int transfer_sides(Archive archive, Sides* sides) except -1:
    cdef int32_t n_counted = 0, group, positive
    sides.protected = archive.whole(sides.protected, -1, MOST_CANDIDATES - 1)
    if sides.protected >= 0:
        return 0
    for group in range(MOST_CANDIDATES):
        for positive in range(2):
            sides.counts[group][positive] = archive.whole(
                sides.counts[group][positive], 0, CHOOSING_ROWS - 1 - n_counted
            )
            n_counted += sides.counts[group][positive]
    sides.n_counted = n_counted
    return 0


cdef int transfer_boosting(Archive archive, Boosting* boosting) except -1:
    cdef int64_t size = boosting.options.window_size, i, _
    for i in range(2):
        boosting.class_weights[i] = archive.real(boosting.class_weights[i], 0, 1)
        boosting.n_rows[i] = archive.whole(boosting.n_rows[i], 0, MOST)
        boosting.n_granted[i] = archive.whole(boosting.n_granted[i], 0, boosting.n_rows[i])
    boosting.threshold = archive.real(boosting.threshold, 0, 1)
    cdef int64_t count = archive.whole(min(boosting.n_missed, size), 0, size)
    if not archive.reading:
        for i in range(boosting.n_missed - count, boosting.n_missed):
            archive.real(boosting.recent[i % size], 0, 1)
        return 0
    archive.expect(count)
    require(boosting_reserve(boosting, count))
    for _ in range(count):
        keep_score(boosting, archive.real(0, 0, 1))
    return 0


cdef int transfer_features(
    Archive archive, const Schema* schema, double* numbers, int32_t* codes, Py_ssize_t stride
) except -1:
    cdef Py_ssize_t i
    cdef double x
    for i in range(schema.n_numeric):
        x = numbers[i * stride]
        x = archive.real(x if x == x else MISSING, -1e100, MISSING)
        numbers[i * stride] = NAN if x > 1e100 else x
    for i in range(schema.n_categorical):
        codes[i * stride] = archive.whole(codes[i * stride], 0, schema.categories[i].count)
    return 0


cdef int transfer_periods(Archive archive, RowWindow* window) except -1:
    cdef Counts* counts
    cdef int64_t period
    cdef int32_t cell
    window.first_period = archive.whole(window.first_period, 0, MOST)
    window.last_period = archive.whole(window.last_period, window.first_period, window.first_period + MOST_PERIODS - 1)
    for period in range(window.first_period, window.last_period + 1):
        counts = counts_of(window, period)
        for cell in range(N_CELLS):
            counts.real[cell] = archive.whole(counts.real[cell], 0, CHECK_PERIOD)
            counts.made[cell] = archive.whole(counts.made[cell], 0, MOST_MADE)
            if archive.reading:
                window.totals.real[cell] += counts.real[cell]
                window.totals.made[cell] += counts.made[cell]
    return 0


cdef int transfer_window(Archive archive, RowWindow* window, const Schema* schema) except -1:
    cdef Py_ssize_t slot, i
    cdef int32_t cell
    cdef Kept* kept
    transfer_periods(archive, window)
    for i in range(schema.n_numeric):
        if archive.whole(window.spans[i].low <= window.spans[i].high, 0, 1):
            window.spans[i].low = archive.real(window.spans[i].low, -1e100, 1e100)
            window.spans[i].high = archive.real(window.spans[i].high, window.spans[i].low, 1e100)
    for cell in range(N_CELLS):
        if archive.reading:
            window.n_added[cell] = n_kept(window, cell)
        for i in range(n_kept(window, cell)):
            slot = slot_of(window, cell, i)
            kept = window.kept + slot
            kept.period = archive.whole(kept.period, window.first_period, window.last_period)
            kept.weight = archive.real(kept.weight, 5e-324, 1e30)
            kept.label = archive.whole(kept.label, 0, schema.n_classes - 1)
            kept.group = archive.whole(kept.group, 0, schema.n_groups - 1)
            transfer_features(archive, schema, window.numbers + slot, window.codes + slot, n_slots(window))
    return 0


cdef int transfer_oversampling(Archive archive, Oversampling* state, const Schema* schema) except -1:
    cdef uint64_t high = archive.whole(state.random >> 32, 0, UINT32_MAX)
    cdef Rows latest
    cdef int32_t i
    state.random = high << 32 | <uint64_t>archive.whole(state.random & UINT32_MAX, 0, UINT32_MAX)
    for i in range(N_DETECTORS):
        transfer_detector(archive, &state.account, state.detectors + i)
        archive.check(state.detectors[i] != NULL)
    archive.check(n_waiting(state.detectors[LABELS]) == n_waiting(state.detectors[GROUPS]))
    for i in range(2):
        state.has_met[i], latest = archive.whole(state.has_met[i], 0, 1), rows_from(&state.rows.rows, i)
        transfer_features(archive, schema, latest.numbers, latest.codes, 1)
    transfer_window(archive, &state.window, schema)
    return archive.check(cell_in_need(state) < 0)
