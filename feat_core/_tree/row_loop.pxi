# One tree's test-then-train loop. It is compiled once for each instruction set.

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int32_t

from feat_core._common.random cimport draw_poisson
from feat_core._common.rows cimport Job, Row, Rows, read_row
from feat_core._common.settings cimport LOGISTIC, MAJORITY_OR_BAYES, WATCH_NONE
from feat_core._common.simd cimport unlikely
from feat_core._leaves.leaf cimport Verdict, score_leaf, train_leaf, write_probabilities
from feat_core._leaves.pairs cimport is_bayes_pair, is_logistic_pair, teach_bayes_pair, teach_logistic_pair
from feat_core._leaves.statistics cimport Statistics
from feat_core._tree.alternates cimport watch_path
from feat_core._tree.criteria cimport Criterion
from feat_core._tree.growth cimport add_category_branch, attempt_split
from feat_core._tree.memory_cap cimport REVIEW_PERIOD, enforce_limit, wake_if_room
from feat_core._tree.nodes cimport LEAF, NO_NODE, Kernel, Node, Tree, end_grace_period, find_leaf, next_child
from feat_core._tree.splitter cimport Candidate, rate_features

cdef enum:
    ROWS_AHEAD = 128

cdef enum:
    NO_SHORT_CUT, BAYES_PAIR, LOGISTIC_PAIR


cdef int32_t predict(Tree* tree, int32_t top, const Row* row, double* probabilities) noexcept nogil:
    cdef const Node* node = tree.nodes + find_leaf(tree, top, row)
    cdef Verdict verdict = score_leaf(tree, node, row, False)
    if probabilities != NULL:
        write_probabilities(tree, node, verdict, probabilities)
    return verdict.best


cdef int32_t learn_at_leaf(Tree* tree, int32_t leaf, Row row, double weight, double* probabilities) noexcept nogil:
    """Any leaf. It is called through the kernel, so that it stays out of the short cuts' loops."""
    cdef Node* node = tree.nodes + leaf
    cdef Verdict verdict = score_leaf(tree, node, &row, True)
    if probabilities != NULL:
        write_probabilities(tree, node, verdict, probabilities)
    train_leaf(tree, node, &row, weight, verdict)
    return verdict.best


cdef int32_t go_to_leaf(Tree* tree, int32_t current, Row row, int32_t* best, double* probabilities) noexcept nogil:
    """A category with no branch gets one. The row is predicted first, into `best`, as the tree was."""
    cdef int32_t child
    while tree.nodes[current].kind != LEAF:
        child = next_child(tree.nodes + current, row.numbers, row.codes)
        if unlikely(child == NO_NODE):
            best[0] = tree.kernel.predict(tree, current, &row, probabilities) if best[0] < 0 else best[0]
            child = add_category_branch(tree, current, &row)
        current = tree.nodes[current].heaviest if child == NO_NODE else child
    return current


cdef inline int32_t teach(
    Tree* tree, int short_cut, int32_t current, const Row* row, double weight, double* probabilities
) noexcept nogil:
    """Teaches the tree, then each alternate on the row's path. Returns what the tree predicted."""
    cdef int32_t top = tree.root, best = -1, predicted, earlier
    cdef Node* node
    while True:
        earlier = -1
        if unlikely(tree.nodes[current].kind != LEAF):
            current = go_to_leaf(tree, current, row[0], &earlier, probabilities)
            probabilities = probabilities if earlier < 0 else NULL
        node = tree.nodes + current
        if short_cut == BAYES_PAIR and is_bayes_pair(tree, node):
            predicted = teach_bayes_pair(tree, node, row, weight, probabilities)
        elif short_cut == LOGISTIC_PAIR and is_logistic_pair(tree, node, row):
            predicted = teach_logistic_pair(tree, node, row, weight, probabilities)
        else:
            predicted = tree.kernel.learn_at_leaf(tree, current, row[0], weight, probabilities)
        predicted = predicted if earlier < 0 else earlier
        best = predicted if best < 0 else best
        if tree.settings.watch == WATCH_NONE or watch_path(tree, top, current, predicted != row.label):
            if unlikely(tree.nodes[current].since_attempt >= tree.settings.grace_period):
                end_grace_period(tree, current)
                if tree.nodes[current].resting:
                    wake_if_room(tree, current)
                elif tree.nodes[current].version == tree.schema.version:
                    attempt_split(tree, current)
        if not unlikely(tree.waiting != NO_NODE):
            break
        top = current = tree.waiting
        tree.waiting = tree.nodes[top].next
        probabilities = NULL
    tree.n_rows += 1
    if unlikely(tree.account.bytes > tree.limit or (tree.n_resting > 0 and tree.n_rows % REVIEW_PERIOD == 0)):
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
            if not unlikely(child == NO_NODE):
                reached[i], moving[n_left] = child, i
                n_left += nodes[child].kind != LEAF
        n_moving = n_left


cdef inline void run_rows(
    Tree* tree, int short_cut, bint same, const Job* job, int32_t* predictions, double* probabilities
) noexcept nogil:
    """`same`: each row is asked and then taught. It and `short_cut` are constants, so each gets its own loop."""
    cdef Rows rows = (job.to_learn if job.to_learn != NULL else job.to_predict)[0]
    cdef bint bags = tree.settings.bagging_rate > 0, teaches = same or job.to_learn != NULL
    cdef int32_t positive = tree.schema.positive, best
    cdef int32_t reached[ROWS_AHEAD]
    cdef Py_ssize_t first = 0, end = 0, i
    cdef double weight
    cdef Row row, other
    for i in range(job.n_rows):
        if unlikely(i == end or tree.rerouted):
            first, end, tree.rerouted = i, min(i + ROWS_AHEAD, job.n_rows), False
            route_ahead(tree, job.to_learn if teaches else job.to_predict, first, end - first, reached)
        read_row(&rows, i, positive, &row)
        weight = row.weight if teaches else 0
        if bags and weight > 0:
            weight *= draw_poisson(&tree.bagging, &tree.random)
        if not weight > 0 if same else job.to_predict != NULL:
            read_row(job.to_predict, i, positive, &other)
            best = tree.root if teaches and not same else reached[i - first]
            predictions[i] = tree.kernel.predict(tree, best, &other, probabilities)
        if weight > 0:
            best = teach(tree, short_cut, reached[i - first], &row, weight, probabilities if same else NULL)
            if same:
                predictions[i] = best
        if probabilities != NULL:
            probabilities += tree.schema.n_classes


cdef inline void run_either(
    Tree* tree, int short_cut, const Job* job, int32_t* predictions, double* probabilities
) noexcept nogil:
    if job.to_predict != job.to_learn:
        run_rows(tree, short_cut, False, job, predictions, probabilities)
    elif probabilities == NULL:
        run_rows(tree, short_cut, True, job, predictions, NULL)
    else:
        run_rows(tree, short_cut, True, job, predictions, probabilities)


cdef void run(Tree* tree, const Job* job, int32_t* predictions, double* probabilities) noexcept nogil:
    """`probabilities` may be NULL. It has a row for each asked row, and a column for each class."""
    if job.to_predict == NULL and job.to_learn == NULL:
        return
    if tree.schema.n_classes == 2 and tree.settings.leaf_model == MAJORITY_OR_BAYES:
        run_either(tree, BAYES_PAIR, job, predictions, probabilities)
    elif tree.schema.n_classes == 2 and tree.settings.leaf_model == LOGISTIC:
        run_either(tree, LOGISTIC_PAIR, job, predictions, probabilities)
    else:
        run_either(tree, NO_SHORT_CUT, job, predictions, probabilities)


cdef void rate(
    const Statistics* stats, const Criterion* criterion, bint binary, Candidate* candidates, double* work
) noexcept nogil:
    rate_features(stats, criterion, binary, candidates, work)


cdef Kernel kernel = Kernel(run, rate, predict, learn_at_leaf)
KERNEL = PyCapsule_New(&kernel, NULL, NULL)
