# A mixture's loops over rows, but for its trees'. They are compiled once for each instruction set.

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int32_t, uint8_t

from feat_core._common.floats cimport clip8, f32x8, float_lane, quad, upper_pair, where_known8, where_positive4
from feat_core._common.grid cimport (
    MISSING_BIN, Grid, Reading, bin_among, bin_numbers, blocks_of, standard_values, wide_values
)
from feat_core._common.rows cimport Rows
from feat_core._common.schema cimport MAX_CLASSES, Schema
from feat_core._common.simd cimport f32x4, prefetch, splat_floats, unlikely
from feat_core._leaves.bayesian cimport doubt, moderated, odds_against, odds_if_stepping, step_for
from feat_core._leaves.scores cimport TIE, best_class, sigmoid_pair, softmax
from feat_core._mixture.experts cimport (
    CENTROIDS, FAST, FIRST_TREE, N_INPUTS, OTHER_TREES, STEADY, ExpertKernel, Experts, opinion_size
)
from feat_core._mixture.mixer cimport is_due, mixed, step_many, step_pair
from feat_core._mixture.motion cimport measure_changes, move_centroid, score_centroids
from feat_core._mixture.regressions cimport Terms, history_cell, list_cells, step_terms, sum_terms

cdef enum:
    ROWS_AT_ONCE = 32


cdef void read(const Schema* schema, const Rows* rows, Py_ssize_t first, Py_ssize_t end) noexcept nogil:
    """Standardises and bins the numbers: a feature at a time, over few enough rows to stay in the cache."""
    cdef Py_ssize_t n_blocks = blocks_of(schema.n_numeric), n_numbers = rows.n_numbers, n_slots = rows.n_slots
    cdef Py_ssize_t count, feature, i, block
    cdef const Grid* grid
    cdef double centre, scale
    cdef f32x8 eighths
    cdef const double* numbers
    cdef int32_t* slots
    cdef f32x8* wide
    cdef float z
    while first < end:
        count = min(end - first, <Py_ssize_t>ROWS_AT_ONCE)
        for feature in range(schema.n_numeric):
            grid = schema.bins[feature].grid
            if feature + 2 < schema.n_numeric and count > 8:  # the grids of many columns do not stay in the cache
                for i in range(6):
                    prefetch(<const char*>schema.bins[feature + 2].grid + 64 * i)
            centre, scale, eighths = grid.centre, grid.scale, grid.eighths
            numbers, slots = rows.numbers + first * n_numbers + feature, rows.slots + first * n_slots
            for i in range(count):
                z = <float>((numbers[0] - centre) * scale)
                bin_numbers(slots, n_blocks)[feature] = <uint8_t>bin_among(eighths, grid, z) + MISSING_BIN * (z != z)
                (<float*>wide_values(slots, n_blocks))[feature] = z
                numbers, slots = numbers + n_numbers, slots + n_slots
        for i in range(first, first + count):
            slots = rows.slots + i * n_slots
            wide = wide_values(slots, n_blocks)
            for block in range(n_blocks):
                standard_values(slots)[block] = where_known8(wide[block], clip8(wide[block], 3))
                wide[block] = clip8(wide[block], 8)
        first += count


cdef inline void consult_pair(
    Experts* experts, const Terms* terms, const Reading* reading, int32_t label, double* opinion
) noexcept nogil:
    cdef f32x4* history = history_cell(experts, 1, 1)
    cdef f32x4 sums = sum_terms(experts, terms, history, 0), worth
    cdef f32x4 log_odds = moderated(sums, upper_pair(sums))
    cdef float sign = 2 * label - 1
    cdef f32x4 doubts = doubt(sums, upper_pair(sums), sign, reading)
    opinion[0], opinion[1] = float_lane(log_odds, 0), float_lane(log_odds, 1)
    if label >= 0 and max(float_lane(doubts, 0), float_lane(doubts, 1 if terms.recent else 0)) > 0:
        worth = where_positive4(doubts, splat_floats(reading.worth))
        step_terms(experts, terms, history, 0, step_for(odds_against(log_odds, sign), sign, upper_pair(sums), worth))


cdef inline void consult_many(
    Experts* experts, const Terms* terms, const Reading* reading, int32_t label, double* opinion
) noexcept nogil:
    cdef Py_ssize_t n_outputs = experts.n_outputs, room = experts.output_room, k
    cdef double* steady = experts.scores
    cdef double* fast = steady + (room + 4 & -4)
    cdef f32x4* sums = <f32x4*>(fast + (room + 4 & -4))
    cdef f32x4 total = splat_floats(0), factor, odds, worth
    for k in range(n_outputs):
        sums[k] = sum_terms(experts, terms, history_cell(experts, k, room), k)
        total = total + sums[k]
    factor = moderated(splat_floats(1), upper_pair(total) / splat_floats(n_outputs))
    for k in range(n_outputs):
        opinion[k] = steady[k] = float_lane(sums[k] * factor, 0)
        opinion[n_outputs + k] = fast[k] = float_lane(sums[k] * factor, 1)
    if label < 0:
        return
    softmax(steady, n_outputs)
    if terms.recent:
        softmax(fast, n_outputs)
    for k in range(n_outputs):
        odds = quad(
            odds_if_stepping(reading, k, steady[k] if k == label else 1 - steady[k]),
            odds_if_stepping(reading, k, fast[k] if k == label else 1 - fast[k]) if terms.recent else 0, 0, 0,
        )
        if float_lane(odds, 0) + float_lane(odds, 1) > 0:
            worth = where_positive4(odds, splat_floats(reading.worth))
            step_terms(
                experts, terms, history_cell(experts, k, room), k,
                step_for(odds, 2 * (k == label) - 1, upper_pair(sums[k]), worth),
            )


cdef inline void consult_rows(
    Experts* experts, const Schema* schema, const Rows* rows, Py_ssize_t n_rows, bint learning, bint pair, bint recent
) noexcept nogil:
    cdef Py_ssize_t n_blocks = blocks_of(experts.n_numeric), n_outputs = 1 if pair else experts.n_outputs, i
    cdef f32x4 blank[MAX_CLASSES]
    cdef Terms terms = Terms(experts.terms, &blank[0], 0, 0, 0, NULL, experts.changes, n_blocks, recent, False)
    cdef double* opinion = experts.opinions
    cdef const int32_t* slots
    cdef int32_t label
    for i in range(1 if pair else n_outputs):
        blank[i] = splat_floats(0)
    for i in range(n_rows):
        slots = rows.slots + i * rows.n_slots
        label = rows.labels[i] if learning and rows.weights[i] > 0 else -1
        terms.values = standard_values(slots)
        terms.follows = recent and measure_changes(experts, wide_values(slots, n_blocks), n_blocks, label >= 0)
        list_cells(
            experts, schema, rows.numbers + i * rows.n_numbers, rows.codes + i * rows.n_codes,
            bin_numbers(slots, n_blocks), 1 if pair else experts.output_room, label >= 0, &terms,
        )
        opinion[0] = terms.follows or not recent
        if pair:
            consult_pair(experts, &terms, <const Reading*>slots, label, opinion + 1)
        else:
            consult_many(experts, &terms, <const Reading*>slots, label, opinion + 1)
            score_centroids(experts, wide_values(slots, n_blocks), n_blocks, opinion + 1 + 2 * n_outputs)
            if label >= 0:
                move_centroid(experts, wide_values(slots, n_blocks), n_blocks, label)
        if label >= 0:
            experts.last_labels[0], experts.last_labels[1] = label, experts.last_labels[0]
            experts.n_rows += 1
        opinion += opinion_size(n_outputs)


cdef void consult(
    Experts* experts, const Schema* schema, const Rows* rows, Py_ssize_t n_rows, bint learning
) noexcept nogil:
    """Writes `experts.opinions`, each from before its row was learned."""
    cdef Py_ssize_t size = opinion_size(experts.n_outputs), i
    if experts.dropped:
        for i in range(n_rows * size):
            experts.opinions[i] = i % size == 0
    elif experts.n_outputs > 1:
        consult_rows(experts, schema, rows, n_rows, learning, False, experts.recent)
    elif experts.recent:
        consult_rows(experts, schema, rows, n_rows, learning, True, True)
    else:
        consult_rows(experts, schema, rows, n_rows, learning, True, False)


cdef inline void gather_inputs(
    const Experts* experts, const double* opinion, Py_ssize_t n_outputs, Py_ssize_t output, const double* votes,
    Py_ssize_t tree_stride, double* inputs,
) noexcept nogil:
    cdef double steady = opinion[1 + output], fast = opinion[1 + n_outputs + output], others = 0
    cdef Py_ssize_t tree
    if experts.n_trees > 1:
        for tree in range(1, experts.n_trees):  # in one order, so that threads cannot change the rounding
            others += votes[tree * tree_stride]
        others /= experts.n_trees - 1
    if unlikely(opinion[0] == 0):  # the fast expert earned its weight on rows that followed on
        fast = 0.4 * fast + 0.48 * steady + 0.12 * votes[0]
    inputs[<int>STEADY], inputs[<int>FAST] = steady, fast
    inputs[<int>FIRST_TREE], inputs[<int>OTHER_TREES] = votes[0], others


cdef inline float worth_of(const Rows* rows, Py_ssize_t i) noexcept nogil:
    return (<const Reading*>(rows.slots + i * rows.n_slots)).worth


cdef inline void mix_pairs(
    Experts* experts, Py_ssize_t n_classes, const Rows* rows, Py_ssize_t n_rows, bint learning, int32_t* predictions,
    double* probabilities,
) noexcept nogil:
    cdef double inputs[N_INPUTS]
    cdef double pair[2]
    cdef double log_odds
    cdef Py_ssize_t i
    cdef bint steps
    for i in range(n_rows):
        gather_inputs(
            experts, experts.opinions + i * opinion_size(1), 1, 0, experts.votes + (i + 1) * n_classes - 1,
            n_rows * n_classes, inputs,
        )
        log_odds = mixed(&experts.mixer, inputs, CENTROIDS)
        predictions[i] = (log_odds > TIE) & (n_classes > 1)
        steps = learning and rows.weights[i] > 0 and is_due(&experts.mixer) and n_classes > 1
        if steps or probabilities != NULL:
            sigmoid_pair(log_odds, pair)
        if probabilities != NULL and n_classes > 1:
            probabilities[2 * i], probabilities[2 * i + 1] = pair[0], pair[1]
        elif probabilities != NULL:
            probabilities[i] = 1
        if steps:
            step_pair(&experts.mixer, inputs, rows.labels[i] - pair[1], worth_of(rows, i))


cdef inline void mix_many(
    Experts* experts, Py_ssize_t n_classes, const Rows* rows, Py_ssize_t n_rows, bint learning, int32_t* predictions,
    double* probabilities,
) noexcept nogil:
    cdef double* inputs = experts.scores
    cdef double* scores = inputs + N_INPUTS * n_classes
    cdef const double* opinion
    cdef Py_ssize_t i, k
    cdef bint steps
    for i in range(n_rows):
        opinion = experts.opinions + i * opinion_size(n_classes)
        for k in range(n_classes):
            gather_inputs(
                experts, opinion, n_classes, k, experts.votes + i * n_classes + k, n_rows * n_classes,
                inputs + k * N_INPUTS,
            )
            inputs[k * N_INPUTS + CENTROIDS] = opinion[1 + 2 * n_classes + k]
            scores[k] = mixed(&experts.mixer, inputs + k * N_INPUTS, N_INPUTS)
        predictions[i] = best_class(scores, n_classes)
        steps = learning and rows.weights[i] > 0 and is_due(&experts.mixer)
        if steps or probabilities != NULL:
            softmax(scores, n_classes)
        for k in range(n_classes if probabilities != NULL else 0):
            probabilities[i * n_classes + k] = scores[k]
        if steps:
            step_many(&experts.mixer, inputs, scores, n_classes, rows.labels[i], worth_of(rows, i))


cdef void mix(
    Experts* experts, const Schema* schema, const Rows* rows, Py_ssize_t n_rows, bint learning, int32_t* predictions,
    double* probabilities,
) noexcept nogil:
    """Joins `experts.opinions` and `experts.votes`. `probabilities` may be NULL."""
    if schema.n_classes > 2:
        mix_many(experts, schema.n_classes, rows, n_rows, learning, predictions, probabilities)
    else:
        mix_pairs(experts, schema.n_classes, rows, n_rows, learning, predictions, probabilities)


cdef ExpertKernel kernel = ExpertKernel(read, consult, mix)
KERNEL = PyCapsule_New(&kernel, NULL, NULL)
