"""Running several trees over the same rows, on threads, and averaging their votes."""

from libc.stdint cimport int32_t

from feat_core._common.rows cimport Job
from feat_core._common.thread_pool cimport Crew
from feat_core._tree.nodes cimport Tree

# `votes` has room for a probability for each row and class, once for the result and once for each tree.
# `choices` has room for a class for each row and tree.
cdef void run_forest(
    Tree* trees, int32_t n_trees, Crew* crew, const Job* job, double* votes, int32_t* choices
) noexcept nogil

# The second half of that, for a caller that has run the trees itself.
cdef void average_votes(Tree* trees, int32_t n_trees, const Job* job, double* votes) noexcept nogil

cdef void start_again(Tree* tree) noexcept nogil
