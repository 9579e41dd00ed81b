# One tree's test-then-train loop. It is compiled once for each instruction set.

from libc.stdint cimport int32_t, uint64_t

from feat_core._adaptation cimport watch_path
from feat_core._budget cimport REVIEW_PERIOD, enforce_limit
from feat_core._criteria cimport Criterion
from feat_core._growth cimport add_category_branch, attempt_split
from feat_core._leaves cimport Verdict, score_leaf, train_leaf, write_probabilities
from feat_core._nodes cimport LEAF, NO_NODE, Node, Tree, end_grace_period, find_leaf, next_child
from feat_core._rows cimport Job, Row, Rows, read_row
from feat_core._settings cimport WATCH_NONE, next_uniform
from feat_core._splitter cimport Candidate, rate_features
from feat_core._statistics cimport Statistics
from feat_core._vectors cimport exponential, lane, splat, unlikely_true

cdef enum:
    ROWS_AHEAD = 128


cdef int32_t ask(Tree* tree, int32_t top, const Row* row, double* probabilities) noexcept nogil:
    cdef const Node* node = tree.nodes + find_leaf(tree, top, row)
    cdef Verdict verdict = score_leaf(tree, node, row, 0)
    if probabilities != NULL:
        write_probabilities(tree, node, verdict, probabilities)
    return verdict.best


cdef inline int32_t teach_subtree(
    Tree* tree, int32_t top, int32_t current, const Row* row, double weight, double* probabilities
) noexcept nogil:
    """Returns what the subtree predicted before it learned the row, which is known to reach `current`."""
    cdef int32_t best = -1, child
    cdef Node* node = tree.nodes + current
    cdef Verdict verdict
    while node.kind != LEAF:
        child = next_child(node, row.numbers, row.codes)
        if unlikely_true(child == NO_NODE):
            best = ask(tree, current, row, probabilities) if best < 0 else best
            child = add_category_branch(tree, current, row)
        current = tree.nodes[current].heaviest if child == NO_NODE else child
        node = tree.nodes + current
    verdict = score_leaf(tree, node, row, weight)
    if best < 0:
        best = verdict.best
        if probabilities != NULL:
            write_probabilities(tree, node, verdict, probabilities)
    cdef bint grace_is_over = train_leaf(tree, node, row, weight, verdict)
    if tree.settings.watch == WATCH_NONE or watch_path(tree, top, current, best != row.label):
        if unlikely_true(grace_is_over):
            end_grace_period(tree, current)
            if tree.nodes[current].statistics != NULL:
                attempt_split(tree, current)
    return best


cdef inline int32_t teach(
    Tree* tree, int32_t reached, const Row* row, double weight, double* probabilities
) noexcept nogil:
    cdef int32_t top = tree.root, best = -1, predicted
    while True:
        predicted = teach_subtree(tree, top, reached, row, weight, probabilities)
        best = predicted if best < 0 else best
        if not unlikely_true(tree.waiting != NO_NODE):
            break
        top = reached = tree.waiting
        tree.waiting = tree.nodes[top].next
        probabilities = NULL
    tree.n_rows += 1
    if tree.account.bytes > tree.limit or (tree.n_resting > 0 and tree.n_rows % REVIEW_PERIOD == 0):
        enforce_limit(tree)
    return best


cdef void route_ahead(
    const Tree* tree, const Rows* rows, Py_ssize_t first, Py_ssize_t count, int32_t* reached
) noexcept nogil:
    """Takes many rows down a level at a time. One row's steps wait on each other; different rows' do not."""
    cdef int32_t moving[ROWS_AHEAD]
    cdef Py_ssize_t n_numbers = rows.n_numbers, n_codes = rows.n_codes, n_moving = count, n_left, k, i
    cdef const double* numbers = rows.numbers + first * n_numbers
    cdef const int32_t* codes = rows.codes + first * n_codes
    cdef const Node* nodes = tree.nodes
    cdef int32_t child
    for i in range(count):
        reached[i], moving[i] = tree.root, i
    while n_moving > 0 and nodes[tree.root].kind != LEAF:
        n_left = 0
        for k in range(n_moving):
            i = moving[k]
            child = next_child(nodes + reached[i], numbers + i * n_numbers, codes + i * n_codes)
            if not unlikely_true(child == NO_NODE):
                reached[i], moving[n_left] = child, i
                n_left += nodes[child].kind != LEAF
        n_moving = n_left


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
    cdef double bagging_rate = tree.settings.bagging_rate, weight
    cdef double chance_of_zero = lane(exponential(splat(-bagging_rate)), 0) if bagging_rate > 0 else 0
    cdef int32_t positive = tree.schema.positive, best
    cdef int32_t reached[ROWS_AHEAD]
    cdef Rows* rows = job.taught if job.taught != NULL else job.asked
    cdef bint same = job.asked == rows, teaches = job.taught != NULL
    cdef Py_ssize_t first = 0, end = 0, i
    cdef Row row, other
    for i in range(job.n_rows if rows != NULL else 0):
        if unlikely_true(i == end or tree.rerouted):
            first, end, tree.rerouted = i, min(i + ROWS_AHEAD, job.n_rows), False
            route_ahead(tree, rows, first, end - first, reached)
        read_row(rows, i, positive, &row)
        weight = row.weight if teaches else 0
        if bagging_rate > 0 and weight > 0:
            weight *= poisson(&tree.random, bagging_rate, chance_of_zero)
        if job.asked != NULL and not (same and weight > 0):
            read_row(job.asked, i, positive, &other)
            predictions[i] = ask(tree, reached[i - first] if same else tree.root, &other, probabilities)
        if weight > 0:
            best = teach(tree, reached[i - first], &row, weight, probabilities if same else NULL)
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
