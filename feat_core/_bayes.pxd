# cython: boundscheck=False, wraparound=False, cdivision=True
"""Naive Bayes at a leaf, two classes at a time.

Likelihoods are multiplied, and moved into a logarithm only before they could underflow or overflow,
so that a row usually costs one logarithm.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from feat_core._rows cimport Row
from feat_core._schema cimport Categories
from feat_core._statistics cimport Gaussians, Statistics, Table, numbers_for
from feat_core._vectors cimport (
    f64x2, f64x4, greater, is_known, keep, lane, lane_products, lane_sums, larger, logarithm, mask4, narrow,
    smaller, splat, splat2, widen
)


cdef struct Likelihood:  # of two classes: exp(logs) · factor
    f64x2 logs
    f64x2 factor


cdef inline f64x2 log2x(f64x2 x) noexcept nogil:
    return narrow(logarithm(widen(x)))


cdef inline void multiply(Likelihood* likelihood, f64x2 factor) noexcept nogil:
    """`factor` is above 1e-200."""
    likelihood.factor = likelihood.factor * factor
    if min(lane(likelihood.factor, 0), lane(likelihood.factor, 1)) < 1e-100:
        likelihood.logs = likelihood.logs + log2x(likelihood.factor)
        likelihood.factor = splat2(1)


cdef inline void weigh_categories(
    const Statistics* stats, const Categories* categories, const int32_t* codes, Py_ssize_t first_class,
    Likelihood* likelihood,
) noexcept nogil:
    cdef f64x2 total = (<const f64x2*>(stats.totals + first_class))[0]
    cdef f64x2 above, below
    cdef Py_ssize_t n_cells = stats.n_cells, start = 0, i, code
    cdef const Table* table
    cdef const double* cells
    while start < stats.shape.n_tables:
        above = splat2(1)
        below = splat2(1)
        for i in range(start, min(start + 9, stats.shape.n_tables)):
            table = stats.tables + i
            code = codes[table.feature]
            cells = table.cells + first_class
            if code != 0:
                below = below * ((total - (<const f64x2*>cells)[0]) + categories[table.feature].smoothing)
                if code <= table.room:
                    above = above * ((<const f64x2*>(cells + code * n_cells))[0] + 1.0)
        multiply(likelihood, above / below)
        start += 9


cdef inline void invert_ranges(
    const Statistics* stats, Py_ssize_t n_classes, const f64x4* numbers, f64x4* scales
) noexcept nogil:
    """One over each feature's range at this leaf, or 0 where it is constant or this row lacks it."""
    cdef Py_ssize_t n_blocks = stats.n_blocks, block, label
    cdef const Gaussians* g
    cdef f64x4 low, high
    for block in range(n_blocks):
        g = stats.gaussians + block
        low, high = g.low, g.high
        for label in range(1, n_classes):
            low = smaller(g[label * n_blocks].low, low)
            high = larger(g[label * n_blocks].high, high)
        scales[block] = keep(greater(high - low, splat(1e-150)) & is_known(numbers[block]), splat(1) / (high - low))


cdef inline void weigh_block(
    const Gaussians* g, f64x4 x, f64x4 scale, f64x4* distances, f64x4* precisions
) noexcept nogil:
    """In units of the range, a variance lies between 1e-6 and 1. It is 1 until there are two values."""
    cdef mask4 used = greater(scale, splat(0)) & greater(g.weight, splat(0))
    cdef f64x4 precision = keep(used, (g.weight - 1.0) / (g.squares * scale * scale))
    cdef f64x4 offset = keep(used, (x - g.mean) * scale)
    precision = smaller(larger(precision, splat(1)), splat(1e6))
    distances[0] = distances[0] + smaller(offset * offset, splat(1e200)) * precision
    precisions[0] = precisions[0] * precision


cdef inline f64x2 log_likelihood(
    const Statistics* stats, const f64x4* numbers, const f64x4* scales, Py_ssize_t first_class,
    Likelihood likelihood,
) noexcept nogil:
    cdef Py_ssize_t n_blocks = stats.n_blocks, start = 0, block
    cdef const Gaussians* first = stats.gaussians + first_class * n_blocks
    cdef f64x4 distances0 = splat(0), distances1 = splat(0), precisions0, precisions1
    cdef f64x2 squared = likelihood.factor * likelihood.factor
    cdef f64x2 twice = likelihood.logs + likelihood.logs
    while True:
        precisions0 = splat(1)
        precisions1 = splat(1)
        for block in range(start, min(start + 12, n_blocks)):
            weigh_block(first + block, numbers[block], scales[block], &distances0, &precisions0)
            weigh_block(first + n_blocks + block, numbers[block], scales[block], &distances1, &precisions1)
        twice = twice + log2x(squared * lane_products(precisions0, precisions1))
        start += 12
        if start >= n_blocks:
            break
        squared = splat2(1)
    return (twice - lane_sums(distances0, distances1)) * 0.5


cdef inline void bayes_scores(
    const Statistics* stats, const Categories* categories, const double* prior, Py_ssize_t n_classes,
    const Row* row, double* scores, double* work,
) noexcept nogil:
    """Each class's log probability, up to a constant. `work` holds eight doubles a block."""
    cdef const f64x4* numbers = numbers_for(stats, row, work + 4 * stats.n_blocks)
    cdef f64x4* scales = <f64x4*>work
    cdef Likelihood likelihood
    cdef f64x2 pair
    cdef double total = 0
    cdef Py_ssize_t label
    for label in range(n_classes):
        total += prior[label]
    invert_ranges(stats, n_classes, numbers, scales)
    for label in range(0, n_classes, 2):
        likelihood.logs = splat2(0)
        likelihood.factor = (<const f64x2*>(prior + label))[0] / splat2(total) + 1e-100
        weigh_categories(stats, categories, row.codes, label, &likelihood)
        pair = log_likelihood(stats, numbers, scales, label, likelihood)
        scores[label] = lane(pair, 0) if prior[label] > 0 else -INFINITY
        scores[label + 1] = lane(pair, 1) if prior[label + 1] > 0 else -INFINITY
