"""The best split of a mixture's leaf, by a chi-squared statistic on its histograms."""

from libc.stdint cimport int32_t

from feat_core._common.schema cimport Schema
from feat_core._leaves.mixture cimport LeafExpert

# Sets `expert.cut`. Its gain may be 0, and it is the best only if that reaches `needed`.
cdef void find_cut(LeafExpert* expert, const Schema* schema, double needed) noexcept nogil

# The share of one class's counted weight that `expert.cut` sends down its first branch.
cdef double first_branch_share(const LeafExpert* expert, int32_t label) noexcept nogil
