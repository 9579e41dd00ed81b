"""The new leaves of a split, and what they inherit."""

from libc.stdint cimport int32_t

from feat_core._common.rows cimport Row
from feat_core._tree.nodes cimport Node, Tree

# `tested` is a feature's id, and `point` as in a `Candidate`. It stays a leaf if there is no room for its children.
cdef void split_leaf(Tree* tree, int32_t leaf, int32_t tested, double point) noexcept nogil
cdef void undo_split(Tree* tree, Node* node) noexcept nogil

# A new leaf for a category that has no branch at this node, or NO_NODE if there is no room for one.
cdef int32_t add_category_branch(Tree* tree, int32_t parent, const Row* row) noexcept nogil
