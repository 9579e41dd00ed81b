# cython: boundscheck=False, wraparound=False, cdivision=True
"""Naive Bayes at a leaf, two classes at a time.

Likelihoods are multiplied, and moved into a logarithm only before they could underflow or overflow,
so that a row usually costs one logarithm.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from feat_core._rows cimport Row
from feat_core._schema cimport Categories
from feat_core._statistics cimport Gaussians, Statistics, Table, numbers_for, one_of_pair
from feat_core._vectors cimport (
    f64x2, f64x4, is_known, keep, lane, lane_products, lane_sums, larger, logarithm, narrow, smaller, splat,
    splat2, unlikely_true, widen
)


cdef struct Likelihood:  # of two classes: exp(logs) · factor
    f64x2 logs
    f64x2 factor


cdef inline f64x2 log2x(f64x2 x) noexcept nogil:
    return narrow(logarithm(widen(x)))


cdef inline void multiply(Likelihood* likelihood, f64x2 factor) noexcept nogil:
    """`factor` is above 1e-200."""
    likelihood.factor = likelihood.factor * factor
    if unlikely_true(min(lane(likelihood.factor, 0), lane(likelihood.factor, 1)) < 1e-108):
        likelihood.logs = likelihood.logs + log2x(likelihood.factor)
        likelihood.factor = splat2(1)


cdef inline void weigh_categories(
    Statistics* stats, const Categories* categories, const Row* row, Py_ssize_t first_class, double learned,
    bint learns, Likelihood* likelihood,
) noexcept nogil:
    """With `learns` it also counts the row, while each cell is at hand. The leaf must then hold every feature."""
    cdef f64x2 total = (<const f64x2*>(stats.totals + first_class))[0]
    cdef f64x2 added = one_of_pair(row.label, learned), above, below, count
    cdef Py_ssize_t n_cells = stats.n_cells, n_tables = stats.shape.n_tables, start = 0, i, code, feature
    cdef Py_ssize_t run = 20 if lane(total, 0) + lane(total, 1) < 1e9 else 9  # factors that a double can hold
    cdef const Table* tables = stats.tables
    cdef const int32_t* codes = row.codes
    cdef double* cells
    while start < n_tables:
        above = splat2(1)
        below = splat2(1)
        for i in range(start, min(start + run, n_tables)):
            feature = i if learns else tables[i].feature
            code, cells = codes[feature], tables[i].cells + first_class
            count = splat2(0)
            if learns or code <= tables[i].room:
                count = (<f64x2*>(cells + code * n_cells))[0]
            if not unlikely_true(code == 0):
                below = below * ((total - (<f64x2*>cells)[0]) + categories[feature].smoothing)
                above = above * (count + 1.0)
            if learns:
                (<f64x2*>(cells + code * n_cells))[0] = count + added
        multiply(likelihood, above / below)
        start += run


cdef inline void weigh_block(const Gaussians* g, f64x4 x, f64x4* distances, f64x4* sharpness) noexcept nogil:
    cdef f64x4 offset = x - g.mean
    distances[0] = distances[0] + larger(offset * offset * g.precision, splat(0))
    sharpness[0] = sharpness[0] * larger(keep(is_known(x), g.sharpness), splat(1))


cdef inline f64x2 log_likelihood(
    const Statistics* stats, const f64x4* numbers, Py_ssize_t first_class, Likelihood likelihood
) noexcept nogil:
    cdef Py_ssize_t n_blocks = stats.n_blocks, start = 0, block
    cdef const Gaussians* first = stats.gaussians + first_class * n_blocks
    cdef f64x4 distances0 = splat(0), distances1 = splat(0), sharpness0, sharpness1
    cdef f64x2 squared = likelihood.factor * likelihood.factor
    cdef f64x2 twice = likelihood.logs + likelihood.logs
    while True:
        sharpness0 = splat(1)
        sharpness1 = splat(1)
        for block in range(start, min(start + 12, n_blocks)):
            weigh_block(first + block, numbers[block], &distances0, &sharpness0)
            weigh_block(first + n_blocks + block, numbers[block], &distances1, &sharpness1)
        twice = twice + log2x(squared * lane_products(sharpness0, sharpness1))
        start += 12
        if start >= n_blocks:
            break
        squared = splat2(1)
    return (twice - lane_sums(smaller(distances0, splat(1e300)), smaller(distances1, splat(1e300)))) * 0.5


cdef inline void bayes_scores(
    Statistics* stats, const Categories* categories, const double* prior, Py_ssize_t n_classes, const Row* row,
    double learned, double* scores, double* work,
) noexcept nogil:
    """Each class's log probability, up to a constant. A `learned` weight, for two classes only, is also added
    to the row's categories."""
    cdef const f64x4* numbers = numbers_for(stats, row, work)
    cdef Likelihood likelihood
    cdef f64x2 pair
    cdef Py_ssize_t label
    for label in range(0, n_classes, 2):
        likelihood.logs = splat2(0)
        likelihood.factor = (<const f64x2*>(prior + label))[0] * 1e-32 + 1e-70  # weights stay below 1e32
        if n_classes == 2 and learned > 0:
            weigh_categories(stats, categories, row, 0, learned, True, &likelihood)
        else:
            weigh_categories(stats, categories, row, label, 0, False, &likelihood)
        pair = log_likelihood(stats, numbers, label, likelihood)
        scores[label] = lane(pair, 0) if prior[label] > 0 else -INFINITY
        scores[label + 1] = lane(pair, 1) if prior[label + 1] > 0 else -INFINITY
