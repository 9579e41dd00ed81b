"""From rows to the slots of their logistic weights, and keeping the bins up to date."""

from libc.stdint cimport int32_t, int64_t

from feat_core._common.rows cimport Rows
from feat_core._common.schema cimport Schema
from feat_core._common.thread_pool cimport Crew
from feat_core._tree.nodes cimport Tree


cdef enum:
    LARGEST_WINDOW = 1024


ctypedef void (*SlotLoop)(const Schema*, Rows, Py_ssize_t) noexcept nogil

cdef void use_slot_loop(SlotLoop loop) noexcept nogil  # the one for this processor, before any model is made
cdef void assign_slots(const Schema* schema, Rows* rows, int32_t n_rows, Crew* crew) noexcept nogil
cdef void remember_numbers(Schema* schema, const Rows* rows, int32_t n_rows, bint all_learned) noexcept nogil

# Bins are reviewed after 2, 4, ... 1,024 learned rows, and then after every 1,024.
cdef int64_t next_review(int64_t n_rows) noexcept nogil
cdef void review_bins(Schema* schema, Tree* trees, int32_t n_trees) noexcept nogil
