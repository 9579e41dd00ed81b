# One tree's test-then-train loop. It is compiled once for each instruction set.

from libc.stdint cimport int32_t, uint64_t

from feat_core._adaptation cimport watch_path
from feat_core._budget cimport REVIEW_PERIOD, enforce_limit
from feat_core._criteria cimport Criterion
from feat_core._growth cimport add_category_branch, attempt_split
from feat_core._leaves cimport Verdict, score_leaf, train_leaf, write_probabilities
from feat_core._nodes cimport EACH_CATEGORY, LEAF, NO_NODE, Node, Tree, find_leaf, heaviest_child, own_child
from feat_core._rows cimport Job, Row, read_row
from feat_core._settings cimport next_uniform
from feat_core._splitter cimport Candidate, rate_features
from feat_core._statistics cimport Statistics
from feat_core._vectors cimport exponential, lane, splat


cdef int32_t ask(Tree* tree, int32_t top, const Row* row, double* probabilities) noexcept nogil:
    cdef const Node* node = tree.nodes + find_leaf(tree, top, row)
    cdef Verdict verdict = score_leaf(tree, node, row, False)
    if probabilities != NULL:
        write_probabilities(tree, node, verdict, probabilities)
    return verdict.best


cdef inline int32_t teach_subtree(
    Tree* tree, int32_t top, const Row* row, double weight, double* probabilities
) noexcept nogil:
    """Returns what the subtree predicted before it learned the row."""
    cdef int32_t current = top, best = -1, child
    cdef Node* node = tree.nodes + top
    cdef Verdict verdict
    while node.kind != LEAF:
        child = own_child(node, row)
        if child == NO_NODE:
            if node.kind == EACH_CATEGORY and row.codes[node.feature] != 0:
                if best < 0:
                    best = ask(tree, current, row, probabilities)
                child = add_category_branch(tree, current, row)
                node = tree.nodes + current
            if child == NO_NODE:
                child = heaviest_child(tree, node)
        node.taken = child
        node.weight += weight
        current = child
        node = tree.nodes + current
    node.weight += weight
    verdict = score_leaf(tree, node, row, True)
    if best < 0:
        best = verdict.best
        if probabilities != NULL:
            write_probabilities(tree, node, verdict, probabilities)
    if watch_path(tree, top, best != row.label):
        if train_leaf(tree, tree.nodes + current, row, weight, verdict):
            attempt_split(tree, current)
    return best


cdef inline int32_t teach(Tree* tree, const Row* row, double weight, double* probabilities) noexcept nogil:
    cdef int32_t top = tree.root, best = -1, predicted
    while True:
        predicted = teach_subtree(tree, top, row, weight, probabilities)
        best = predicted if best < 0 else best
        top = tree.waiting
        if top == NO_NODE:
            break
        tree.waiting = tree.nodes[top].next
        probabilities = NULL
    tree.n_rows += 1
    if tree.account.bytes > tree.limit or (tree.n_rows % REVIEW_PERIOD == 0 and tree.n_resting > 0):
        enforce_limit(tree)
    return best


cdef inline int32_t poisson(uint64_t* random, double mean, double chance_of_zero) noexcept nogil:
    cdef double left = next_uniform(random), chance = chance_of_zero
    cdef int32_t count = 0
    while left >= chance and count < 1000:
        left -= chance
        count += 1
        chance *= mean / count
    return count


cdef void run(Tree* tree, const Job* job, int32_t* predictions, double* probabilities) noexcept nogil:
    """`probabilities` may be NULL. It has a row for each asked row, and a column for each class."""
    cdef double bagging_rate = tree.settings.bagging_rate, weight = 0
    cdef double chance_of_zero = lane(exponential(splat(-bagging_rate)), 0) if bagging_rate > 0 else 0
    cdef int32_t positive = tree.schema.positive, best
    cdef bint same = job.asked == job.taught
    cdef Py_ssize_t i
    cdef Row asked, taught
    for i in range(job.n_rows):
        if job.taught != NULL:
            read_row(job.taught, i, positive, &taught)
            weight = taught.weight
            if bagging_rate > 0 and weight > 0:
                weight *= poisson(&tree.random, bagging_rate, chance_of_zero)
        if job.asked != NULL and not (same and weight > 0):
            read_row(job.asked, i, positive, &asked)
            predictions[i] = ask(tree, tree.root, &asked, probabilities)
        if weight > 0:
            best = teach(tree, &taught, weight, probabilities if same else NULL)
            if same:
                predictions[i] = best
        if probabilities != NULL:
            probabilities += tree.schema.n_classes


cdef void rate(
    const Statistics* stats, const Criterion* criterion, bint binary, Candidate* candidates, double* work
) noexcept nogil:
    rate_features(stats, criterion, binary, candidates, work)


cdef Kernel kernel() noexcept nogil:
    return Kernel(run, rate, ask)
