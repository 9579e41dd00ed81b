# One tree's test-then-train loop. It is compiled once for each instruction set.

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from feat_core._common.random cimport draw_poisson
from feat_core._common.rows cimport Job, Row, Rows, read_row, rows_from
from feat_core._common.settings cimport WATCH_NONE
from feat_core._common.simd cimport unlikely
from feat_core._leaves.densities cimport plan_refresh, refresh_densities
from feat_core._leaves.leaf cimport Context, Leaf
from feat_core._leaves.models cimport (
    BAYES_PAIR, FAIR_BAYES_PAIR, LOGISTIC_PAIR, MIXTURE_PAIR, NO_SHORT_CUT, learn_by_short_cut, learn_leaf, score_leaf,
    learns_by_leaves, short_cut_for, takes_short_cut
)
from feat_core._leaves.statistics cimport Statistics, has_room_for_row
from feat_core._tree.alternates cimport adapt_path, feed_path
from feat_core._tree.criteria cimport Criterion
from feat_core._tree.growth cimport add_category_branch, end_of_grace, revisit_split
from feat_core._tree.memory_cap cimport REVIEW_PERIOD, enforce_limit
from feat_core._tree.nodes cimport (
    LEAF, NO_NODE, Kernel, Tree, context_of, descend, find_leaf, fit_leaf, next_child, next_tree_review, review_heaviest
)
from feat_core._tree.revisits cimport teach_inner_nodes
from feat_core._tree.routing cimport ABREAST, ROWS_AHEAD, bytes_to_fetch, prefetch_leaf, route_ahead
from feat_core._tree.splitter cimport Candidate, rate_features

include "leaf_loop.pxi"


cdef struct Stretch:  # some rows of a job, in order
    Course course
    Rows to_predict
    bint predicts
    bint apart        # they are not the rows that are learned
    Py_ssize_t count
    int32_t reached[ROWS_AHEAD]


ctypedef Py_ssize_t (*Loop)(Tree*, const Stretch*) noexcept nogil


cdef int32_t predict(Tree* tree, int32_t top, const Row* row, double* probabilities) noexcept nogil:
    cdef Context context = context_of(tree)
    return score_leaf(&context, &tree.nodes[find_leaf(tree, top, row)].leaf, row, probabilities)


cdef int32_t teach_leaf(
    Tree* tree, int32_t* reached, const Row* row, double weight, double* probabilities
) noexcept nogil:
    """Any row, from any node on its path. It is predicted first, as the tree was, if the tree must change for it."""
    cdef Context context = context_of(tree)
    cdef int32_t current = reached[0], best = -1, child, later
    while tree.nodes[current].kind != LEAF:
        child = next_child(tree.nodes + current, row.numbers, row.codes)
        if unlikely(child == NO_NODE):
            best = tree.kernel.predict(tree, current, row, probabilities) if best < 0 else best
            child = add_category_branch(tree, current, row)
        current = tree.nodes[current].heaviest if child == NO_NODE else child
    cdef Leaf* leaf = &tree.nodes[current].leaf
    cdef bint fits = leaf.version == tree.schema.version
    if unlikely(not fits or (leaf.statistics != NULL and not has_room_for_row(leaf.statistics, row))):
        best = tree.kernel.predict(tree, current, row, probabilities) if best < 0 else best
        fits = fit_leaf(tree, tree.nodes + current, row)
    if fits:
        later = learn_leaf(&context, leaf, row, weight, probabilities if best < 0 else NULL)
        best = later if best < 0 else best
    reached[0] = current
    return best


cdef int32_t learn(
    Tree* tree, int32_t top, int32_t current, const Row* row, double weight, double* probabilities
) noexcept nogil:
    cdef int32_t best = teach_leaf(tree, &current, row, weight, probabilities)
    follow_up(tree, current, watch(tree, tree.settings.watch != WATCH_NONE, top, current, best != row.label))
    return best


cdef inline int32_t watch(Tree* tree, bint watches, int32_t top, int32_t leaf, bint error) noexcept nogil:
    return feed_path(tree, top, leaf, error) if watches else NO_NODE


cdef inline bint follow_up(Tree* tree, int32_t leaf, int32_t busy) noexcept nogil:
    """What follows a leaf's learning. Returns whether the tree may have changed."""
    if unlikely(busy != NO_NODE) and not adapt_path(tree, busy):
        return True
    if unlikely(tree.nodes[leaf].leaf.since_attempt >= tree.settings.grace_period):
        end_of_grace(tree, leaf)
        return True
    return busy != NO_NODE


cdef inline int32_t next_waiting(Tree* tree) noexcept nogil:
    cdef int32_t top = tree.waiting
    tree.waiting = tree.nodes[top].next
    return top


cdef inline int32_t learn_row(
    Tree* tree, int short_cut, bint watches, const Context* context, int32_t version, int32_t top, int32_t current,
    const Row* row, double weight, double* probabilities, bint* changed,
) noexcept nogil:
    """The subtree at `top` learns it, and then each alternate that waits. Returns what the first predicted."""
    cdef int32_t best = -1, predicted
    cdef Leaf* leaf
    cdef Row copy  # so that the row itself can stay in registers
    while True:
        leaf = &tree.nodes[current].leaf
        if unlikely(leaf.version != version or not takes_short_cut(short_cut, context, leaf, row)):
            copy, changed[0] = row[0], True
            predicted = tree.kernel.learn(tree, top, current, &copy, weight, probabilities)
        else:
            predicted = learn_by_short_cut(short_cut, context, leaf, row, weight, probabilities)
            changed[0] |= follow_up(tree, current, watch(tree, watches, top, current, predicted != row.label))
        if not watches:
            return predicted
        best = predicted if best < 0 else best
        if not unlikely(tree.waiting != NO_NODE):
            return best
        top, probabilities = next_waiting(tree), NULL
        current = descend(tree, top, row.numbers, row.codes)


cdef int32_t teach_path(Tree* tree, int32_t reached, const Row* row, double weight) noexcept nogil:
    """Not inline, so that the loops do not each hold a copy."""
    return teach_inner_nodes(tree, descend(tree, reached, row.numbers, row.codes), row, weight)


cdef inline bint must_route_again(Tree* tree) noexcept nogil:
    """After a row that may have changed the tree."""
    if tree.account.bytes > tree.limit:
        enforce_limit(tree)
    return tree.rerouted


cdef inline Py_ssize_t learn_stretch(
    Tree* tree, const Stretch* stretch, int short_cut, bint watches, bint plain
) noexcept nogil:
    """Returns how many rows it dealt with before the tree's routes changed.

    The last three arguments are constants, so that each use gets its own loop. A `plain` stretch has no bagging, and
    predicts the rows that it learns, each of weight 1.
    """
    cdef Rows rows = stretch.course.rows
    cdef Context context = context_of(tree)
    cdef bint apart = not plain and stretch.apart, changed
    cdef bint bags = not plain and tree.settings.bagging_rate > 0 and not tree.schema.mixture  # whose leaves draw
    cdef bint revisits = not plain and tree.settings.revisit_period > 0
    cdef const int32_t* reached = &stretch.reached[0]
    cdef int32_t* predictions = stretch.course.predictions
    cdef int32_t positive = tree.schema.positive, version = tree.schema.version, due = NO_NODE, best
    cdef Py_ssize_t count = stretch.count, i
    cdef Py_ssize_t n_bytes = 0 if short_cut == MIXTURE_PAIR else bytes_to_fetch(tree, reached[0])
    cdef double weight
    cdef double* found = NULL
    cdef Row row, other
    for i in range(count):
        if unlikely(n_bytes > 0) and i + 2 < count:
            prefetch_leaf(tree.nodes + reached[i + 2], n_bytes)
        read_row(&rows, i, positive, &row)
        weight = 1 if plain else row.weight
        if bags and weight > 0:
            weight *= draw_poisson(&tree.bagging, &tree.random)
        if stretch.course.probabilities != NULL:
            found = stretch.course.probabilities + i * (2 if plain else tree.schema.n_classes)
        if apart or unlikely(not weight > 0):
            if stretch.predicts:
                read_row(&stretch.to_predict, i, positive, &other)
                predictions[i] = tree.kernel.predict(tree, tree.root if apart else reached[i], &other, found)
            if not weight > 0:
                tree.events.n_passed += bags and row.weight > 0
                continue
        changed = revisits
        if unlikely(revisits):
            other = row
            due = teach_path(tree, reached[i], &other, weight)
        best = learn_row(
            tree, short_cut, watches, &context, version, tree.root, reached[i], &row, weight, NULL if apart else found,
            &changed,
        )
        if unlikely(due != NO_NODE):
            revisit_split(tree, due)
        if not apart:
            predictions[i] = best
        tree.n_rows += 1
        if unlikely(changed) and must_route_again(tree):
            return i + 1
    return count


cdef Py_ssize_t learn_any(Tree* tree, const Stretch* stretch) noexcept nogil:
    cdef int short_cut = short_cut_for(tree.settings, tree.schema)
    cdef bint watches = tree.settings.watch != WATCH_NONE
    if short_cut == BAYES_PAIR:
        return learn_stretch(tree, stretch, BAYES_PAIR, watches, False)
    if short_cut == FAIR_BAYES_PAIR:
        return learn_stretch(tree, stretch, FAIR_BAYES_PAIR, watches, False)
    if short_cut == LOGISTIC_PAIR:
        return learn_stretch(tree, stretch, LOGISTIC_PAIR, watches, False)
    if short_cut == MIXTURE_PAIR:
        return learn_stretch(tree, stretch, MIXTURE_PAIR, watches, False)
    return learn_stretch(tree, stretch, NO_SHORT_CUT, watches, False)


cdef Py_ssize_t learn_logistic(Tree* tree, const Stretch* stretch) noexcept nogil:
    return learn_stretch(tree, stretch, LOGISTIC_PAIR, True, True)


cdef Py_ssize_t learn_mixture(Tree* tree, const Stretch* stretch) noexcept nogil:
    return learn_stretch(tree, stretch, MIXTURE_PAIR, True, True)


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
    return all_weigh_one(job.to_learn.weights, job.n_rows)


cdef inline Loop loop_for(const Tree* tree, int short_cut, bint plain) noexcept nogil:
    if plain and tree.settings.watch != WATCH_NONE and short_cut == LOGISTIC_PAIR:
        return learn_logistic
    return learn_mixture if plain and tree.settings.watch != WATCH_NONE and short_cut == MIXTURE_PAIR else learn_any


cdef void route_many(Tree* tree, const Rows* rows, Py_ssize_t count, int32_t* reached) noexcept nogil:
    route_ahead(tree, rows, count, reached)


cdef inline void route(Tree* tree, const Rows* rows, Py_ssize_t count, int32_t* reached) noexcept nogil:
    cdef Py_ssize_t i
    if count >= ABREAST:
        route_many(tree, rows, count, reached)
        return
    for i in range(count):
        reached[i] = descend(tree, tree.root, rows.numbers + i * rows.n_numbers, rows.codes + i * rows.n_codes)


cdef void review(Tree* tree) noexcept nogil:
    review_heaviest(tree)
    if tree.n_resting > 0 and tree.n_rows % REVIEW_PERIOD == 0:
        enforce_limit(tree)


cdef void learn_rows(Tree* tree, const Job* job, int32_t* predictions, double* probabilities) noexcept nogil:
    cdef int32_t unwanted[ROWS_AHEAD]
    cdef int short_cut = short_cut_for(tree.settings, tree.schema)
    cdef bint plain = is_plain(tree, job), by_leaves = plain and learns_by_leaves(tree.settings, tree.schema)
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
            n_done, count = learn_round(tree, &stretch.course, n_done), 1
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
