# cython: boundscheck=False, wraparound=False, cdivision=True
"""How a leaf predicts and learns, under each leaf model."""

from libc.math cimport ceil
from libc.stdint cimport int32_t

from feat_core._common.rows cimport Row
from feat_core._common.schema cimport slots_per_row
from feat_core._common.settings cimport BAYES, MAJORITY_OR_BAYES
from feat_core._common.simd cimport f64x2
from feat_core._leaves.logistic cimport logistic_scores, logistic_step
from feat_core._leaves.naive_bayes cimport bayes_scores
from feat_core._leaves.scores cimport best_class, shares, softmax
from feat_core._leaves.statistics cimport add_to_pair, one_of_pair, statistics_add
from feat_core._tree.nodes cimport Node, Tree, fit_leaf


cdef enum:
    MAX_STEPS = 16


cdef struct Verdict:
    int32_t best
    int32_t majority
    int32_t bayes
    int32_t n_scores   # how many of `tree.scores` hold the leaf's answer, or 0 if it goes by the counts


cdef inline int32_t logistic_probabilities(
    Tree* tree, const Node* node, const Row* row, int32_t* best
) noexcept nogil:
    cdef int32_t n_scores = logistic_scores(node.weights, tree.schema, row.slots, tree.scores)
    best[0] = best_class(tree.scores, n_scores) if tree.schema.n_classes > 1 else 0
    softmax(tree.scores, n_scores)
    return n_scores


cdef inline Verdict score_leaf(Tree* tree, const Node* node, const Row* row, bint learning) noexcept nogil:
    cdef Verdict verdict = Verdict(0, 0, 0, 0)
    cdef int32_t model = tree.settings.leaf_model
    cdef bint trusts_bayes = model == BAYES or (model == MAJORITY_OR_BAYES and node.bayes_lead >= 0)
    cdef Py_ssize_t n_classes = node.n_classes, label
    if node.weights != NULL:
        verdict.n_scores = logistic_probabilities(tree, node, row, &verdict.best)
        return verdict
    for label in range(1, n_classes):
        verdict.majority = label if node.counts[label] > node.counts[verdict.majority] else verdict.majority
    verdict.best = verdict.bayes = verdict.majority
    if node.statistics != NULL and (trusts_bayes or (learning and model == MAJORITY_OR_BAYES)):
        bayes_scores(node.statistics, tree.schema.categories, node.counts, n_classes, row, tree.scores, tree.work)
        verdict.bayes = best_class(tree.scores, n_classes)
        verdict.best = verdict.bayes if trusts_bayes else verdict.majority
        verdict.n_scores = n_classes if trusts_bayes else 0
    return verdict


cdef inline void write_probabilities(
    Tree* tree, const Node* node, Verdict verdict, double* probabilities
) noexcept nogil:
    cdef int32_t n_classes = tree.schema.n_classes, label
    cdef int32_t n_known = min(verdict.n_scores or node.n_classes, n_classes)
    if verdict.n_scores == 0 and n_known > 0:
        shares(node.counts, n_known, probabilities)
    elif n_known > 1:
        if node.weights == NULL:
            softmax(tree.scores, n_known)
        for label in range(n_known):
            probabilities[label] = tree.scores[label]
    else:  # one class is known, or this leaf has learned nothing
        n_known = n_classes
        for label in range(n_classes):
            probabilities[label] = 1.0 / n_classes
    for label in range(n_known, n_classes):
        probabilities[label] = 0


cdef inline void train_logistic(Tree* tree, Node* node, const Row* row, bint scored) noexcept nogil:
    """AdaGrad cancels the size of a gradient, so a heavy row takes several steps instead.

    A forest's bagging weight is left out. It varies the splits, but here it would only add noise.
    """
    cdef int32_t n_steps = 1, step, best
    cdef double scale = row.weight
    if row.weight > 1:
        n_steps = <int32_t>ceil(min(row.weight, <double>MAX_STEPS))
        scale /= n_steps
    for step in range(n_steps):
        if step > 0 or not scored:
            logistic_probabilities(tree, node, row, &best)
        logistic_step(
            node.weights, row.slots, slots_per_row(tree.schema), tree.scores, row.label, scale,
            <float>tree.settings.learning_rate,
        )


cdef inline void count_row(Node* node, Py_ssize_t n_classes, const Row* row, double weight) noexcept nogil:
    cdef double* counts = node.counts
    cdef f64x2 added = one_of_pair(row.label, weight)
    cdef Py_ssize_t label = row.label if n_classes > 2 else 0
    add_to_pair(counts, label, added)
    add_to_pair(counts + n_classes, label, added)
    if row.group_cell >= 0:
        counts[2 * n_classes + row.group_cell] += weight
    node.since_attempt += weight


cdef inline void train_leaf(Tree* tree, Node* node, const Row* row, double weight, Verdict verdict) noexcept nogil:
    cdef int32_t model = tree.settings.leaf_model
    cdef bint fitted = node.version == tree.schema.version
    if not fitted and not fit_leaf(tree, node):
        return
    count_row(node, node.n_classes, row, weight)
    if node.weights != NULL:
        train_logistic(tree, node, row, fitted)
    if node.statistics != NULL:
        statistics_add(node.statistics, row, weight, tree.work, model == BAYES or model == MAJORITY_OR_BAYES)
        node.bayes_lead += weight * ((verdict.bayes == row.label) - (verdict.majority == row.label))
