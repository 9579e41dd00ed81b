"""The method of a model that has one: its state, and the one way in."""

from libc.stdint cimport int32_t

from feat_core._common.rows cimport Job
from feat_core._fairness.books cimport Books
from feat_core._fairness.fei cimport Held
from feat_core._methods.boosting cimport Boosting
from feat_core._methods.oversampling cimport Oversampling
from feat_core._methods.turn cimport Sides
from feat_core._tree.nodes cimport Tree


cdef struct Method:
    Sides sides
    Boosting boosting
    Oversampling oversampling
    int32_t last_label     # or −1


# `options` are the fields of the method's own struct of them. `slot` holds the method even if this raises.
cdef int method_new(void** slot, Tree* trees, const Held* marks, dict options) except -1
cdef void method_free(Method* method) noexcept nogil

# `votes` and `choices` are as for `run_forest`, with room for one more row and one more tree.
# Returns False, with nothing changed, when memory runs out.
cdef bint run_method(
    Method* method, Tree* trees, Books* books, const Job* job, double* votes, int32_t* choices
) noexcept nogil
