# One tree's kernel, which hands a job's rows to its loops. It is compiled once for each instruction set.

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from feat_core._common.rows cimport Job, Row, Rows, read_row, rows_from
from feat_core._common.simd cimport unlikely
from feat_core._leaves.densities cimport plan_refresh, refresh_densities
from feat_core._leaves.models cimport learns_by_leaves, short_cut_for
from feat_core._leaves.statistics cimport Statistics
from feat_core._tree.criteria cimport Criterion
from feat_core._tree.memory_cap cimport REVIEW_PERIOD, enforce_limit
from feat_core._tree.nodes cimport Kernel, Tree, next_tree_review, review_heaviest
from feat_core._tree.routing cimport ROWS_AHEAD
from feat_core._tree.splitter cimport Candidate, rate_features

include "one_row.pxi"
include "stretch_loop.pxi"
include "leaf_loop.pxi"


cdef inline bint all_weigh_one(const double* weights, Py_ssize_t count) noexcept nogil:
    cdef uint64_t difference = 0, bits
    cdef Py_ssize_t i
    for i in range(count):
        memcpy(&bits, weights + i, sizeof(double))
        difference |= bits ^ 0x3FF0000000000000ULL
    return difference == 0


cdef inline bint is_plain(const Tree* tree, const Job* job) noexcept nogil:
    cdef bint bags = tree.settings.bagging_rate > 0 and not tree.schema.mixture
    if bags or tree.settings.revisit_period > 0 or (job.to_predict != NULL and job.to_predict != job.to_learn):
        return False
    return job.to_learn.weights[0] == 1 if job.n_rows == 1 else all_weigh_one(job.to_learn.weights, job.n_rows)


cdef void review(Tree* tree) noexcept nogil:
    review_heaviest(tree)
    if tree.n_resting > 0 and tree.n_rows % REVIEW_PERIOD == 0:
        enforce_limit(tree)


cdef void learn_rows(Tree* tree, const Job* job, int32_t* predictions, double* probabilities) noexcept nogil:
    cdef int32_t unwanted[ROWS_AHEAD]
    cdef int short_cut = short_cut_for(tree.settings, tree.schema)
    cdef bint plain = is_plain(tree, job)
    cdef bint by_leaves = plain and job.n_rows >= SHORTEST_ROUND and learns_by_leaves(tree.settings, tree.schema)
    cdef Loop loop = loop_for(tree, short_cut, plain)
    cdef Py_ssize_t first = 0, count, n_done
    cdef int64_t review_row
    cdef Stretch stretch
    stretch.predicts, stretch.course.ahead = job.to_predict != NULL, job.ahead
    stretch.apart = stretch.predicts and job.to_predict != job.to_learn
    while first < job.n_rows:
        review_row = next_tree_review(tree.n_rows)
        count = min(job.n_rows - first, review_row - tree.n_rows)
        stretch.course.rows = rows_from(job.to_learn, first)
        stretch.course.predictions = predictions + first if stretch.predicts else NULL
        stretch.course.probabilities = NULL if probabilities == NULL else probabilities + first * tree.schema.n_classes
        n_done = longest_round(tree, count) if by_leaves else 0
        if n_done > 0:
            n_done, count = learn_round(tree, &stretch.course, n_done), 1  # a row that it cannot take goes alone
        if n_done == 0:
            stretch.count = min(count, <Py_ssize_t>ROWS_AHEAD)
            stretch.to_predict = rows_from(job.to_predict, first) if stretch.apart else stretch.course.rows
            if not stretch.predicts:
                stretch.course.predictions = unwanted
            route(tree, &stretch.course.rows, stretch.count, stretch.reached)
            tree.rerouted = False
            n_done = loop(tree, &stretch)
        first += n_done
        if unlikely(tree.n_rows == review_row):
            review(tree)


cdef void predict_rows(Tree* tree, const Job* job, int32_t* predictions, double* probabilities) noexcept nogil:
    cdef int32_t reached[ROWS_AHEAD]
    cdef Py_ssize_t i
    cdef Rows rest
    cdef Row row
    for i in range(job.n_rows):
        if i % ROWS_AHEAD == 0:
            rest = rows_from(job.to_predict, i)
            route(tree, &rest, min(job.n_rows - i, <Py_ssize_t>ROWS_AHEAD), reached)
        read_row(job.to_predict, i, -1, &row)
        predictions[i] = tree.kernel.predict(tree, reached[i % ROWS_AHEAD], &row, probabilities)
        if probabilities != NULL:
            probabilities += tree.schema.n_classes


cdef void run(Tree* tree, const Job* job, int32_t* predictions, double* probabilities) noexcept nogil:
    """`probabilities` may be NULL. It has a row for each predicted row, and a column for each class."""
    if job.to_learn != NULL:
        learn_rows(tree, job, predictions, probabilities)
    elif job.to_predict != NULL:
        predict_rows(tree, job, predictions, probabilities)


cdef void rate(
    const Statistics* stats, const Criterion* criterion, bint binary, Candidate* candidates, double* work
) noexcept nogil:
    rate_features(stats, criterion, binary, candidates, work)


cdef void refresh(Statistics* stats, int64_t period) noexcept nogil:
    refresh_densities(stats, False)
    plan_refresh(&stats.schedule, stats.shape.n_classes, period)


cdef Kernel kernel = Kernel(run, rate, predict, learn, refresh)
KERNEL = PyCapsule_New(&kernel, NULL, NULL)
