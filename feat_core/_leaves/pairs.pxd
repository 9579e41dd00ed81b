# cython: boundscheck=False, wraparound=False, cdivision=True
"""Short cuts for the usual leaf: two classes, and up to date. They give the same bits as `_leaves`."""

from libc.stdint cimport int32_t

from feat_core._common.rows cimport Row
from feat_core._common.schema cimport slots_per_row
from feat_core._common.simd cimport f64x2, f64x4
from feat_core._leaves.leaf cimport Verdict, count_row, write_probabilities
from feat_core._leaves.logistic cimport log_odds, step_pair
from feat_core._leaves.naive_bayes cimport (
    Likelihood, prior_likelihood, second_wins, weigh_categories, weigh_numbers, write_scores
)
from feat_core._leaves.scores cimport TIE, sigmoid_pair
from feat_core._leaves.statistics cimport Statistics, add_group_cell, add_numbers, one_of_pair, statistics_add
from feat_core._tree.nodes cimport Node, Tree


cdef inline bint is_bayes_pair(const Tree* tree, const Node* node) noexcept nogil:
    return node.version == tree.schema.version and node.statistics != NULL and node.statistics.complete


cdef inline int32_t teach_bayes_pair(
    Tree* tree, Node* node, const Row* row, double weight, double* probabilities
) noexcept nogil:
    """An adaptive naive Bayes leaf predicts the row and learns it, in one pass over the categories."""
    cdef Statistics* stats = node.statistics
    cdef const f64x4* numbers = <const f64x4*>row.numbers
    cdef f64x2 added = one_of_pair(row.label, weight)
    cdef Likelihood likelihood = prior_likelihood(node.counts)
    cdef int32_t majority = node.counts[1] > node.counts[0], trusts_bayes = node.bayes_lead >= 0, bayes
    weigh_categories(stats, tree.schema.categories, row, 0, added, True, &likelihood)
    weigh_numbers(stats, numbers, 0, &likelihood)
    bayes = second_wins(likelihood, node.counts)
    if probabilities != NULL:
        write_scores(likelihood, node.counts, tree.scores)
        write_probabilities(tree, node, Verdict(0, 0, 0, 2 * trusts_bayes), probabilities)
    (<f64x2*>stats.totals)[0] = (<f64x2*>stats.totals)[0] + added
    add_numbers(stats, row.label, numbers, weight, True)
    add_group_cell(stats, row, numbers, weight)
    count_row(node, 2, row, weight)
    node.bayes_lead += weight * ((bayes == row.label) - (majority == row.label))
    return majority ^ (trusts_bayes & (majority ^ bayes))


cdef inline bint is_logistic_pair(const Tree* tree, const Node* node, const Row* row) noexcept nogil:
    return (
        node.version == tree.schema.version and node.weights != NULL and row.weight <= 1
        and node.weights.n_slots >= tree.schema.n_slots
    )


cdef inline int32_t teach_logistic_pair(
    Tree* tree, Node* node, const Row* row, double weight, double* probabilities
) noexcept nogil:
    cdef Py_ssize_t n_used = slots_per_row(tree.schema)
    cdef double odds = log_odds(node.weights, row.slots, n_used, False)
    cdef double* found = tree.scores if probabilities == NULL else probabilities
    sigmoid_pair(odds, found)
    if node.statistics != NULL:
        statistics_add(node.statistics, row, weight, tree.work, False)
    count_row(node, 2, row, weight)
    step_pair(node.weights, row.slots, n_used, found, row.label, row.weight, <float>tree.settings.learning_rate)
    return odds > TIE
