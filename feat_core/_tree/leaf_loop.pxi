# The test-then-train loop of a tree of two-class naive Bayes leaves, a leaf at a time. It is part of `row_loop.pxi`,
# and gives the same bits.
#
# A leaf's answers depend on its own rows alone. So the rows of a *round* wait at their leaves, and a leaf catches up
# only when its grace period ends, or the round does. Whatever changes the tree still happens in the order of the rows.
#
# An adaptive tree's detectors then take the round's errors in order. They may replace a subtree whose leaves have
# already learned later rows. Those rows are learned again, by the new one. So that this leaves no trace, such a tree's
# round ends where the tree grows, and its leaves hand their weight up only as the detectors pass.

from libc.stdint cimport UINT16_MAX, uint16_t

from feat_core._common.memory cimport reserve
from feat_core._common.simd cimport prefetch
from feat_core._leaves.bayes_run cimport Course, learn_run, takes_runs
from feat_core._leaves.category_odds cimport MOST_FACTORS
from feat_core._tree.growth cimport would_split
from feat_core._tree.memory_cap cimport rows_far_from_limit
from feat_core._tree.nodes cimport Node, hand_weight_up


cdef enum:
    SHORTEST_ROUND = 16


cdef struct Round:
    Course course
    Context context
    bint has_groups
    bint watches
    bint ends_in_split    # its last row's leaf has yet to end its grace period
    double* handed        # [row]: the weight of the grace period that it ended, or 0
    int32_t* reached      # [row]
    int32_t* callers      # the leaves at which rows have waited
    Py_ssize_t n_callers
    uint16_t* earlier     # [row]: the one that waits before it
    uint16_t* in_order    # one leaf's rows


cdef Py_ssize_t learn_plain_run(const Round* round, Leaf* leaf, const uint16_t* at, Py_ssize_t count) noexcept nogil:
    return learn_run(&round.context, leaf, &round.course, at, count, False)


cdef Py_ssize_t learn_fair_run(const Round* round, Leaf* leaf, const uint16_t* at, Py_ssize_t count) noexcept nogil:
    return learn_run(&round.context, leaf, &round.course, at, count, True)


cdef inline double* probabilities_at(const Round* round, Py_ssize_t i) noexcept nogil:
    return NULL if round.course.probabilities == NULL else round.course.probabilities + 2 * i


cdef int32_t learn_alone(Tree* tree, const Round* round, int32_t current, Py_ssize_t i) noexcept nogil:
    """Returns the leaf that learned it."""
    cdef Row row
    read_row(&round.course.rows, i, tree.schema.positive, &row)
    if tree.nodes[current].kind != LEAF:  # a category with no branch is predicted by another branch's leaf
        catch_up(tree, round, find_leaf(tree, current, &row))
    round.course.predictions[i] = teach_leaf(tree, &current, &row, 1, probabilities_at(round, i))
    tree.nodes[current].in_round = True
    return current


cdef void catch_up(Tree* tree, const Round* round, int32_t current) noexcept nogil:
    cdef Node* node = tree.nodes + current
    cdef uint16_t* at = round.in_order
    cdef Py_ssize_t count = node.n_waiting, i = node.last_waiting, done = 0, k
    for k in range(count - 1, -1, -1):
        at[k], i = i, round.earlier[i]
    node.n_waiting, node.in_round = 0, True
    while done < count:
        if unlikely(not takes_runs(node.leaf.statistics)):
            learn_alone(tree, round, current, at[done])
            done += 1
        elif round.has_groups:
            done += learn_fair_run(round, &node.leaf, at + done, count - done)
        else:
            done += learn_plain_run(round, &node.leaf, at + done, count - done)


cdef inline Py_ssize_t queue_rows(const Tree* tree, Round* round, Py_ssize_t start, Py_ssize_t end) noexcept nogil:
    """Stops at a row whose leaf is not ready for it, or whose leaf's grace period it may end."""
    cdef Node* nodes = tree.nodes
    cdef const int32_t* reached = round.reached
    cdef int32_t* caller = round.callers + round.n_callers
    cdef uint16_t* earlier = round.earlier
    cdef double nearly_over = tree.settings.grace_period - 1.5
    cdef int32_t version = tree.schema.version, n_waiting
    cdef Py_ssize_t i = start
    cdef Node* node
    while i < end:
        node = nodes + reached[i]
        n_waiting = node.n_waiting
        if unlikely(node.leaf.version != version or node.leaf.since_attempt + n_waiting > nearly_over):
            break
        caller[0], earlier[i] = reached[i], node.last_waiting
        caller += n_waiting == 0
        node.n_waiting, node.last_waiting = n_waiting + 1, i
        i += 1
    round.n_callers = caller - round.callers
    return i


cdef inline Py_ssize_t learn_at_leaves(Tree* tree, Round* round, Py_ssize_t count) noexcept nogil:
    """Returns how many rows it has learned, or left waiting."""
    cdef const Rows* rows = &round.course.rows
    cdef Py_ssize_t i = 0, n_routed = 0
    cdef int32_t current
    cdef Node* node
    cdef Rows rest
    while i < count:
        if i == n_routed:
            rest, n_routed = rows_from(rows, i), min(i + ROWS_AHEAD, count)
            route(tree, &rest, n_routed - i, round.reached + i)
        i = queue_rows(tree, round, i, n_routed)
        if i == n_routed:
            continue
        current = descend(tree, round.reached[i], rows.numbers + i * rows.n_numbers, rows.codes + i * rows.n_codes)
        node = tree.nodes + current
        if current != round.reached[i]:  # its leaf has split
            round.reached[i] = current
            continue
        if node.kind != LEAF and round.watches:
            break
        if node.leaf.version == tree.schema.version:
            round.earlier[i], node.last_waiting = node.last_waiting, i
            node.n_waiting += 1
            catch_up(tree, round, current)
        else:
            current = round.reached[i] = learn_alone(tree, round, current, i)
            node = tree.nodes + current
        i += 1
        if node.leaf.since_attempt < tree.settings.grace_period:
            continue
        if not round.watches:
            end_of_grace(tree, current)
        elif would_split(tree, current):
            round.ends_in_split = True
            break
        else:
            round.handed[i - 1], node.leaf.since_attempt = node.leaf.since_attempt, 0
    return i


cdef inline void catch_up_all(Tree* tree, const Round* round) noexcept nogil:
    cdef Py_ssize_t n_bytes = bytes_to_fetch(tree, round.callers[0]) if round.n_callers else 0, k
    for k in range(round.n_callers):
        if n_bytes and k + 4 < round.n_callers:
            prefetch(&tree.nodes[round.callers[k + 4]].leaf)
            prefetch_leaf(tree.nodes + round.callers[k + 1], n_bytes)
        catch_up(tree, round, round.callers[k])


cdef void learn_again(Tree* tree, const Round* round, int32_t top, Py_ssize_t i) noexcept nogil:
    """The subtree at `top` learns the row, and then each alternate that waits."""
    cdef bint changed = False, answers = top == NO_NODE
    cdef int32_t version = tree.schema.version, best
    cdef Row row
    read_row(&round.course.rows, i, tree.schema.positive, &row)
    top = tree.root if answers else top
    cdef int32_t current = descend(tree, top, row.numbers, row.codes)
    cdef double* found = probabilities_at(round, i) if answers else NULL
    if round.has_groups:
        best = learn_row(tree, FAIR_BAYES_PAIR, True, &round.context, version, top, current, &row, 1, found, &changed)
    else:
        best = learn_row(tree, BAYES_PAIR, True, &round.context, version, top, current, &row, 1, found, &changed)
    if answers:
        round.course.predictions[i] = best


cdef inline void watch_round(Tree* tree, const Round* round, Py_ssize_t count) noexcept nogil:
    cdef const int32_t* labels = round.course.rows.labels
    cdef const int32_t* predictions = round.course.predictions
    cdef int64_t n_before = tree.n_rows
    cdef int32_t leaf, busy
    cdef Py_ssize_t i
    tree.rerouted = False
    for i in range(count):
        leaf = round.reached[i]
        if unlikely(tree.rerouted):
            forget_replaced(tree, round, i, count)
            leaf = round.reached[i]
        tree.n_rows = n_before + i
        if unlikely(leaf == NO_NODE):
            learn_again(tree, round, NO_NODE, i)
            continue
        busy = feed_path(tree, tree.root, leaf, predictions[i] != labels[i])
        if not unlikely(busy != NO_NODE or round.handed[i] > 0 or i == count - 1):
            continue
        if adapt_path(tree, busy):
            if round.handed[i] > 0:
                hand_weight_up(tree, leaf, round.handed[i])
            elif i == count - 1 and round.ends_in_split:
                end_of_grace(tree, leaf)
        if tree.waiting != NO_NODE:
            learn_again(tree, round, next_waiting(tree), i)
    tree.n_rows = n_before


cdef inline void forget_replaced(Tree* tree, const Round* round, Py_ssize_t start, Py_ssize_t end) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(start, end):
        if round.reached[i] != NO_NODE and not tree.nodes[round.reached[i]].in_round:
            round.reached[i] = NO_NODE
    tree.rerouted = False


cdef inline Py_ssize_t longest_round(const Tree* tree, Py_ssize_t n_rows) noexcept nogil:
    """0 if the rows are better taken in order: leaves would have one each, or the memory cap might step in."""
    if n_rows < SHORTEST_ROUND or 2 * n_rows < tree.n_nodes or tree.schema.n_categorical > MOST_FACTORS:
        return 0
    n_rows = min(n_rows, <Py_ssize_t>UINT16_MAX, rows_far_from_limit(tree))
    return n_rows if n_rows >= SHORTEST_ROUND else 0


cdef Py_ssize_t learn_round(Tree* tree, const Course* course, Py_ssize_t count) noexcept nogil:
    """Returns how many rows it dealt with, which may be none."""
    cdef Round round
    cdef Py_ssize_t i
    if not reserve(&tree.round, &tree.round_capacity, count + 1, sizeof(double) + 3 * 4 + 2 * 2):
        return 0
    round.course, round.context, round.n_callers, round.ends_in_split = course[0], context_of(tree), 0, False
    round.has_groups = short_cut_for(tree.settings, tree.schema) == FAIR_BAYES_PAIR
    round.watches = tree.settings.watch != WATCH_NONE
    round.handed = <double*>tree.round
    round.reached = <int32_t*>(round.handed + count)
    round.callers = round.reached + count
    if course.predictions == NULL:
        round.course.predictions = round.callers + count + 1
    round.earlier = <uint16_t*>(round.callers + 2 * count + 1)
    round.in_order = round.earlier + count
    for i in range(count if round.watches else 0):
        round.handed[i] = 0
    count = learn_at_leaves(tree, &round, count)
    catch_up_all(tree, &round)
    if round.watches:
        watch_round(tree, &round, count)
    tree.n_rows += count
    must_route_again(tree)
    return count
