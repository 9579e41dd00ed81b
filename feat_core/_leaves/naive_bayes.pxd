# cython: boundscheck=False, wraparound=False, cdivision=True
"""Naive Bayes at a leaf, two classes at a time.

Likelihoods are multiplied, and moved into a logarithm only before they could underflow or overflow,
so that a row usually costs one logarithm.
"""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t

from feat_core._common.rows cimport Row
from feat_core._common.schema cimport Categories
from feat_core._common.simd cimport (
    f64x2, f64x4, is_known, keep, lane, lane_products, lane_sums, larger, logarithm, narrow, rough_log_ratio,
    smaller, splat, splat2, unlikely, widen
)
from feat_core._leaves.scores cimport TIE
from feat_core._leaves.statistics cimport Gaussians, Statistics, Table, numbers_for


cdef struct Likelihood:  # of two classes: exp(logs) · factor. `weigh_numbers` leaves its square
    f64x2 logs
    f64x2 factor


cdef inline Likelihood prior_likelihood(const double* prior) noexcept nogil:
    return Likelihood(splat2(0), (<const f64x2*>prior)[0] * 1e-32 + 1e-70)  # weights stay below 1e32


cdef inline f64x2 log2x(f64x2 x) noexcept nogil:
    return narrow(logarithm(widen(x)))


cdef inline void multiply(Likelihood* likelihood, f64x2 factor) noexcept nogil:
    """`factor` is above 1e-200."""
    likelihood.factor = likelihood.factor * factor
    if unlikely(min(lane(likelihood.factor, 0), lane(likelihood.factor, 1)) < 1e-108):
        likelihood.logs = likelihood.logs + log2x(likelihood.factor)
        likelihood.factor = splat2(1)


cdef inline f64x2 weigh_tables(
    Statistics* stats, Py_ssize_t first, Py_ssize_t end, const Categories* categories, const Row* row,
    Py_ssize_t first_class, f64x2 added, bint learns,
) noexcept nogil:
    cdef f64x2 total = (<const f64x2*>(stats.totals + first_class))[0], count
    cdef f64x2 above = splat2(1), below = splat2(1)
    cdef Py_ssize_t n_cells = stats.n_cells, i, feature, code
    cdef const Table* tables = stats.tables
    cdef double* cells
    for i in range(first, end):
        feature = i if learns else tables[i].feature
        code, cells = row.codes[feature], tables[i].cells + first_class
        count = splat2(0)
        if learns or code <= tables[i].room:
            count = (<f64x2*>(cells + code * n_cells))[0]
        if not unlikely(code == 0):
            below = below * ((total - (<f64x2*>cells)[0]) + categories[feature].smoothing)
            above = above * (count + 1.0)
        if learns:
            (<f64x2*>(cells + code * n_cells))[0] = count + added
    return above / below


cdef inline void weigh_categories(
    Statistics* stats, const Categories* categories, const Row* row, Py_ssize_t first_class, f64x2 added,
    bint learns, Likelihood* likelihood,
) noexcept nogil:
    """With `learns` it also counts the row, while each cell is at hand. The leaf must then be complete."""
    cdef Py_ssize_t n_tables = stats.shape.n_tables, first = 0, end
    cdef Py_ssize_t run = 9  # factors that a double can hold
    if n_tables <= run:
        multiply(likelihood, weigh_tables(stats, 0, n_tables, categories, row, first_class, added, learns))
        return
    if stats.totals[first_class] + stats.totals[first_class + 1] < 1e9:
        run = 20
    while first < n_tables:
        end = min(first + run, n_tables)
        multiply(likelihood, weigh_tables(stats, first, end, categories, row, first_class, added, learns))
        first = end


cdef inline void weigh_block(const Gaussians* g, f64x4 x, f64x4* distances, f64x4* sharpness) noexcept nogil:
    cdef f64x4 offset = x - g.mean
    distances[0] = distances[0] + larger(offset * offset * g.precision, splat(0))
    sharpness[0] = sharpness[0] * larger(keep(is_known(x), g.sharpness), splat(1))


cdef inline void weigh_numbers(
    const Statistics* stats, const f64x4* numbers, Py_ssize_t first_class, Likelihood* likelihood
) noexcept nogil:
    cdef Py_ssize_t n_blocks = stats.n_blocks, block
    cdef const Gaussians* first = stats.gaussians + first_class * n_blocks
    cdef f64x4 distances0 = splat(0), distances1 = splat(0), sharpness0 = splat(1), sharpness1 = splat(1)
    cdef f64x2 squared = likelihood.factor * likelihood.factor
    cdef f64x2 twice = likelihood.logs + likelihood.logs
    cdef Py_ssize_t room = 12  # blocks whose sharpness a double can hold
    for block in range(n_blocks):
        if unlikely(block == room):
            twice = twice + log2x(squared * lane_products(sharpness0, sharpness1))
            squared, sharpness0, sharpness1, room = splat2(1), splat(1), splat(1), room + 12
        weigh_block(first + block, numbers[block], &distances0, &sharpness0)
        weigh_block(first + n_blocks + block, numbers[block], &distances1, &sharpness1)
    likelihood.factor = squared * lane_products(sharpness0, sharpness1)
    likelihood.logs = twice - lane_sums(smaller(distances0, splat(1e300)), smaller(distances1, splat(1e300)))


cdef inline void write_scores(Likelihood squared, const double* prior, double* scores) noexcept nogil:
    cdef f64x2 pair = (squared.logs + log2x(squared.factor)) * 0.5
    scores[0] = lane(pair, 0) if prior[0] > 0 else -INFINITY
    scores[1] = lane(pair, 1) if prior[1] > 0 else -INFINITY


cdef inline bint second_wins(Likelihood squared, const double* prior) noexcept nogil:
    """What `write_scores` would show. A rough logarithm settles all but the closest rows."""
    cdef double lead = (lane(squared.logs, 1) - lane(squared.logs, 0)) + rough_log_ratio(squared.factor)
    cdef double scores[2]
    if unlikely(not fabs(lead) > 0.07 + 1e-14 * fabs(lane(squared.logs, 0))):
        write_scores(squared, prior, scores)
        return scores[1] > scores[0] + TIE
    return (prior[1] > 0) & ((lead > 0) | (prior[0] <= 0))


cdef inline void bayes_scores(
    Statistics* stats, const Categories* categories, const double* prior, Py_ssize_t n_classes, const Row* row,
    double* scores, double* work,
) noexcept nogil:
    """Each class's log probability, up to a constant."""
    cdef const f64x4* numbers = numbers_for(stats, row, work)
    cdef Likelihood likelihood
    cdef Py_ssize_t label
    for label in range(0, n_classes, 2):
        likelihood = prior_likelihood(prior + label)
        weigh_categories(stats, categories, row, label, splat2(0), False, &likelihood)
        weigh_numbers(stats, numbers, label, &likelihood)
        write_scores(likelihood, prior + label, scores + label)
