# One tree's test-then-train loop. It is compiled once for each instruction set.

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from feat_core._common.lookahead cimport fetch_piece
from feat_core._common.random cimport draw_poisson
from feat_core._common.rows cimport Job, Row, Rows, read_row, rows_from
from feat_core._common.settings cimport WATCH_NONE
from feat_core._common.simd cimport unlikely
from feat_core._leaves.densities cimport plan_refresh, refresh_densities
from feat_core._leaves.leaf cimport Context, Leaf
from feat_core._leaves.models cimport (
    BAYES_PAIR, FAIR_BAYES_PAIR, LOGISTIC_PAIR, MIXTURE_PAIR, NO_SHORT_CUT, learn_by_short_cut, learn_leaf, score_leaf,
    short_cut_for, takes_short_cut
)
from feat_core._leaves.statistics cimport Statistics, has_room_for_row
from feat_core._tree.alternates cimport watch_path
from feat_core._tree.criteria cimport Criterion
from feat_core._tree.growth cimport add_category_branch, end_of_grace, revisit_split
from feat_core._tree.memory_cap cimport REVIEW_PERIOD, enforce_limit
from feat_core._tree.nodes cimport LEAF, NO_NODE, Kernel, Tree, context_of, descend, find_leaf, fit_leaf, next_child
from feat_core._tree.revisits cimport teach_inner_nodes
from feat_core._tree.routing cimport (
    ABREAST, LEAVES_AHEAD, ROWS_AHEAD, Touched, prefetch_leaf, route_ahead, touched_by_a_row
)
from feat_core._tree.splitter cimport Candidate, rate_features


cdef int32_t predict(Tree* tree, int32_t top, const Row* row, double* probabilities) noexcept nogil:
    cdef Context context = context_of(tree)
    return score_leaf(&context, &tree.nodes[find_leaf(tree, top, row)].leaf, row, probabilities)


cdef int32_t learn(
    Tree* tree, int32_t top, int32_t current, const Row* row, double weight, double* probabilities
) noexcept nogil:
    """Any row, from any node under `top`. It is predicted first, as the tree was, if the tree must change for it."""
    cdef Context context = context_of(tree)
    cdef int32_t best = -1, child, later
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
    follow_up(tree, tree.settings.watch != WATCH_NONE, top, current, best != row.label)
    return best


cdef inline bint follow_up(Tree* tree, bint watches, int32_t top, int32_t leaf, bint error) noexcept nogil:
    """What follows a leaf's learning. Returns whether the tree may have changed."""
    cdef bint changed = False
    if watches and not watch_path(tree, top, leaf, error, &changed):
        return True
    if unlikely(tree.nodes[leaf].leaf.since_attempt >= tree.settings.grace_period):
        end_of_grace(tree, leaf)
        return True
    return changed


cdef inline int32_t learn_row(
    Tree* tree, int short_cut, bint watches, const Context* context, int32_t version, int32_t current,
    const Row* row, double weight, double* probabilities, bint* changed,
) noexcept nogil:
    """The tree learns it, and then each alternate on its path. Returns what the tree predicted."""
    cdef int32_t top = tree.root, best = -1, predicted
    cdef Leaf* leaf
    cdef Row copy  # so that the row itself can stay in registers
    while True:
        leaf = &tree.nodes[current].leaf
        if unlikely(leaf.version != version or not takes_short_cut(short_cut, context, leaf, row)):
            copy, changed[0] = row[0], True
            predicted = tree.kernel.learn(tree, top, current, &copy, weight, probabilities)
        else:
            predicted = learn_by_short_cut(short_cut, context, leaf, row, weight, probabilities)
            changed[0] |= follow_up(tree, watches, top, current, predicted != row.label)
        if not watches:
            return predicted
        best = predicted if best < 0 else best
        if not unlikely(tree.waiting != NO_NODE):
            return best
        top = tree.waiting
        tree.waiting, probabilities = tree.nodes[top].next, NULL
        current = descend(tree, top, row.numbers, row.codes)


cdef int32_t teach_path(Tree* tree, int32_t reached, const Row* row, double weight) noexcept nogil:
    """Not inline, so that the loops do not each hold a copy."""
    return teach_inner_nodes(tree, descend(tree, reached, row.numbers, row.codes), row, weight)


cdef struct Stretch:  # some rows of a job that have been routed, and where their answers go
    Rows to_learn
    Rows to_predict   # if they are other rows
    bint apart
    bint predicts
    Py_ssize_t count
    const int32_t* reached
    int32_t* predictions
    double* probabilities
    const char** pieces  # of the `Lookahead`, one to fetch at each row
    Py_ssize_t n_pieces


ctypedef Py_ssize_t (*Loop)(Tree*, const Stretch*) noexcept nogil


cdef inline Py_ssize_t learn_stretch(
    Tree* tree, const Stretch* stretch, int short_cut, bint watches, bint plain, bint scores
) noexcept nogil:
    """Returns how many rows it dealt with before the tree's routes changed.

    The last four arguments are constants, so that each use gets its own loop. A `plain` stretch has no bagging, and
    predicts the rows that it learns, each of weight 1.
    """
    cdef Rows rows = stretch.to_learn
    cdef Context context = context_of(tree)
    cdef bint apart = not plain and stretch.apart, changed
    cdef bint bags = not plain and tree.settings.bagging_rate > 0 and not tree.schema.mixture  # whose leaves draw
    cdef bint revisits = not plain and tree.settings.revisit_period > 0
    cdef const int32_t* reached = stretch.reached
    cdef int32_t* predictions = stretch.predictions
    cdef int32_t positive = tree.schema.positive, version = tree.schema.version, due = NO_NODE, best
    cdef Py_ssize_t count = stretch.count, i
    cdef bint fetches = count > LEAVES_AHEAD and short_cut != MIXTURE_PAIR  # which keeps no statistics
    cdef Touched touched = touched_by_a_row(tree, reached[0]) if fetches else Touched(0, 0)
    cdef Py_ssize_t n_ahead = count - LEAVES_AHEAD if touched.head else 0
    cdef double weight
    cdef double* found = NULL
    cdef Row row, other
    for i in range(count):
        if i < stretch.n_pieces:
            fetch_piece(stretch.pieces[i])
        if i < n_ahead:
            prefetch_leaf(tree.nodes + reached[i + LEAVES_AHEAD], touched, rows.labels[i + LEAVES_AHEAD])
        read_row(&rows, i, positive, &row)
        weight = 1 if plain else row.weight
        if bags and weight > 0:
            weight *= draw_poisson(&tree.bagging, &tree.random)
        if scores and stretch.probabilities != NULL:
            found = stretch.probabilities + i * (2 if plain else tree.schema.n_classes)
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
            tree, short_cut, watches, &context, version, reached[i], &row, weight, NULL if apart else found, &changed
        )
        if unlikely(due != NO_NODE):
            revisit_split(tree, due)
        if not apart:
            predictions[i] = best
        tree.n_rows += 1
        if unlikely(changed):
            if tree.account.bytes > tree.limit:
                enforce_limit(tree)
            if tree.rerouted:
                return i + 1
    return count


cdef Py_ssize_t learn_any(Tree* tree, const Stretch* stretch) noexcept nogil:
    cdef int short_cut = short_cut_for(tree.settings, tree.schema)
    cdef bint watches = tree.settings.watch != WATCH_NONE
    if short_cut == BAYES_PAIR:
        return learn_stretch(tree, stretch, BAYES_PAIR, watches, False, True)
    if short_cut == FAIR_BAYES_PAIR:
        return learn_stretch(tree, stretch, FAIR_BAYES_PAIR, watches, False, True)
    if short_cut == LOGISTIC_PAIR:
        return learn_stretch(tree, stretch, LOGISTIC_PAIR, watches, False, True)
    if short_cut == MIXTURE_PAIR:
        return learn_stretch(tree, stretch, MIXTURE_PAIR, watches, False, True)
    return learn_stretch(tree, stretch, NO_SHORT_CUT, watches, False, True)


cdef Py_ssize_t learn_ht(Tree* tree, const Stretch* stretch) noexcept nogil:
    return learn_stretch(tree, stretch, BAYES_PAIR, False, True, False)


cdef Py_ssize_t learn_hat(Tree* tree, const Stretch* stretch) noexcept nogil:
    return learn_stretch(tree, stretch, BAYES_PAIR, True, True, False)


cdef Py_ssize_t learn_faht(Tree* tree, const Stretch* stretch) noexcept nogil:
    return learn_stretch(tree, stretch, FAIR_BAYES_PAIR, False, True, False)


cdef Py_ssize_t learn_feat(Tree* tree, const Stretch* stretch) noexcept nogil:
    return learn_stretch(tree, stretch, FAIR_BAYES_PAIR, True, True, False)


cdef Py_ssize_t learn_logistic(Tree* tree, const Stretch* stretch) noexcept nogil:
    return learn_stretch(tree, stretch, LOGISTIC_PAIR, True, True, True)


cdef Py_ssize_t learn_mixture(Tree* tree, const Stretch* stretch) noexcept nogil:
    return learn_stretch(tree, stretch, MIXTURE_PAIR, True, True, True)


cdef inline bint all_weigh_one(const double* weights, Py_ssize_t count) noexcept nogil:
    cdef uint64_t difference = 0, bits
    cdef Py_ssize_t i
    for i in range(count):
        memcpy(&bits, weights + i, sizeof(double))
        difference |= bits ^ 0x3FF0000000000000ULL
    return difference == 0


cdef inline Loop loop_for(const Tree* tree, const Job* job, bint scores) noexcept nogil:
    cdef int short_cut = short_cut_for(tree.settings, tree.schema)
    cdef bint watches = tree.settings.watch != WATCH_NONE
    cdef bint bags = short_cut != MIXTURE_PAIR and tree.settings.bagging_rate > 0
    if bags or tree.settings.revisit_period > 0 or (job.to_predict != NULL and job.to_predict != job.to_learn):
        return learn_any
    if not all_weigh_one(job.to_learn.weights, job.n_rows):
        return learn_any
    if short_cut == BAYES_PAIR and not scores:
        return learn_hat if watches else learn_ht
    if short_cut == FAIR_BAYES_PAIR and not scores:
        return learn_feat if watches else learn_faht
    if short_cut == LOGISTIC_PAIR and watches:
        return learn_logistic
    return learn_mixture if short_cut == MIXTURE_PAIR and watches else learn_any


cdef void route_many(Tree* tree, const Rows* rows, Py_ssize_t count, int32_t* reached) noexcept nogil:
    route_ahead(tree, rows, count, reached)


cdef inline void route(Tree* tree, const Rows* rows, Py_ssize_t count, int32_t* reached) noexcept nogil:
    cdef Py_ssize_t i
    if count >= ABREAST:
        route_many(tree, rows, count, reached)
        return
    for i in range(count):
        reached[i] = descend(tree, tree.root, rows.numbers + i * rows.n_numbers, rows.codes + i * rows.n_codes)


cdef void learn_rows(Tree* tree, const Job* job, int32_t* predictions, double* probabilities) noexcept nogil:
    cdef int32_t reached[ROWS_AHEAD]
    cdef int32_t unwanted[ROWS_AHEAD]
    cdef Loop loop = loop_for(tree, job, probabilities != NULL)
    cdef Py_ssize_t first = 0
    cdef int64_t review_row
    cdef Stretch stretch
    stretch.reached, stretch.predicts, stretch.n_pieces = reached, job.to_predict != NULL, 0
    stretch.apart = stretch.predicts and job.to_predict != job.to_learn
    while first < job.n_rows:
        review_row = (tree.n_rows | (REVIEW_PERIOD - 1)) + 1
        stretch.count = min(job.n_rows - first, <Py_ssize_t>ROWS_AHEAD, review_row - tree.n_rows)
        stretch.to_learn = rows_from(job.to_learn, first)
        stretch.to_predict = rows_from(job.to_predict, first) if stretch.apart else stretch.to_learn
        stretch.predictions = predictions + first if stretch.predicts else unwanted
        stretch.probabilities = NULL if probabilities == NULL else probabilities + first * tree.schema.n_classes
        if job.ahead != NULL:
            stretch.n_pieces = min(job.ahead.count, stretch.count)
            job.ahead.count -= stretch.n_pieces
            stretch.pieces = job.ahead.pieces + job.ahead.count
        route(tree, &stretch.to_learn, stretch.count, reached)
        tree.rerouted = False
        first += loop(tree, &stretch)
        if tree.n_rows == review_row and (tree.n_resting > 0 or tree.account.bytes > tree.limit):
            enforce_limit(tree)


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
