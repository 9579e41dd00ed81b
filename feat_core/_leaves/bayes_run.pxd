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
    all_lanes, f64x2, f64x4, greater, lane_sum, magnitude, narrow, splat, splat2, unit_pairs, unlikely, widen
)
from feat_core._leaves.bayes_pair cimport learn_numbers
from feat_core._leaves.category_odds cimport MOST_FACTORS, Lesson, Span, factors_that_fit, find_cells, weigh_span
from feat_core._leaves.leaf cimport Context, Leaf
from feat_core._leaves.naive_bayes cimport is_usual_pair, least_lead_for, refresh_if_due
from feat_core._leaves.statistics cimport Moments, Statistics, add_value
from feat_core._leaves.verdicts cimport LONGEST_RUN, Evidence, pass_verdicts


cdef enum:
    MOST_UNROLLED = 6  # blocks


cdef struct Course:  # some rows of a job, and where their answers go
    Rows rows
    int32_t* predictions
    double* probabilities
    Lookahead* ahead


cdef struct Run:
    const uint16_t* at  # its rows, in the course
    Py_ssize_t count
    Py_ssize_t labels[LONGEST_RUN]
    Py_ssize_t group_cells[LONGEST_RUN]  # if the statistics have groups
    uint64_t missing[LONGEST_RUN]
    uint32_t places[LONGEST_RUN * MOST_FACTORS]
    Evidence evidence


cdef inline bint takes_runs(const Statistics* stats) noexcept nogil:
    """Of an up-to-date leaf of two classes. Its tables must be one span to the end of the run."""
    if not is_usual_pair(stats):
        return False
    return stats.shape.n_tables <= factors_that_fit(stats.totals[0] + stats.totals[1] + 2 * LONGEST_RUN)


cdef inline Py_ssize_t until_refresh(const Statistics* stats) noexcept nogil:
    return stats.schedule.refresh_row - stats.schedule.n_rows


cdef inline Lesson lesson_at(const Run* run, Py_ssize_t k, bint has_groups) noexcept nogil:
    cdef bint in_group = has_groups and run.group_cells[k] >= 0
    return Lesson(
        True, has_groups, run.labels[k], 2 + (run.group_cells[k] if in_group else 0), 1, in_group,
        unit_pairs(run.labels[k]),
    )


cdef inline double learn_known_numbers(
    Statistics* stats, const f64x4* terms, Moments* moments, Py_ssize_t n_blocks, const f64x4* numbers,
    const Run* run, Py_ssize_t k, bint has_groups,
) noexcept nogil:
    """`learn_numbers` for a constant `n_blocks`, with one test for all that is unusual."""
    cdef f64x4 values[MOST_UNROLLED]
    cdef f64x4 distances[MOST_UNROLLED]
    cdef f64x4 total = splat(0)
    cdef Py_ssize_t block
    for block in range(n_blocks):
        values[block] = numbers[block]
        distances[block] = values[block] - terms[3 * block]
        total = total + (terms[3 * block + 1] * distances[block] + terms[3 * block + 2]) * distances[block]
    if unlikely(not all_lanes(greater(splat(1e279), magnitude(total)))):
        return learn_numbers(stats, numbers, lesson_at(run, k, has_groups))
    cdef Moments* cell = moments + run.labels[k] * n_blocks
    for block in range(n_blocks):
        add_value(cell + block, values[block], distances[block], splat(1))
    if has_groups and run.group_cells[k] >= 0:
        cell = moments + (2 + run.group_cells[k]) * n_blocks
        for block in range(n_blocks):
            add_value(cell + block, values[block], distances[block], splat(1))
    return lane_sum(total)


cdef inline void hear_numbers(
    Leaf* leaf, Py_ssize_t n_blocks, const Course* course, int32_t positive, bint has_groups, Run* run
) noexcept nogil:
    """`n_blocks` is a constant, and 0 for any number. Also counts the rows, but for the classes' totals."""
    cdef Statistics* stats = leaf.statistics
    cdef Py_ssize_t count = run.count, cell, i, k
    cdef Pieces pieces = take_pieces(course.ahead, count, run)
    cdef Rows rows = course.rows
    cdef const uint16_t* at = run.at
    cdef const f64x4* terms = stats.terms
    cdef Moments* moments = stats.moments
    cdef double* counts = leaf.counts
    cdef const f64x4* numbers
    cdef uint64_t labels = 0
    for k in range(count):
        fetch_piece(&pieces)
        i = at[k]
        run.labels[k] = rows.labels[i]
        labels |= <uint64_t>run.labels[k] << k
        run.evidence.priors[k] = (<f64x2*>counts)[0]
        (<f64x4*>counts)[0] = (<f64x4*>counts)[0] + unit_pairs(run.labels[k])
        cell = group_cell_of(rows.groups[i], rows.labels[i], positive)
        if has_groups:
            run.group_cells[k] = cell
        if cell >= 0:
            counts[4 + cell] += 1
            if has_groups:
                stats.totals[2 + cell] += 1
        numbers = <const f64x4*>(rows.numbers + i * rows.n_numbers)
        if n_blocks == 0:
            run.evidence.logs[k] = learn_numbers(stats, numbers, lesson_at(run, k, has_groups))
        else:
            run.evidence.logs[k] = learn_known_numbers(stats, terms, moments, n_blocks, numbers, run, k, has_groups)
    run.evidence.labels = labels


cdef inline void find_all_cells(
    const Statistics* stats, Py_ssize_t n_tables, const Rows* rows, bint has_groups, Run* run
) noexcept nogil:
    cdef Py_ssize_t count = run.count, width = stats.width if has_groups else 2, stride = (n_tables + 7) & -8, k
    cdef Py_ssize_t n_codes = rows.n_codes
    cdef const int32_t* codes = rows.codes
    cdef const uint32_t* starts = stats.starts
    cdef const uint16_t* at = run.at
    for k in range(count):
        run.missing[k] = find_cells(codes + at[k] * n_codes, n_tables, width, starts, &run.places[k * stride])


cdef inline void hear_categories(
    const Schema* schema, Statistics* stats, Py_ssize_t n_tables, bint has_groups, Run* run
) noexcept nogil:
    cdef Py_ssize_t count = run.count, stride = (n_tables + 7) & -8, k
    cdef f64x4 totals = widen((<f64x2*>stats.totals)[0])
    cdef Span span = Span(stats, schema, NULL, stats.cells, <f64x2*>stats.divisors, 0, n_tables, True, NULL, 0)
    cdef Lesson lesson
    for k in range(count):
        lesson, span.places, span.missing = lesson_at(run, k, has_groups), &run.places[k * stride], run.missing[k]
        run.evidence.likelihoods[k] = weigh_span(span, totals, lesson) if n_tables else splat2(1)
        totals = totals + lesson.added
    (<f64x2*>stats.totals)[0] = narrow(totals)


cdef inline Py_ssize_t measure_run(
    Statistics* stats, const int32_t* labels, const uint16_t* at, Py_ssize_t count
) noexcept nogil:
    """The first row of a class brings the refresh forward."""
    cdef Py_ssize_t k
    count = max(min(count, <Py_ssize_t>LONGEST_RUN, until_refresh(stats)), 1)
    for k in range(0 if stats.totals[0] > 0 and stats.totals[1] > 0 else count):
        if not stats.totals[labels[at[k]]] > 0:
            stats.schedule.refresh_row = 0
            return k + 1
    return count


cdef inline void hear_any_numbers(
    Leaf* leaf, const Course* course, int32_t positive, bint has_groups, Run* run
) noexcept nogil:
    """Narrow rows get unrolled loops."""
    cdef int32_t n_blocks = leaf.statistics.n_blocks
    if n_blocks == 1:
        hear_numbers(leaf, 1, course, positive, has_groups, run)
    elif n_blocks == 2:
        hear_numbers(leaf, 2, course, positive, has_groups, run)
    elif n_blocks == 3:
        hear_numbers(leaf, 3, course, positive, has_groups, run)
    elif n_blocks == 4:
        hear_numbers(leaf, 4, course, positive, has_groups, run)
    elif n_blocks == 5:
        hear_numbers(leaf, 5, course, positive, has_groups, run)
    elif n_blocks == 6:
        hear_numbers(leaf, 6, course, positive, has_groups, run)
    else:
        hear_numbers(leaf, 0, course, positive, has_groups, run)


cdef inline void hear_any_categories(const Schema* schema, Statistics* stats, bint has_groups, Run* run) noexcept nogil:
    cdef int32_t n_tables = stats.shape.n_tables
    if n_tables == 0:
        hear_categories(schema, stats, 0, has_groups, run)
    elif n_tables == 1:
        hear_categories(schema, stats, 1, has_groups, run)
    elif n_tables == 2:
        hear_categories(schema, stats, 2, has_groups, run)
    elif n_tables == 3:
        hear_categories(schema, stats, 3, has_groups, run)
    elif n_tables == 4:
        hear_categories(schema, stats, 4, has_groups, run)
    elif n_tables == 5:
        hear_categories(schema, stats, 5, has_groups, run)
    elif n_tables == 6:
        hear_categories(schema, stats, 6, has_groups, run)
    elif n_tables == 7:
        hear_categories(schema, stats, 7, has_groups, run)
    elif n_tables == 8:
        hear_categories(schema, stats, 8, has_groups, run)
    else:
        hear_categories(schema, stats, n_tables, has_groups, run)


cdef inline Py_ssize_t learn_run(
    const Context* context, Leaf* leaf, const Course* course, const uint16_t* at, Py_ssize_t count, bint has_groups
) noexcept nogil:
    """Predicts and learns the first of the rows `at`, and returns how many."""
    cdef Statistics* stats = leaf.statistics
    cdef Run run
    run.at, run.count, run.evidence.bias = at, measure_run(stats, course.rows.labels, at, count), stats.biases[0]
    if stats.shape.n_tables > 0:
        find_all_cells(stats, stats.shape.n_tables, &course.rows, has_groups, &run)
    hear_any_numbers(leaf, course, context.schema.positive, has_groups, &run)
    hear_any_categories(context.schema, stats, has_groups, &run)
    pass_verdicts(
        leaf, least_lead_for(context.settings), &run.evidence, at, run.count, course.predictions, course.probabilities
    )
    refresh_if_due(context, stats)
    return run.count
