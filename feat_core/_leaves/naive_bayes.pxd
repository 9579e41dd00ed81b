# cython: boundscheck=False, wraparound=False, cdivision=True
"""The leaf models "nb" and "nba": naive Bayes, or whichever of it and the majority has been right more often here.

Priors and categories are always exact. Numbers are scored from `densities`.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from feat_core._common.rows cimport Row
from feat_core._common.schema cimport Schema
from feat_core._common.settings cimport BAYES, Settings
from feat_core._common.simd cimport f64x2, f64x4, lane, narrow, splat, splat2, unit_pairs, unlikely
from feat_core._leaves.bayes_many cimport class_scores
from feat_core._leaves.bayes_pair cimport Odds, exact_log_odds, likelier_by_bayes, weigh_row, write_probabilities
from feat_core._leaves.category_odds cimport Lesson
from feat_core._leaves.densities cimport note_outcome, note_row
from feat_core._leaves.leaf cimport Context, Leaf, count_row, majority_score, pad_probabilities
from feat_core._leaves.scores cimport softmax
from feat_core._leaves.statistics cimport Statistics, divisor_of, numbers_for, statistics_add


cdef inline Lesson no_lesson() noexcept nogil:
    return Lesson(False, False, 0, 0, 0, 0, splat(0))


cdef inline double least_lead_for(const Settings* settings) noexcept nogil:
    return -INFINITY if settings.leaf_model == BAYES else 0


cdef inline bint trusts_bayes(const Context* context, const Leaf* leaf) noexcept nogil:
    return leaf.bayes_lead >= least_lead_for(context.settings)


cdef inline bint is_usual_pair(const Statistics* stats) noexcept nogil:
    """Of an up-to-date leaf of two classes, for a whole run of rows."""
    return stats != NULL and stats.complete and stats.totals[0] + stats.totals[1] < 1e12 - 100


cdef inline Odds weigh_any_pair(
    Statistics* stats, const Schema* schema, const double* prior, const Row* row, double* work
) noexcept nogil:
    return weigh_row(stats, schema, prior, row, numbers_for(stats, row, work), False, no_lesson())


cdef inline void bayes_scores(
    Statistics* stats, const Schema* schema, const double* prior, const Row* row, double* scores, double* work
) noexcept nogil:
    """Each class's log probability, up to a constant."""
    if stats.shape.n_outputs > 1:
        class_scores(stats, schema.categories, prior, row, True, scores, work)
    else:
        scores[0], scores[1] = 0, exact_log_odds(weigh_any_pair(stats, schema, prior, row, work))


cdef inline int32_t decide_pair(Odds odds, double* probabilities) noexcept nogil:
    if probabilities != NULL:
        write_probabilities(odds, probabilities)
    return likelier_by_bayes(odds)


cdef inline int32_t predict_by_bayes(
    const Context* context, const Leaf* leaf, const Row* row, double* probabilities
) noexcept nogil:
    cdef Py_ssize_t n_known = min(leaf.n_classes, context.schema.n_classes), label
    cdef const Schema* schema = context.schema
    cdef double* scores = context.scores
    cdef int32_t best
    if leaf.n_classes == 2:
        best = decide_pair(
            weigh_any_pair(leaf.statistics, schema, leaf.counts, row, context.work),
            NULL if probabilities == NULL else scores,
        )
    else:
        best = class_scores(
            leaf.statistics, schema.categories, leaf.counts, row, probabilities != NULL, scores, context.work
        )
        if probabilities != NULL:
            softmax(scores, n_known)
    if probabilities != NULL:
        for label in range(n_known):
            probabilities[label] = scores[label] if n_known > 1 else 1
        pad_probabilities(context.schema, n_known, probabilities)
    return best


cdef inline int32_t bayes_score(
    const Context* context, const Leaf* leaf, const Row* row, double* probabilities
) noexcept nogil:
    cdef Statistics* stats = leaf.statistics
    cdef const Schema* schema = context.schema
    if stats == NULL or not trusts_bayes(context, leaf):
        return majority_score(context, leaf, probabilities)
    if leaf.version == context.schema.version and context.schema.n_classes == 2 and is_usual_pair(stats):
        return decide_pair(
            weigh_row(stats, schema, leaf.counts, row, <const f64x4*>row.numbers, True, no_lesson()), probabilities
        )
    return predict_by_bayes(context, leaf, row, probabilities)


cdef inline void refresh_if_due(const Context* context, Statistics* stats) noexcept nogil:
    if unlikely(stats.schedule.n_rows >= stats.schedule.refresh_row):
        context.refresh(stats, context.settings.refresh_period)


cdef inline int32_t bayes_learn(
    const Context* context, Leaf* leaf, const Row* row, double weight, double* probabilities
) noexcept nogil:
    cdef Statistics* stats = leaf.statistics
    cdef bint trusts = stats != NULL and trusts_bayes(context, leaf)
    cdef int32_t majority = majority_score(context, leaf, NULL if trusts else probabilities), bayes = majority
    if stats != NULL:
        bayes = predict_by_bayes(context, leaf, row, probabilities if trusts else NULL)
    count_row(leaf, leaf.n_classes, row, weight)
    if stats == NULL:
        return majority
    cdef Py_ssize_t n_classes = leaf.n_classes, i
    note_row(&stats.schedule, stats.totals[row.label] == 0)
    statistics_add(stats, row, weight, context.work)
    for i in range(stats.shape.n_tables if n_classes == 2 else 0):
        if row.codes[stats.tables[i].feature] == 0:
            (<f64x2*>stats.divisors)[i] = divisor_of(stats.tables + i, context.schema)
    leaf.bayes_lead += weight * ((bayes == row.label) - (majority == row.label))
    note_outcome(&stats.schedule, bayes != row.label)
    refresh_if_due(context, stats)
    return bayes if trusts else majority


cdef inline int32_t judge_pair(
    const Context* context, Leaf* leaf, Odds odds, size_t label, double weight, double* probabilities
) noexcept nogil:
    """Returns the leaf's prediction, and keeps the score between naive Bayes and the majority."""
    cdef size_t bayes = decide_pair(odds, probabilities), majority = lane(odds.prior, 1) > lane(odds.prior, 0)
    cdef size_t trusts = trusts_bayes(context, leaf), wrong = bayes ^ label
    if probabilities != NULL and not trusts:
        (<f64x2*>probabilities)[0] = odds.prior / splat2(lane(odds.prior, 0) + lane(odds.prior, 1))
    leaf.bayes_lead += weight * <Py_ssize_t>((majority ^ label) - wrong)
    note_outcome(&leaf.statistics.schedule, wrong)
    return majority ^ (trusts & (majority ^ bayes))


cdef inline int32_t bayes_learn_pair(
    const Context* context, Leaf* leaf, const Row* row, double weight, double* probabilities, bint has_groups
) noexcept nogil:
    """`bayes_learn` in one pass, with the same bits, where `is_usual_pair` holds."""
    cdef Statistics* stats = leaf.statistics
    cdef Lesson lesson = Lesson(True, has_groups, row.label, 2, weight, 0, unit_pairs(row.label) * weight)
    cdef double* totals = stats.totals
    note_row(&stats.schedule, not totals[row.label] > 0)
    if has_groups and row.group_cell >= 0:
        lesson.group_cell, lesson.group_weight = 2 + row.group_cell, weight
        totals[lesson.group_cell] += weight
    cdef Odds odds = weigh_row(stats, context.schema, leaf.counts, row, <const f64x4*>row.numbers, True, lesson)
    count_row(leaf, 2, row, weight)
    (<f64x2*>totals)[0] = (<f64x2*>totals)[0] + narrow(lesson.added)
    cdef int32_t best = judge_pair(context, leaf, odds, row.label, weight, probabilities)
    refresh_if_due(context, stats)
    return best
