"""A mixture's step: read the rows, ask the experts and the trees side by side, and mix their answers."""

from feat_core._common.rows cimport Job
from feat_core._common.thread_pool cimport Crew
from feat_core._mixture.experts cimport Experts
from feat_core._tree.nodes cimport Tree

# Returns False, with nothing changed, when memory runs out. `probabilities` may be NULL.
cdef bint run_mixture(Experts* experts, Tree* trees, Crew* crew, const Job* job, double* probabilities) noexcept nogil
