"""FEI (Iosifidis, Tran and Ntoutsi 2019): rows are held back, and each full chunk is corrected before it is learned."""

from libc.stdint cimport int32_t, int64_t

from feat_core._common.rows cimport Rows
from feat_core._common.schema cimport Schema
from feat_core._mixture.experts cimport Experts
from feat_core._tree.nodes cimport Tree


cdef struct Held:
    Rows rows
    int32_t n_rows
    int32_t capacity
    int32_t n_features        # that the rows are laid out for
    char* hidden              # by feature id: whether it is sensitive, and so kept from the ranker
    int64_t hidden_capacity


cdef bint reserve_held(Held* held, const Schema* schema, int64_t n_rows) noexcept nogil
cdef bint hide_feature(Held* held, int32_t feature_id) noexcept nogil
cdef void hold_rows(Held* held, const Rows* rows, int32_t n_rows) noexcept nogil
cdef void held_free(Held* held) noexcept nogil
cdef void correct_and_learn(Held* held, Tree* trees, Experts* experts) noexcept nogil
