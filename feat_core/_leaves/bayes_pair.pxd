# cython: boundscheck=False, wraparound=False, cdivision=True
"""Naive Bayes's log odds for two classes. With `learns`, the same pass counts the row while each cell is at hand.

Likelihoods are multiplied, and moved into a logarithm only before they could underflow. The flags are constants, so
each use gets its own code. `usual` says that the leaf is up to date, has every feature, and has under 1e12 of weight.
"""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t

from feat_core._common.rows cimport Row
from feat_core._common.schema cimport Schema
from feat_core._common.simd cimport (
    all_lanes, exponential, f64x2, f64x4, is_known, keep, lane, lane_sum, larger, larger2, log_pair, mask4, pack2,
    rough_log_ratio, smaller, splat, splat2, unit_pair, unlikely
)
from feat_core._leaves.statistics cimport Moments, Statistics, Table, add_value, settle_centre


cdef struct Lesson:          # what a pass is to count
    bint learns
    bint has_groups          # the leaf has cells for groups
    Py_ssize_t label
    Py_ssize_t group_cell    # among all the cells
    double weight
    double group_weight      # 0 for a row of no known group
    f64x2 added              # the weight, in the label's lane


cdef struct Fraction:
    f64x2 above
    f64x2 below


cdef struct Odds:            # for each class, exp(logs) · factors · pending, where only the second class has `logs`
    double logs
    f64x2 factors
    Fraction pending         # a division is slow, and a decision seldom needs it
    bint is_small            # so that the fraction can be multiplied out


cdef inline f64x2 factors_of(Odds odds) noexcept nogil:
    return odds.factors * (odds.pending.above / odds.pending.below)


cdef inline Py_ssize_t factors_that_fit(double weight) noexcept nogil:
    """How many counts can be multiplied, and stay near 1e200."""
    return 40 if weight < 1e5 else 16 if weight < 1e12 else 4


cdef inline void weigh_table(
    const Table* table, f64x2* divisor, const int32_t* code_at, Py_ssize_t width, f64x2 totals, const Schema* schema,
    bint usual, Lesson lesson, Fraction* fraction,
) noexcept nogil:
    cdef Py_ssize_t code = code_at[0 if usual else table.feature]
    cdef double* cells = table.cells + code * width
    cdef f64x2 count = (<f64x2*>cells)[0] if usual or code <= table.room else splat2(0), below
    if lesson.learns:
        (<f64x2*>cells)[0] = count + lesson.added
        if lesson.has_groups:
            cells[lesson.group_cell] += lesson.group_weight
    if unlikely(code == 0):
        if lesson.learns:
            divisor[0] = splat2(schema.categories[table.feature].smoothing) - (count + lesson.added)
        return
    if usual:
        below = totals + divisor[0]
    else:
        below = totals + (splat2(schema.categories[table.feature].smoothing) - (<f64x2*>table.cells)[0])
        below = below if lane(totals, 0) + lane(totals, 1) < 1e12 else larger2(below, splat2(1))
    fraction.above, fraction.below = fraction.above * (count + 1.0), fraction.below * below


cdef inline Fraction weigh_tables(
    Statistics* stats, Py_ssize_t first, Py_ssize_t count, f64x2 totals, const Schema* schema, const int32_t* codes,
    bint usual, Lesson lesson,
) noexcept nogil:
    cdef Py_ssize_t width = 2 if lesson.learns and not lesson.has_groups else stats.width
    cdef const Table* table = stats.tables + first
    cdef const Table* end = table + count
    cdef f64x2* divisor = <f64x2*>stats.divisors + first
    cdef Fraction even = Fraction(splat2(1), splat2(1)), odd = even  # two, so that neither waits for the other
    codes += first * usual
    if count & 1:
        weigh_table(table, divisor, codes, width, totals, schema, usual, lesson, &odd)
        table, divisor, codes = table + 1, divisor + 1, codes + usual
    while table != end:
        weigh_table(table, divisor, codes, width, totals, schema, usual, lesson, &even)
        weigh_table(table + 1, divisor + 1, codes + usual, width, totals, schema, usual, lesson, &odd)
        table, divisor, codes = table + 2, divisor + 2, codes + 2 * usual
    return Fraction(even.above * odd.above, even.below * odd.below)


cdef inline void weigh_categories(
    Statistics* stats, const Schema* schema, const int32_t* codes, bint usual, Lesson lesson, Odds* odds
) noexcept nogil:
    cdef f64x2 totals = (<const f64x2*>stats.totals)[0], logs
    cdef Py_ssize_t n_tables = stats.shape.n_tables, first = 0, run
    if not unlikely(not usual or (n_tables > 16 and n_tables > factors_that_fit(lane(totals, 0) + lane(totals, 1)))):
        odds.pending = weigh_tables(stats, 0, n_tables, totals, schema, codes, usual, lesson)
        odds.is_small = n_tables <= 12
        return
    run = factors_that_fit(lane(totals, 0) + lane(totals, 1))
    while first < n_tables:
        odds.factors = factors_of(odds[0])
        if min(lane(odds.factors, 0), lane(odds.factors, 1)) < 1e-80:
            logs = log_pair(odds.factors)
            odds.logs, odds.factors = odds.logs + (lane(logs, 1) - lane(logs, 0)), splat2(1)
        odds.pending = weigh_tables(stats, first, min(run, n_tables - first), totals, schema, codes, usual, lesson)
        first += run


cdef inline f64x4 weigh_block(const Statistics* stats, Py_ssize_t block, f64x4 distance, mask4 known) noexcept nogil:
    """A missing value takes its constant back out of the bias, and one far outside the range stays finite."""
    cdef const f64x4* terms = stats.terms + 3 * block
    cdef f64x4 found = smaller(larger((terms[1] * distance + terms[2]) * distance, splat(-1e290)), splat(1e290))
    return found if all_lanes(known) else keep(known, found) - keep(~known, stats.constants[block])


cdef inline double weigh_numbers(const Statistics* stats, const f64x4* numbers) noexcept nogil:
    cdef f64x4 total = splat(0), distance
    cdef Py_ssize_t block
    for block in range(stats.n_blocks):
        distance = numbers[block] - stats.terms[3 * block]
        total = total + weigh_block(stats, block, distance, is_known(distance))
    return lane_sum(total)


cdef inline double learn_numbers(Statistics* stats, const f64x4* numbers, Lesson lesson) noexcept nogil:
    """Returns what `weigh_numbers` does."""
    cdef Py_ssize_t n_blocks = stats.n_blocks
    cdef const f64x4* at = numbers
    cdef const f64x4* end = numbers + n_blocks
    cdef f64x4* terms = stats.terms
    cdef Moments* own = stats.moments + lesson.label * n_blocks
    cdef Moments* group = stats.moments + lesson.group_cell * n_blocks
    cdef f64x4 total = splat(0), weight = splat(lesson.weight), x, distance
    cdef bint in_group = lesson.has_groups and lesson.group_weight > 0
    while at != end:
        x = at[0]
        distance = x - terms[0]
        if unlikely(not all_lanes(is_known(distance))):
            total = total + weigh_block(stats, at - numbers, distance, is_known(distance))
            distance = settle_centre(terms, x)
            add_value(own, x, distance, keep(is_known(x), weight))
            if in_group:
                add_value(group, x, distance, keep(is_known(x), weight))
        else:
            total = total + (terms[1] * distance + terms[2]) * distance
            add_value(own, x, distance, weight)
            if in_group:
                add_value(group, x, distance, weight)
        at, terms, own, group = at + 1, terms + 3, own + 1, group + 1
    cdef double found = lane_sum(total)
    return weigh_numbers(stats, numbers) if unlikely(not fabs(found) < 1e280) else found


cdef inline Odds weigh_row(
    Statistics* stats, const Schema* schema, const double* prior, const Row* row, const f64x4* numbers, bint usual,
    Lesson lesson,
) noexcept nogil:
    cdef double logs = learn_numbers(stats, numbers, lesson) if lesson.learns else weigh_numbers(stats, numbers)
    cdef f64x2 factors = (<const f64x2*>prior)[0] * 1e-32 + 1e-70
    cdef Odds odds = Odds(logs + stats.biases[0], factors, Fraction(splat2(1), splat2(1)), False)
    weigh_categories(stats, schema, row.codes, usual, lesson, &odds)
    return odds


cdef inline double exact_log_odds(Odds odds, const double* prior) noexcept nogil:
    cdef f64x2 logs = log_pair(factors_of(odds))
    if not (prior[0] > 0 and prior[1] > 0):
        return INFINITY if prior[1] > 0 else -INFINITY if prior[0] > 0 else 0
    return odds.logs + (lane(logs, 1) - lane(logs, 0))


cdef inline double rough_log_odds(Odds odds, const double* prior) noexcept nogil:
    """Of the right sign. A rough logarithm settles all but the closest rows."""
    cdef f64x2 crossed = odds.factors * pack2(lane(odds.pending.below, 1), lane(odds.pending.below, 0))
    cdef double lead = odds.logs + rough_log_ratio(crossed * odds.pending.above if odds.is_small else factors_of(odds))
    if unlikely(not (fabs(lead) > 0.07 and min(prior[0], prior[1]) > 0)):
        return exact_log_odds(odds, prior)
    return lead


cdef inline void write_probabilities(Odds odds, const double* prior, double* probabilities) noexcept nogil:
    """The side that `logs` speaks against is scaled down, so that nothing overflows."""
    cdef double scale = lane(exponential(splat(-fabs(odds.logs))), 0)
    cdef f64x2 sides = factors_of(odds) * (unit_pair(odds.logs < 0) * scale + unit_pair(odds.logs >= 0))
    if unlikely(not min(prior[0], prior[1]) > 0):
        sides = pack2(prior[0] > 0 or prior[1] == 0, prior[1] > 0 or prior[0] == 0)
    (<f64x2*>probabilities)[0] = sides / splat2(lane(sides, 0) + lane(sides, 1))
