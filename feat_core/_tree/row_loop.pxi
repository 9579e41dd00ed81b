# One tree's test-then-train loop. It is compiled once for each instruction set.

from cpython.pycapsule cimport PyCapsule_New
from libc.stdint cimport int32_t, int64_t

from feat_core._common.random cimport draw_poisson
from feat_core._common.rows cimport Job, Row, Rows, read_row
from feat_core._common.settings cimport WATCH_NONE
from feat_core._common.simd cimport unlikely
from feat_core._leaves.densities cimport plan_refresh, refresh_densities
from feat_core._leaves.leaf cimport Context, Leaf
from feat_core._leaves.models cimport (
    LOGISTIC_PAIR, MIXTURE_PAIR, NO_SHORT_CUT, N_SHORT_CUTS, learn_by_short_cut, learn_leaf, score_leaf, short_cut_for,
    takes_short_cut
)
from feat_core._leaves.statistics cimport Statistics, has_room_for_row
from feat_core._tree.alternates cimport watch_path
from feat_core._tree.criteria cimport Criterion
from feat_core._tree.growth cimport add_category_branch, end_of_grace, revisit_split
from feat_core._tree.memory_cap cimport REVIEW_PERIOD, enforce_limit
from feat_core._tree.nodes cimport LEAF, NO_NODE, Kernel, Tree, context_of, find_leaf, fit_leaf, next_child
from feat_core._tree.revisits cimport teach_inner_nodes
from feat_core._tree.routing cimport LEAVES_AHEAD, ROWS_AHEAD, Touched, prefetch_leaf, route_ahead, touched_by_a_row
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
        current = descend(tree, top, row)


cdef inline int32_t descend(const Tree* tree, int32_t current, const Row* row) noexcept nogil:
    """To the row's leaf, or to a node that has no branch for it."""
    cdef int32_t child
    while tree.nodes[current].kind != LEAF:
        child = next_child(tree.nodes + current, row.numbers, row.codes)
        if unlikely(child == NO_NODE):
            break
        current = child
    return current


cdef int32_t teach_path(Tree* tree, int32_t reached, const Row* row, double weight) noexcept nogil:
    """Not inline, so that the loops do not each hold a copy."""
    return teach_inner_nodes(tree, descend(tree, reached, row), row, weight)


cdef inline Py_ssize_t learn_routed(
    Tree* tree, int short_cut, bint watches, bint plain, const Job* job, Py_ssize_t first, Py_ssize_t count,
    const int32_t* reached, int32_t* predictions, double* probabilities,
) noexcept nogil:
    """Returns how many rows it dealt with before the tree's routes changed.

    The first three arguments are constants, so that each use gets its own loop. A `plain` job has no
    bagging, and predicts the rows that it learns.
    """
    cdef Rows rows = job.to_learn[0]
    cdef Context context = context_of(tree)
    cdef bint apart = not plain and job.to_predict != NULL and job.to_predict != job.to_learn, changed
    cdef bint bags = not plain and tree.settings.bagging_rate > 0 and not tree.schema.mixture  # whose leaves draw
    cdef bint revisits = not plain and tree.settings.revisit_period > 0
    cdef int32_t due = NO_NODE
    cdef int32_t positive = tree.schema.positive, version = tree.schema.version, best
    cdef bint fetches = count > LEAVES_AHEAD and short_cut != MIXTURE_PAIR  # which keeps no statistics
    cdef Touched touched = touched_by_a_row(tree, reached[0]) if fetches else Touched(0, 0)
    cdef Py_ssize_t n_ahead = count - LEAVES_AHEAD if touched.head else 0, i
    cdef double weight
    cdef double* found = NULL
    cdef Row row, other
    for i in range(count):
        if i < n_ahead:
            prefetch_leaf(tree.nodes + reached[i + LEAVES_AHEAD], touched, rows.labels[first + i + LEAVES_AHEAD])
        read_row(&rows, first + i, positive, &row)
        weight = row.weight
        if bags and weight > 0:
            weight *= draw_poisson(&tree.bagging, &tree.random)
        if probabilities != NULL:
            found = probabilities + (first + i) * (2 if plain else tree.schema.n_classes)
        if apart or unlikely(not weight > 0):
            if job.to_predict != NULL:
                read_row(job.to_predict, first + i, positive, &other)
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
        if unlikely(changed or tree.n_rows % REVIEW_PERIOD == 0):
            if tree.account.bytes > tree.limit or (tree.n_resting > 0 and tree.n_rows % REVIEW_PERIOD == 0):
                enforce_limit(tree)
            if tree.rerouted:
                return i + 1
    return count


cdef inline Py_ssize_t learn_with_short_cut(
    Tree* tree, int short_cut, const Job* job, Py_ssize_t first, Py_ssize_t count, const int32_t* reached,
    int32_t* predictions, double* probabilities,
) noexcept nogil:
    cdef bint watches = tree.settings.watch != WATCH_NONE
    cdef bint same = job.to_predict == NULL or job.to_predict == job.to_learn
    cdef bint bags = short_cut != MIXTURE_PAIR and tree.settings.bagging_rate > 0
    cdef bint plain = short_cut != NO_SHORT_CUT and same and not bags and tree.settings.revisit_period == 0
    cdef bint regresses = short_cut == LOGISTIC_PAIR or short_cut == MIXTURE_PAIR  # so parity usually wants its scores
    if not plain or (not watches if regresses else probabilities != NULL):
        return learn_routed(tree, short_cut, watches, False, job, first, count, reached, predictions, probabilities)
    if regresses:
        return learn_routed(tree, short_cut, True, True, job, first, count, reached, predictions, probabilities)
    if watches:
        return learn_routed(tree, short_cut, True, True, job, first, count, reached, predictions, NULL)
    return learn_routed(tree, short_cut, False, True, job, first, count, reached, predictions, NULL)


cdef void route_many(
    const Tree* tree, const Rows* rows, Py_ssize_t first, Py_ssize_t count, int32_t* reached
) noexcept nogil:
    route_ahead(tree, rows, first, count, reached)


cdef inline Py_ssize_t route(
    const Tree* tree, const Rows* rows, Py_ssize_t first, Py_ssize_t n_left, int32_t* reached
) noexcept nogil:
    """Returns how many rows it has routed."""
    cdef Py_ssize_t count = min(n_left, <Py_ssize_t>ROWS_AHEAD)
    cdef Row row
    if count == 1:
        row.numbers, row.codes = rows.numbers + first * rows.n_numbers, rows.codes + first * rows.n_codes
        reached[0] = descend(tree, tree.root, &row)
    else:
        route_many(tree, rows, first, count, reached)
    return count


cdef void learn_rows(Tree* tree, const Job* job, int32_t* predictions, double* probabilities) noexcept nogil:
    cdef int32_t reached[ROWS_AHEAD]
    cdef int32_t unwanted[ROWS_AHEAD]
    cdef int cut = short_cut_for(tree.settings, tree.schema)
    cdef Py_ssize_t first = 0, count
    cdef int32_t* found
    while first < job.n_rows:
        count, tree.rerouted = route(tree, job.to_learn, first, job.n_rows - first, reached), False
        found = predictions + first if job.to_predict != NULL else unwanted
        if cut == 1:
            first += learn_with_short_cut(tree, 1, job, first, count, reached, found, probabilities)
        elif cut == 2:
            first += learn_with_short_cut(tree, 2, job, first, count, reached, found, probabilities)
        elif cut == 3:
            first += learn_with_short_cut(tree, 3, job, first, count, reached, found, probabilities)
        elif cut == 4 and cut < N_SHORT_CUTS:
            first += learn_with_short_cut(tree, 4, job, first, count, reached, found, probabilities)
        else:
            first += learn_with_short_cut(tree, NO_SHORT_CUT, job, first, count, reached, found, probabilities)


cdef void predict_rows(Tree* tree, const Job* job, int32_t* predictions, double* probabilities) noexcept nogil:
    cdef int32_t reached[ROWS_AHEAD]
    cdef Py_ssize_t first = 0, end = 0, i
    cdef Row row
    for i in range(job.n_rows):
        if i == end:
            first, end = i, i + route(tree, job.to_predict, i, job.n_rows - i, reached)
        read_row(job.to_predict, i, -1, &row)
        predictions[i] = tree.kernel.predict(tree, reached[i - first], &row, probabilities)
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
