"""Reading the trees' drift events."""

from libc.stdint cimport int32_t, int64_t

from feat_core._bindings.engine cimport Engine
from feat_core._drift.events cimport KEPT_EVENTS, Event, Events

KINDS = ("alarm", "started", "promoted", "pruned")


def events(Engine engine not None):
    """Each one's row, kind, feature as (is categorical, index) or None, tree and depth. A tree's are in order."""
    cdef const Events* log
    cdef Event event
    cdef int32_t tree
    cdef int64_t i
    found = []
    for tree in range(engine.model.settings.n_trees):
        log = &engine.model.trees[tree].events
        for i in range(max(log.count - KEPT_EVENTS, 0), log.count):
            event = log.ring[i % KEPT_EVENTS]
            feature = (bool(event.feature % 2), event.feature // 2) if event.feature >= 0 else None
            found.append((event.row, KINDS[event.kind], feature, tree, event.depth))
    return found
