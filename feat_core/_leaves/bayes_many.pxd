# cython: boundscheck=False, wraparound=False, cdivision=True
"""Naive Bayes's scores for more than two classes, four classes at a time."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from feat_core._common.rows cimport Row
from feat_core._common.schema cimport Categories
from feat_core._common.simd cimport (
    all_lanes, any_lane, choose, f64x4, greater, is_known, keep, lane_sum, larger, logarithm, smaller, splat,
    sums_of_four, unlikely
)
from feat_core._leaves.bayes_pair cimport factors_that_fit
from feat_core._leaves.statistics cimport Statistics, Table


cdef inline f64x4 weigh_class_categories(
    const Statistics* stats, const Categories* categories, const int32_t* codes, Py_ssize_t first, Py_ssize_t run,
    f64x4 prior,
) noexcept nogil:
    """The logarithm of the prior times the categories' likelihood, for four classes from `first`."""
    cdef f64x4 totals = (<const f64x4*>(stats.totals + first))[0], factors = prior * 1e-32 + 1e-70, logs = splat(0)
    cdef Py_ssize_t n_tables = stats.shape.n_tables, start = 0, code, i
    cdef f64x4 above, below, divisor
    cdef const Table* table
    while start < n_tables:
        if unlikely(start > 0):
            logs, factors = logs + logarithm(factors), splat(1)
        above = below = splat(1)
        for i in range(start, min(start + run, n_tables)):
            table = stats.tables + i
            code = codes[table.feature]
            if code != 0:
                divisor = splat(categories[table.feature].smoothing) - (<const f64x4*>(table.cells + first))[0]
                below = below * larger(totals + divisor, splat(1))
                if code <= table.room:
                    above = above * ((<const f64x4*>(table.cells + code * stats.width + first))[0] + 1.0)
        factors, start = factors * (above / below), start + run
    return logs + logarithm(factors)


cdef inline f64x4 weigh_class_numbers(const Statistics* stats, const f64x4* distances, Py_ssize_t first) noexcept nogil:
    cdef Py_ssize_t stride = 1 + 2 * stats.shape.n_outputs, block, k
    cdef const f64x4* terms = stats.terms + 1 + 2 * first
    cdef f64x4 sums[4]
    for k in range(4):
        sums[k] = splat(0)
    for block in range(stats.n_blocks):
        for k in range(4):
            sums[k] = sums[k] + (terms[2 * k] * distances[block] + terms[2 * k + 1]) * distances[block]
        terms += stride
    return smaller(larger(sums_of_four(sums[0], sums[1], sums[2], sums[3]), splat(-1e300)), splat(1e300))


cdef inline void class_scores(
    const Statistics* stats, const Categories* categories, const double* priors, const Row* row,
    const f64x4* numbers, double* scores, double* work,
) noexcept nogil:
    """Each class's log probability, up to a constant. The two numbers after `priors` are read, and not used."""
    cdef Py_ssize_t n_outputs = stats.shape.n_outputs, first, block, label
    cdef f64x4* distances = <f64x4*>work  # `numbers` may be here too
    cdef f64x4 prior, distance, found
    cdef double most = 0
    for first in range(0, n_outputs, 4):
        (<f64x4*>(scores + first))[0] = (<const f64x4*>(stats.biases + first))[0]
    for block in range(stats.n_blocks):
        distance = numbers[block] - stats.terms[block * (1 + 2 * n_outputs)]
        distances[block] = keep(is_known(distance), distance)
        if unlikely(not all_lanes(is_known(distance))):
            for label in range(n_outputs):
                scores[label] -= lane_sum(keep(~is_known(distance), stats.constants[block * n_outputs + label]))
    for label in range(stats.shape.n_classes if stats.shape.n_tables > 4 else 0):
        most = max(most, stats.totals[label])
    for first in range(0, n_outputs, 4):
        prior, found = (<const f64x4*>(priors + first))[0], splat(-INFINITY)
        if any_lane(greater(prior, splat(0))):
            found = (<const f64x4*>(scores + first))[0] + weigh_class_numbers(stats, distances, first)
            found = found + weigh_class_categories(stats, categories, row.codes, first, factors_that_fit(most), prior)
            found = choose(greater(prior, splat(0)), found, splat(-INFINITY))
        (<f64x4*>(scores + first))[0] = found
