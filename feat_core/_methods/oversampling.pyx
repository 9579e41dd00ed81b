from libc.string cimport memcpy

from feat_core._common.random cimport next_random
from feat_core._common.rows cimport Job, Row, Rows, learning_job, read_row, rows_from
from feat_core._common.schema cimport n_feature_ids
from feat_core._drift.adwin_window cimport CHECK_PERIOD, MAX_LEVELS
from feat_core._drift.error_adwin cimport (
    ROSE, STEADY, detector_add, detector_check, detector_free, detector_new, detector_width, n_waiting
)
from feat_core._fairness.fei cimport held_free, reserve_held
from feat_core._methods.turn cimport NO_SIDE, count_towards_sides, job_for, side_of
from feat_core._methods.window cimport (
    N_CELLS, Counts, keep_periods, make_row, next_period, window_add, window_fit, window_free
)
from feat_core._tree.forest cimport run_forest, start_again
from feat_core._tree.rebinning cimport assign_slots

cdef enum:  # the rows after those of the two sides
    SWAPPED = 2
    MADE = 3
    N_ROWS = 4


cdef inline int32_t n_voters(const Tree* trees) noexcept nogil:
    return trees.settings.n_trees - 1


cdef bint oversampling_start(Oversampling* state, Tree* trees, const Held* marks) noexcept nogil:
    cdef Tree* helper = trees + n_voters(trees)
    cdef int32_t i
    state.marks, state.window.cell_size = marks, state.options.cell_size
    state.random = next_random(&helper.random)
    helper.settings = &state.options.helper
    start_again(helper)
    for i in range(N_DETECTORS):
        state.detectors[i] = detector_new(&state.account, 6)
    return not (state.account.failed or helper.account.failed)


cdef bint oversampling_reserve(Oversampling* state, const Tree* trees) noexcept nogil:
    if not (window_fit(&state.window, trees.schema) and reserve_held(&state.rows, trees.schema, N_ROWS)):
        return False
    state.rows.n_rows = 2  # so that the sides' rows outlast a new layout
    return True


cdef void oversampling_free(Oversampling* state) noexcept nogil:
    cdef int32_t i
    for i in range(N_DETECTORS):
        detector_free(&state.account, state.detectors[i])
    window_free(&state.window)
    held_free(&state.rows)


cdef void copy_sensitive(const Oversampling* state, const Tree* trees, const Rows* source, Rows target) noexcept nogil:
    cdef Py_ssize_t feature
    for feature in range(min(state.marks.hidden_capacity, <int64_t>n_feature_ids(trees.schema))):
        if not state.marks.hidden[feature]:
            continue
        if feature % 2 and feature // 2 < trees.schema.n_categorical:
            target.codes[feature // 2] = source.codes[feature // 2]
        elif feature % 2 == 0 and feature // 2 < trees.schema.n_numeric:
            target.numbers[feature // 2] = source.numbers[feature // 2]


cdef int32_t ask_helper(Tree* helper, const Rows* rows) noexcept nogil:
    cdef Row row
    read_row(rows, 0, -1, &row)
    return helper.kernel.predict(helper, helper.root, &row, NULL)


cdef bint passes_test(Oversampling* state, Tree* trees, const Rows* row, int32_t side) noexcept nogil:
    """Whether the helper predicts the same once the row has the sensitive values of the other side's latest."""
    cdef Tree* helper = trees + n_voters(trees)
    if side == NO_SIDE or helper.n_rows < state.options.test_from or not state.has_met[1 - side]:
        return True
    cdef Rows swapped = rows_from(&state.rows.rows, SWAPPED), other = rows_from(&state.rows.rows, 1 - side)
    memcpy(swapped.numbers, row.numbers, trees.schema.n_numeric * sizeof(double))
    memcpy(swapped.codes, row.codes, trees.schema.n_categorical * sizeof(int32_t))
    copy_sensitive(state, trees, &other, swapped)
    if trees.schema.logistic:
        assign_slots(trees.schema, &swapped, 1, NULL)
    return ask_helper(helper, row) == ask_helper(helper, &swapped)


cdef int watch(Oversampling* state, int32_t which, bint value) noexcept nogil:
    if detector_add(state.detectors[which], value):
        return detector_check(&state.account, state.detectors[which], MAX_LEVELS)
    return STEADY


cdef void follow_stream(Oversampling* state, int32_t side, bint positive) noexcept nogil:
    cdef bint changed = (watch(state, LABELS, positive) != STEADY) | (watch(state, GROUPS, side) != STEADY)
    cdef double width = min(detector_width(state.detectors[LABELS]), detector_width(state.detectors[GROUPS]))
    if changed:
        keep_periods(&state.window, (<int64_t>width + CHECK_PERIOD - 1) // CHECK_PERIOD)
    if n_waiting(state.detectors[LABELS]) == 0:
        next_period(&state.window)


cdef int32_t cell_in_need(const Oversampling* state) noexcept nogil:
    """The smallest cell, if it is too small and every cell has enough real rows. Else −1."""
    cdef const Counts* totals = &state.window.totals
    cdef int64_t total = 0
    cdef int32_t smallest = 0, cell
    for cell in range(N_CELLS):
        if totals.real[cell] <= state.options.min_size:
            return -1
        total += totals.real[cell] + totals.made[cell]
        if totals.real[cell] + totals.made[cell] < totals.real[smallest] + totals.made[smallest]:
            smallest = cell
    return smallest if totals.real[smallest] + totals.made[smallest] < state.options.least_share * total else -1


cdef void run_learner(Tree* trees, const Job* job, double* votes, int32_t* choices) noexcept nogil:
    """Drift events are numbered by the stream's rows, which only the helper sees all of, and no others."""
    cdef int32_t i
    for i in range(n_voters(trees) if job.to_learn != NULL else 0):
        trees[i].n_rows, trees[i].events.n_passed = trees[n_voters(trees)].n_rows - 1, 0
    run_forest(trees, n_voters(trees), NULL, job, votes, choices)


cdef void level_cells(Oversampling* state, Tree* trees) noexcept nogil:
    """A made row that fails the test is counted all the same, or this might never end."""
    cdef Rows made = rows_from(&state.rows.rows, MADE)
    cdef Job job = learning_job(&made, 1)
    cdef int32_t cell = cell_in_need(state)
    while cell >= 0:
        make_row(&state.window, trees.schema, cell, state.options.n_neighbours, &state.random, &made)
        if trees.schema.logistic:
            assign_slots(trees.schema, &made, 1, NULL)
        if passes_test(state, trees, &made, cell // 2):
            run_learner(trees, &job, NULL, NULL)
        cell = cell_in_need(state)


cdef void watch_errors(Oversampling* state, Tree* trees, bint error) noexcept nogil:
    cdef int32_t i
    if watch(state, ERRORS, error) != ROSE:
        return
    for i in range(n_voters(trees)):
        start_again(trees + i)
    cdef Detector* fresh = detector_new(&state.account, 6)
    if fresh != NULL:
        detector_free(&state.account, state.detectors[ERRORS])
        state.detectors[ERRORS] = fresh


cdef void learn_row(Oversampling* state, Sides* sides, const Turn* turn, Py_ssize_t i) noexcept nogil:
    cdef Tree* trees = turn.trees
    cdef Rows row = rows_from(&turn.rows, i)
    cdef Job job = learning_job(&row, 1)
    cdef int32_t side = side_of(sides, row.groups[0])
    cdef bint positive = row.labels[0] == trees.schema.positive, learns = row.weights[0] > 0
    if learns:
        trees.kernel.run(trees + n_voters(trees), &job, NULL, NULL)
    cdef bint passes = learns and passes_test(state, trees, &row, side)
    job = job_for(&row, 1, turn.predictions + i, passes)
    run_learner(trees, &job, turn.votes + i * trees.schema.n_classes, turn.choices)
    if not learns:
        return
    if side != NO_SIDE:
        copy_sensitive(state, trees, &row, rows_from(&state.rows.rows, side))
        state.has_met[side] = True
        if passes:
            window_add(&state.window, 2 * side + positive, &row)
        follow_stream(state, side, positive)
        level_cells(state, trees)
    watch_errors(state, trees, turn.predictions[i] != row.labels[0])
    count_towards_sides(sides, row.groups[0], positive)


cdef void oversampling_step(Oversampling* state, Sides* sides, Turn* turn, bint learns) noexcept nogil:
    cdef Job job = job_for(&turn.rows, turn.n_rows, turn.predictions, False)
    cdef Py_ssize_t i
    if not learns:
        run_forest(turn.trees, n_voters(turn.trees), NULL, &job, turn.votes, turn.choices)
        return
    for i in range(turn.n_rows):
        learn_row(state, sides, turn, i)
    turn.trees.account.failed |= state.account.failed
    state.account.failed = False
