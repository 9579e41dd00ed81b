# cython: boundscheck=False, wraparound=False, cdivision=True
"""Naive Bayes's log odds for two classes. With `learns`, the same pass counts the row while each cell is at hand.

Likelihoods are multiplied, and moved into a logarithm only before they could underflow. The flags are constants, so
each use gets its own code. `usual` says that the leaf is up to date, has every feature, and has under 1e12 of weight.
"""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t

from feat_core._common.rows cimport Row
from feat_core._common.schema cimport Categories
from feat_core._common.simd cimport (
    f64x2, f64x4, is_known, keep, lane, lane_sum, larger, larger2, log_pair, mask4, rough_log_ratio, smaller, splat,
    splat2, unlikely
)
from feat_core._leaves.statistics cimport (
    Moments, Statistics, Table, add_distance, is_ordinary, settle_centre, widen_range
)


cdef struct Lesson:          # what a pass is to count
    bint learns
    bint has_groups          # the leaf has cells for groups
    Py_ssize_t label
    Py_ssize_t group_cell    # among all the cells
    double weight
    double group_weight      # 0 for a row of no known group
    f64x2 added              # the weight, in the label's lane


cdef struct Odds:            # their logarithm is `logs` + ln(factors[1] / factors[0])
    double logs
    f64x2 factors


cdef struct Fraction:
    f64x2 above
    f64x2 below


cdef inline Py_ssize_t factors_that_fit(double weight) noexcept nogil:
    """How many counts can be multiplied, and stay below 1e205."""
    return 32 if weight < 1e6 else 16 if weight < 1e12 else 4


cdef inline void weigh_table(
    Statistics* stats, const Table* table, f64x2* divisor, Py_ssize_t code, Py_ssize_t width, f64x2 totals,
    const Categories* categories, bint usual, Lesson lesson, Fraction* fraction,
) noexcept nogil:
    cdef double* cells = table.cells + code * width
    cdef f64x2 count = (<f64x2*>cells)[0] if usual or code <= table.room else splat2(0)
    if lesson.learns:
        (<f64x2*>cells)[0] = count + lesson.added
        if lesson.has_groups:
            cells[lesson.group_cell] += lesson.group_weight
    if unlikely(code == 0):
        if lesson.learns:
            divisor[0] = splat2(categories[table.feature].smoothing) - (count + lesson.added)
        return
    fraction.above = fraction.above * (count + 1.0)
    if usual:
        fraction.below = fraction.below * (totals + divisor[0])
    else:
        count = splat2(categories[table.feature].smoothing) - (<f64x2*>table.cells)[0]
        fraction.below = fraction.below * (totals + count if lane(totals, 0) + lane(totals, 1) < 1e12 else larger2(
            totals + count, splat2(1)
        ))


cdef inline void weigh_categories(
    Statistics* stats, const Categories* categories, const int32_t* codes, bint usual, Lesson lesson, Odds* odds
) noexcept nogil:
    cdef f64x2 totals = (<const f64x2*>stats.totals)[0], logs
    cdef Py_ssize_t n_tables = stats.shape.n_tables, i = 0, end
    cdef Py_ssize_t width = 2 if lesson.learns and not lesson.has_groups else stats.width
    cdef Py_ssize_t run = factors_that_fit(lane(totals, 0) + lane(totals, 1)) if n_tables > 16 or not usual else 16
    cdef const Table* tables = stats.tables
    cdef f64x2* divisors = <f64x2*>stats.divisors
    cdef Fraction even, odd  # two products, so that neither waits for the other
    while i < n_tables:
        if unlikely(i > 0) and min(lane(odds.factors, 0), lane(odds.factors, 1)) < 1e-100:
            logs = log_pair(odds.factors)
            odds.logs, odds.factors = odds.logs + (lane(logs, 1) - lane(logs, 0)), splat2(1)
        end = min(i + run, n_tables)
        even = odd = Fraction(splat2(1), splat2(1))
        while i + 1 < end:
            weigh_table(
                stats, tables + i, divisors + i, codes[i if usual else tables[i].feature], width, totals, categories,
                usual, lesson, &even,
            )
            weigh_table(
                stats, tables + i + 1, divisors + i + 1, codes[i + 1 if usual else tables[i + 1].feature], width,
                totals, categories, usual, lesson, &odd,
            )
            i += 2
        if i < end:
            weigh_table(
                stats, tables + i, divisors + i, codes[i if usual else tables[i].feature], width, totals, categories,
                usual, lesson, &even,
            )
            i += 1
        odds.factors = odds.factors * ((even.above * odd.above) / (even.below * odd.below))


cdef inline f64x4 weigh_any_block(const f64x4* terms, const f64x4* constants, f64x4 x) noexcept nogil:
    """A missing value takes its constant back out of the bias, and one far outside the range stays finite."""
    cdef f64x4 distance = x - terms[0]
    cdef mask4 known = is_known(distance)
    cdef f64x4 found = smaller(larger((terms[1] * distance + terms[2]) * distance, splat(-1e290)), splat(1e290))
    return keep(known, found) - keep(~known, constants[0])


cdef inline double weigh_numbers(Statistics* stats, const f64x4* numbers, Lesson lesson) noexcept nogil:
    cdef Py_ssize_t n_blocks = stats.n_blocks, block
    cdef f64x4* terms = stats.terms
    cdef Moments* own = stats.moments + lesson.label * n_blocks
    cdef Moments* group = stats.moments + lesson.group_cell * n_blocks
    cdef f64x4 total = splat(0), weight = splat(lesson.weight), x, distance
    cdef bint in_group = lesson.has_groups and lesson.group_weight > 0
    for block in range(n_blocks):
        x = numbers[block]
        if not lesson.learns:
            total = total + weigh_any_block(terms, stats.constants + block, x)
        elif unlikely(not is_ordinary(own, x)):
            total = total + weigh_any_block(terms, stats.constants + block, x)
            distance = settle_centre(terms, x)
            widen_range(own, x)
            add_distance(own, distance, keep(is_known(x), weight))
            if in_group:
                widen_range(group, x)
                add_distance(group, distance, keep(is_known(x), weight))
        else:
            distance = x - terms[0]
            total = total + (terms[1] * distance + terms[2]) * distance
            add_distance(own, distance, weight)
            if in_group:
                widen_range(group, x)
                add_distance(group, distance, weight)
        terms, own, group = terms + 3, own + 1, group + 1
    return lane_sum(total) + stats.biases[0]


cdef inline Odds weigh_row(
    Statistics* stats, const Categories* categories, const double* prior, const Row* row, const f64x4* numbers,
    bint usual, Lesson lesson,
) noexcept nogil:
    cdef Odds odds = Odds(weigh_numbers(stats, numbers, lesson), (<const f64x2*>prior)[0] * 1e-32 + 1e-70)
    weigh_categories(stats, categories, row.codes, usual, lesson, &odds)
    return odds


cdef inline double exact_log_odds(Odds odds, const double* prior) noexcept nogil:
    cdef f64x2 logs = log_pair(odds.factors)
    if not (prior[0] > 0 and prior[1] > 0):
        return INFINITY if prior[1] > 0 else -INFINITY if prior[0] > 0 else 0
    return odds.logs + (lane(logs, 1) - lane(logs, 0))


cdef inline double rough_log_odds(Odds odds, const double* prior) noexcept nogil:
    """Of the right sign. A rough logarithm settles all but the closest rows."""
    cdef double lead = odds.logs + rough_log_ratio(odds.factors)
    if unlikely(not (fabs(lead) > 0.07 and prior[0] * prior[1] > 0)):
        return exact_log_odds(odds, prior)
    return lead
