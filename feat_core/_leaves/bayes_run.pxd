# cython: boundscheck=False, wraparound=False, cdivision=True
"""Many rows of weight 1 at one leaf of two classes, with the same bits as `bayes_learn_pair` gives one at a time.

A *run* is the rows up to the next refresh. It takes a few short loops, which keep the leaf's state in registers,
and in which no row waits long for the one before.
"""

from libc.stdint cimport int32_t, uint16_t, uint32_t, uint64_t

from feat_core._common.lookahead cimport Lookahead, Pieces, fetch_piece, take_pieces
from feat_core._common.rows cimport Rows, group_cell_of
from feat_core._common.schema cimport Schema
from feat_core._common.simd cimport (
    all_lanes, f64x2, f64x4, greater, lane_sum, magnitude, narrow, splat, unit_pairs, unlikely
)
from feat_core._leaves.bayes_pair cimport Odds, learn_numbers, start_odds, weigh_categories
from feat_core._leaves.category_odds cimport MOST_FACTORS, Lesson, Span, factors_that_fit, find_cells, weigh_span
from feat_core._leaves.leaf cimport Context, Leaf
from feat_core._leaves.naive_bayes cimport judge_pair, least_lead_for, refresh_if_due
from feat_core._leaves.statistics cimport Moments, Schedule, Statistics, add_value


cdef enum:
    LONGEST_RUN = 64
    MOST_UNROLLED = 6  # blocks


cdef struct Course:  # some rows of a job, and where their answers go
    Rows rows
    int32_t* predictions
    double* probabilities
    Lookahead* ahead


cdef struct Pupil:   # one row of a run
    Odds odds
    Py_ssize_t label
    Py_ssize_t group_cell
    uint64_t missing


cdef inline Lesson lesson_of(const Pupil* pupil, bint has_groups) noexcept nogil:
    cdef bint in_group = has_groups and pupil.group_cell >= 0
    return Lesson(
        True, has_groups, pupil.label, 2 + (pupil.group_cell if in_group else 0), 1, in_group, unit_pairs(pupil.label)
    )


cdef inline double learn_known_numbers(
    Statistics* stats, const f64x4* terms, Moments* moments, Py_ssize_t n_blocks, const f64x4* numbers,
    const Pupil* pupil, bint has_groups,
) noexcept nogil:
    """`learn_numbers` for a constant `n_blocks`, with one test for all that is unusual."""
    cdef f64x4 distances[MOST_UNROLLED]
    cdef f64x4 total = splat(0)
    cdef Py_ssize_t block
    for block in range(n_blocks):
        distances[block] = numbers[block] - terms[3 * block]
        total = total + (terms[3 * block + 1] * distances[block] + terms[3 * block + 2]) * distances[block]
    if unlikely(not all_lanes(greater(splat(1e279), magnitude(total)))):
        return learn_numbers(stats, numbers, lesson_of(pupil, has_groups))
    cdef Moments* own = moments + pupil.label * n_blocks
    cdef Moments* group = moments + (2 + pupil.group_cell) * n_blocks
    for block in range(n_blocks):
        add_value(own + block, numbers[block], distances[block], splat(1))
    for block in range(n_blocks if has_groups and pupil.group_cell >= 0 else 0):
        add_value(group + block, numbers[block], distances[block], splat(1))
    return lane_sum(total)


cdef inline void hear_numbers(
    Statistics* stats, Py_ssize_t n_blocks, const Course* course, const uint16_t* at, Py_ssize_t count,
    int32_t positive, bint has_groups, Pupil* pupils,
) noexcept nogil:
    """`n_blocks` is a constant, and 0 for any number."""
    cdef Rows rows = course.rows
    cdef Pieces pieces = take_pieces(course.ahead, count, pupils)
    cdef const f64x4* terms = stats.terms
    cdef Moments* moments = stats.moments
    cdef const f64x4* numbers
    cdef Pupil* pupil
    cdef Py_ssize_t i, k
    for k in range(count):
        fetch_piece(&pieces)
        i, pupil = at[k], pupils + k
        pupil.label = rows.labels[i]
        pupil.group_cell = group_cell_of(rows.groups[i], rows.labels[i], positive)
        numbers = <const f64x4*>(rows.numbers + i * rows.n_numbers)
        if n_blocks == 0:
            pupil.odds.logs = learn_numbers(stats, numbers, lesson_of(pupil, has_groups))
        else:
            pupil.odds.logs = learn_known_numbers(stats, terms, moments, n_blocks, numbers, pupil, has_groups)


cdef inline void hear_categories(
    const Schema* schema, Leaf* leaf, Py_ssize_t n_tables, const Rows* rows, const uint16_t* at, Py_ssize_t count,
    bint has_groups, Pupil* pupils,
) noexcept nogil:
    """Also counts the rows. `n_tables` is −1 if they are too many for one span."""
    cdef Statistics* stats = leaf.statistics
    cdef const int32_t* codes = rows.codes
    cdef const uint32_t* starts = stats.starts
    cdef uint32_t places[LONGEST_RUN * MOST_FACTORS]
    cdef f64x4 counts = (<f64x4*>leaf.counts)[0]
    cdef f64x2 totals = (<f64x2*>stats.totals)[0]
    cdef double* by_group = leaf.counts + 4
    cdef double bias = stats.biases[0]
    cdef Py_ssize_t n_codes = rows.n_codes, width = stats.width if has_groups else 2, stride = (n_tables + 7) & -8, k
    cdef Lesson lesson
    cdef Odds odds
    for k in range(count if n_tables > 0 else 0):
        pupils[k].missing = find_cells(codes + at[k] * n_codes, n_tables, width, starts, places + k * stride)
    for k in range(count):
        lesson, odds = lesson_of(pupils + k, has_groups), start_odds(pupils[k].odds.logs + bias, narrow(counts))
        if n_tables > 0:
            odds.factors *= weigh_span(
                Span(stats, schema, NULL, 0, n_tables, True, &places[k * stride], pupils[k].missing), totals, lesson
            )
        elif n_tables < 0:
            weigh_categories(stats, totals, schema, codes + at[k] * n_codes, True, lesson, &odds)
        pupils[k].odds, counts, totals = odds, counts + lesson.added, totals + narrow(lesson.added)
        if pupils[k].group_cell >= 0:
            by_group[pupils[k].group_cell] += 1
            if has_groups:
                stats.totals[2 + pupils[k].group_cell] += 1
    (<f64x4*>leaf.counts)[0], (<f64x2*>stats.totals)[0] = counts, totals


cdef inline void pass_verdicts(
    const Context* context, Leaf* leaf, const uint16_t* at, Py_ssize_t count, const Pupil* pupils,
    int32_t* predictions, double* probabilities,
) noexcept nogil:
    cdef double least_lead = least_lead_for(context.settings), lead = leaf.bayes_lead, since = leaf.since_attempt
    cdef Schedule schedule = leaf.statistics.schedule
    cdef Py_ssize_t k
    for k in range(count):
        predictions[at[k]] = judge_pair(
            pupils[k].odds, pupils[k].label, 1, least_lead, &lead, &schedule,
            NULL if probabilities == NULL else probabilities + 2 * at[k],
        )
        since += 1
    schedule.n_rows += count
    leaf.bayes_lead, leaf.since_attempt, leaf.statistics.schedule = lead, since, schedule


cdef inline Py_ssize_t measure_run(
    Statistics* stats, const int32_t* labels, const uint16_t* at, Py_ssize_t count
) noexcept nogil:
    """The first row of a class brings the refresh forward."""
    cdef Py_ssize_t k
    count = max(min(count, <Py_ssize_t>LONGEST_RUN, stats.schedule.refresh_row - stats.schedule.n_rows), 1)
    for k in range(0 if stats.totals[0] > 0 and stats.totals[1] > 0 else count):
        if not stats.totals[labels[at[k]]] > 0:
            stats.schedule.refresh_row = 0
            return k + 1
    return count


cdef inline Py_ssize_t learn_run(
    const Context* context, Leaf* leaf, const Course* course, const uint16_t* at, Py_ssize_t count, bint has_groups
) noexcept nogil:
    """Predicts and learns the first of the rows `at`, and returns how many. Narrow rows get unrolled loops."""
    cdef Statistics* stats = leaf.statistics
    cdef const Schema* schema = context.schema
    cdef Pupil pupils[LONGEST_RUN]
    cdef int32_t n_blocks = stats.n_blocks, n_tables = stats.shape.n_tables
    count = measure_run(stats, course.rows.labels, at, count)
    if n_blocks == 1:
        hear_numbers(stats, 1, course, at, count, schema.positive, has_groups, pupils)
    elif n_blocks == 2:
        hear_numbers(stats, 2, course, at, count, schema.positive, has_groups, pupils)
    elif n_blocks == 3:
        hear_numbers(stats, 3, course, at, count, schema.positive, has_groups, pupils)
    elif n_blocks == 4:
        hear_numbers(stats, 4, course, at, count, schema.positive, has_groups, pupils)
    elif n_blocks == 5:
        hear_numbers(stats, 5, course, at, count, schema.positive, has_groups, pupils)
    elif n_blocks == 6:
        hear_numbers(stats, 6, course, at, count, schema.positive, has_groups, pupils)
    else:
        hear_numbers(stats, 0, course, at, count, schema.positive, has_groups, pupils)
    if n_tables == 1:
        hear_categories(schema, leaf, 1, &course.rows, at, count, has_groups, pupils)
    elif 0 <= n_tables <= 8:  # which tells the compiler that one vector holds the codes
        hear_categories(schema, leaf, n_tables, &course.rows, at, count, has_groups, pupils)
    elif n_tables <= factors_that_fit(stats.totals[0] + stats.totals[1] + 2 * LONGEST_RUN):
        hear_categories(schema, leaf, max(n_tables, 9), &course.rows, at, count, has_groups, pupils)
    else:
        hear_categories(schema, leaf, -1, &course.rows, at, count, has_groups, pupils)
    if course.probabilities == NULL:
        pass_verdicts(context, leaf, at, count, pupils, course.predictions, NULL)
    else:
        pass_verdicts(context, leaf, at, count, pupils, course.predictions, course.probabilities)
    refresh_if_due(context, stats)
    return count
