from feat_core._common.settings cimport SWAP_AT_ALARMS, SWAP_EAGERLY, WATCH_NONE
from feat_core._drift.adwin_window cimport CHECK_PERIOD
from feat_core._drift.error_adwin cimport (
    ROSE, STEADY, Detector, detector_check, detector_errors, detector_new, detector_width, n_waiting
)
from feat_core._drift.events cimport ALARM, PROMOTED, PRUNED, STARTED
from feat_core._tree.memory_cap cimport max_detector_levels
from feat_core._tree.nodes cimport (
    ALTERNATE, LEAF, count_nodes, free_subtree, in_alternate, node_new, note_event, replace_node
)

cdef double MIN_WIDTH = 300
cdef double LOG_40 = 3.6888794541139363  # ln(2 / 0.05)

cdef enum:
    UNDECIDED, ALTERNATE_WINS, ALTERNATE_LOSES, ALTERNATE_IS_STALE


cdef int32_t watched_leaf(Tree* tree, int32_t parent) noexcept nogil:
    cdef int32_t leaf = node_new(tree, parent, ALTERNATE)
    if leaf != NO_NODE:
        tree.nodes[leaf].detector = detector_new(&tree.account, 6)
        if tree.nodes[leaf].detector == NULL:
            free_subtree(tree, leaf)
            return NO_NODE
    return leaf


cdef int32_t new_root(Tree* tree) noexcept nogil:
    return node_new(tree, NO_NODE, 0) if tree.settings.watch == WATCH_NONE else watched_leaf(tree, NO_NODE)


cdef inline int compare(const Detector* main, const Detector* alternate) noexcept nogil:
    cdef double n = detector_width(main), n_alternate = detector_width(alternate)
    if n <= MIN_WIDTH or n_alternate <= MIN_WIDTH:
        return UNDECIDED
    # Rates are kept as counts over `n` and `n_alternate`, since this runs at every row and a division is slow.
    cdef double errors = detector_errors(main)
    cdef double lead = errors * n_alternate - detector_errors(alternate) * n
    errors = min(max(errors, 1), n - 1)  # or the bound would be 0, and one row would decide
    if lead * lead * n <= 2 * errors * (n - errors) * LOG_40 * n_alternate * (n + n_alternate):
        return UNDECIDED
    return ALTERNATE_WINS if lead > 0 else ALTERNATE_LOSES


cdef inline int judge(const Tree* tree, const Node* node, int change) noexcept nogil:
    cdef const Node* alternate = tree.nodes + node.alternate
    cdef double n = detector_width(node.detector), n_alternate = detector_width(alternate.detector)
    if tree.settings.swap == SWAP_AT_ALARMS and change == STEADY:
        return UNDECIDED
    if tree.settings.swap == SWAP_EAGERLY and change == ROSE:
        return ALTERNATE_IS_STALE if n_alternate > MIN_WIDTH else UNDECIDED
    if tree.settings.swap == SWAP_EAGERLY and alternate.kind != LEAF:
        if detector_errors(alternate.detector) * n < detector_errors(node.detector) * n_alternate:
            return ALTERNATE_WINS
    return compare(node.detector, alternate.detector)


cdef void start_alternate(Tree* tree, int32_t current) noexcept nogil:
    cdef int32_t alternate = watched_leaf(tree, current)
    if alternate != NO_NODE:
        tree.nodes[current].alternate = alternate
        tree.counters.started += 1
        note_event(tree, current, STARTED)


cdef void promote(Tree* tree, int32_t current) noexcept nogil:
    cdef int32_t alternate = tree.nodes[current].alternate
    note_event(tree, current, PROMOTED)
    replace_node(tree, current, alternate)
    tree.counters.promoted += 1
    if not in_alternate(tree, alternate):
        tree.n_nodes = count_nodes(tree)


cdef inline void queue(Tree* tree, int32_t top) noexcept nogil:
    """For the row that is being learned."""
    tree.nodes[top].next = tree.waiting
    tree.waiting = top


cdef bint adapt_node(Tree* tree, int32_t current) noexcept nogil:
    cdef Node* node = tree.nodes + current
    cdef int32_t alternate = node.alternate
    cdef int change = STEADY, verdict = UNDECIDED
    if n_waiting(node.detector) == CHECK_PERIOD:
        change = detector_check(&tree.account, node.detector, max_detector_levels(tree))
    if change != STEADY:
        tree.counters.alarms += 1
        note_event(tree, current, ALARM)
    if alternate != NO_NODE:
        verdict = judge(tree, node, change)
    if verdict == ALTERNATE_WINS:
        promote(tree, current)
        queue(tree, alternate)
        return False
    if verdict != UNDECIDED:
        free_subtree(tree, alternate)
        node.alternate = NO_NODE
        tree.counters.pruned += 1
        note_event(tree, current, PRUNED)
    cdef bint may_start = alternate == NO_NODE and (node.kind != LEAF or current == tree.root)
    if verdict == ALTERNATE_IS_STALE or (change == ROSE and may_start):
        start_alternate(tree, current)
    if tree.nodes[current].alternate != NO_NODE:
        queue(tree, tree.nodes[current].alternate)
    return True
