# What a tree does with one row. Both of its loops are made of this.

from libc.stdint cimport int32_t

from feat_core._common.rows cimport Row, Rows
from feat_core._common.settings cimport WATCH_NONE
from feat_core._common.simd cimport unlikely
from feat_core._leaves.leaf cimport Context, Leaf
from feat_core._leaves.models cimport learn_by_short_cut, learn_leaf, score_leaf, takes_short_cut
from feat_core._leaves.statistics cimport has_room_for_row
from feat_core._tree.alternates cimport adapt_path, feed_path
from feat_core._tree.branches cimport add_category_branch
from feat_core._tree.growth cimport end_of_grace
from feat_core._tree.memory_cap cimport enforce_limit
from feat_core._tree.nodes cimport LEAF, NO_NODE, Tree, context_of, descend, find_leaf, fit_leaf, next_child
from feat_core._tree.routing cimport ABREAST, route_ahead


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


cdef inline bint must_route_again(Tree* tree) noexcept nogil:
    """After a row that may have changed the tree."""
    if tree.account.bytes > tree.limit:
        enforce_limit(tree)
    return tree.rerouted


cdef void route_many(Tree* tree, const Rows* rows, Py_ssize_t count, int32_t* reached) noexcept nogil:
    route_ahead(tree, rows, count, reached)


cdef inline void route(Tree* tree, const Rows* rows, Py_ssize_t count, int32_t* reached) noexcept nogil:
    cdef Py_ssize_t i
    if count >= ABREAST:
        route_many(tree, rows, count, reached)
        return
    for i in range(count):
        reached[i] = descend(tree, tree.root, rows.numbers + i * rows.n_numbers, rows.codes + i * rows.n_codes)
