"""When a node splits, and on what: the Hoeffding test."""

from libc.stdint cimport int32_t

from feat_core._tree.nodes cimport Tree

# The leaf tries to split or, if it is resting, to wake.
cdef void end_of_grace(Tree* tree, int32_t leaf) noexcept nogil

# An inner node of an EFDT replaces its split, or becomes a leaf, if that has become better by the bound.
cdef void revisit_split(Tree* tree, int32_t inner) noexcept nogil

# Whether `end_of_grace` may change the tree, for one that neither draws features nor removes them.
cdef bint would_split(Tree* tree, int32_t leaf) noexcept nogil
