# cython: boundscheck=False, wraparound=False, cdivision=True
"""The likelihood of a row's categories in each of two classes, by Laplace's rule, two tables at a time.

The same pass can count the row while each cell is at hand. The flags are constants, so each use gets its own code.
`usual` says that the leaf is up to date, has every feature, and has under 1e12 of weight.
"""

from libc.stdint cimport int32_t, uint32_t, uint64_t

from feat_core._common.schema cimport Schema
from feat_core._common.simd cimport (
    f64x2, f64x4, join, larger2, lowest_bit, narrow, splat, splat2, unlikely, upper_half
)
from feat_core._leaves.statistics cimport Statistics, Table, divisor_of


cdef extern from "feat_core/_leaves/places.h" nogil:
    uint64_t place_codes(const int32_t*, uint32_t, const uint32_t*, uint32_t*)

cdef enum:
    MOST_FACTORS = 40


cdef struct Lesson:          # what a pass is to count
    bint learns
    bint has_groups          # the leaf has cells for groups
    Py_ssize_t label
    Py_ssize_t group_cell    # among all the cells
    double weight
    double group_weight      # 0 for a row of no known group
    f64x4 added              # the weight in the label's lane, of each pair


cdef struct Span:            # some neighbouring tables, and the row's codes
    Statistics* stats
    const Schema* schema
    const int32_t* codes
    double* cells            # the statistics' own, which the compiler would read again after every store
    f64x2* divisors
    Py_ssize_t first
    Py_ssize_t count
    bint usual
    const uint32_t* places   # of the row's cells, if `usual`
    uint64_t missing         # a bit for each value that is


cdef inline Py_ssize_t factors_that_fit(double weight) noexcept nogil:
    """How many counts can be multiplied, and stay near 1e200."""
    return MOST_FACTORS if weight < 1e5 else 34 if weight < 1e6 else 16 if weight < 1e12 else 4


cdef inline uint64_t find_cells(
    const int32_t* codes, Py_ssize_t count, Py_ssize_t width, const uint32_t* starts, uint32_t* places
) noexcept nogil:
    """Of a usual leaf, for 1 to `MOST_FACTORS` tables. Returns a bit for each missing value."""
    cdef uint64_t missing = place_codes(codes, width, starts, places)
    cdef Py_ssize_t k
    for k in range(8, count, 8):
        missing |= place_codes(codes + k, width, starts + k, places + k) << k
    return missing & ~(~<uint64_t>0 << count)


cdef inline Span span_of(
    Statistics* stats, const Schema* schema, const int32_t* codes, Py_ssize_t first, Py_ssize_t count, bint usual,
    uint32_t* places,
) noexcept nogil:
    cdef uint64_t missing = find_cells(codes + first, count, stats.width, stats.starts + first, places) if usual else 0
    cdef Py_ssize_t k
    for k in range(0 if usual else count):
        missing |= <uint64_t>(codes[stats.tables[first + k].feature] == 0) << k
    return Span(stats, schema, codes, stats.cells, <f64x2*>stats.divisors, first, count, usual, places, missing)


cdef inline f64x2 count_in(Span span, Py_ssize_t k) noexcept nogil:
    if span.usual:
        return (<const f64x2*>(span.cells + span.places[k]))[0]
    cdef const Table* table = span.stats.tables + span.first + k
    cdef Py_ssize_t code = span.codes[table.feature]
    return (<const f64x2*>(table.cells + code * span.stats.width))[0] if code <= table.room else splat2(0)


cdef inline f64x2 divisor_in(Span span, Py_ssize_t k, f64x2 totals) noexcept nogil:
    if span.usual:
        return totals + span.divisors[span.first + k]
    # In a very heavy leaf, rounding can lose the rows that have the feature.
    return larger2(totals + divisor_of(span.stats.tables + span.first + k, span.schema), splat2(0.5))


cdef inline void count_category(double* cells, f64x2 counted, Lesson lesson) noexcept nogil:
    (<f64x2*>cells)[0] = counted
    if lesson.has_groups:
        cells[lesson.group_cell] += lesson.group_weight


cdef inline f64x4 weigh_tables(Span span, f64x4 totals, Lesson lesson) noexcept nogil:
    """Of every other table in each half. Takes a missing value for a category like any other."""
    cdef double* cells = span.cells
    cdef const f64x2* divisors = span.divisors + span.first
    cdef f64x4 above = splat(1), below = splat(1), counts
    cdef Py_ssize_t k = span.count & -2
    cdef double* one
    cdef double* other
    cdef f64x2 count
    if span.count & 1:
        count = count_in(span, k)
        above, below = join(count + 1.0, splat2(1)), join(divisor_in(span, k, narrow(totals)), splat2(1))
        if lesson.learns:
            count_category(cells + span.places[k], count + narrow(lesson.added), lesson)
    while k > 0:
        k -= 2
        if span.usual:
            one, other = cells + span.places[k], cells + span.places[k + 1]
            counts = join((<f64x2*>one)[0], (<f64x2*>other)[0])
            below = below * (totals + (<const f64x4*>(divisors + k))[0])
        else:
            counts = join(count_in(span, k), count_in(span, k + 1))
            below = below * join(divisor_in(span, k, narrow(totals)), divisor_in(span, k + 1, narrow(totals)))
        above = above * (counts + 1.0)
        if lesson.learns:
            counts = counts + lesson.added
            count_category(one, narrow(counts), lesson)
            count_category(other, upper_half(counts), lesson)
    return above / below


cdef inline f64x2 weigh_missing(Span span, uint64_t missing, f64x2 totals) noexcept nogil:
    """What takes the missing values back out of `weigh_tables`. That costs less than a test at each table."""
    cdef f64x2 above = splat2(1), below = splat2(1)
    cdef Py_ssize_t k
    while missing:
        k, missing = lowest_bit(missing), missing & (missing - 1)
        above, below = above * divisor_in(span, k, totals), below * (count_in(span, k) + 1.0)
    return above / below


cdef inline f64x2 weigh_span(Span span, f64x4 totals, Lesson lesson) noexcept nogil:
    """`totals` has the classes' weights in each half."""
    cdef f64x2 taken_back = splat2(1)
    cdef uint64_t missing = span.missing
    cdef Py_ssize_t k
    if unlikely(missing != 0):
        taken_back = weigh_missing(span, missing, narrow(totals))
    cdef f64x4 halves = weigh_tables(span, totals, lesson)
    if not unlikely(missing != 0):
        return narrow(halves) * upper_half(halves)
    while lesson.learns and missing != 0:
        k, missing = lowest_bit(missing), missing & (missing - 1)
        span.divisors[span.first + k] = splat2(span.schema.categories[span.first + k].smoothing) - count_in(span, k)
    return narrow(halves) * upper_half(halves) * taken_back
