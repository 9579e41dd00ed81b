# The test-then-train loop of any tree, in the order of the rows.

from libc.stdint cimport int32_t

from feat_core._common.lookahead cimport Pieces, fetch_piece, take_pieces
from feat_core._common.random cimport draw_poisson
from feat_core._common.rows cimport Row, Rows, read_row
from feat_core._common.settings cimport WATCH_NONE
from feat_core._common.simd cimport unlikely
from feat_core._leaves.bayes_run cimport Course
from feat_core._leaves.leaf cimport Context
from feat_core._leaves.models cimport (
    BAYES_PAIR, FAIR_BAYES_PAIR, LOGISTIC_PAIR, MIXTURE_PAIR, NO_SHORT_CUT, short_cut_for
)
from feat_core._tree.growth cimport revisit_split
from feat_core._tree.nodes cimport NO_NODE, Tree, context_of, descend
from feat_core._tree.revisits cimport teach_inner_nodes
from feat_core._tree.routing cimport ROWS_AHEAD, bytes_to_fetch, prefetch_leaf


cdef struct Stretch:  # some rows of a job, in order
    Course course
    Rows to_predict
    bint predicts
    bint apart        # they are not the rows that are learned
    Py_ssize_t count
    int32_t reached[ROWS_AHEAD]


ctypedef Py_ssize_t (*Loop)(Tree*, const Stretch*) noexcept nogil


cdef int32_t teach_path(Tree* tree, int32_t reached, const Row* row, double weight) noexcept nogil:
    """Not inline, so that the loops do not each hold a copy."""
    return teach_inner_nodes(tree, descend(tree, reached, row.numbers, row.codes), row, weight)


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
    cdef Pieces pieces = take_pieces(stretch.course.ahead if n_bytes else NULL, count, reached)
    cdef double weight
    cdef double* found = NULL
    cdef Row row, other
    for i in range(count):
        if unlikely(n_bytes > 0) and i + 2 < count:
            prefetch_leaf(tree.nodes + reached[i + 2], n_bytes)
            fetch_piece(&pieces)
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


cdef inline Loop loop_for(const Tree* tree, int short_cut, bint plain) noexcept nogil:
    if plain and tree.settings.watch != WATCH_NONE and short_cut == LOGISTIC_PAIR:
        return learn_logistic
    return learn_mixture if plain and tree.settings.watch != WATCH_NONE and short_cut == MIXTURE_PAIR else learn_any
