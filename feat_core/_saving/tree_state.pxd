"""A tree's nodes on a tape, parents first. docs/saving.md gives the order of the numbers."""

from feat_core._saving.archive cimport Tape
from feat_core._tree.nodes cimport Tree

cdef int transfer_nodes(Tape tape, Tree* tree) except -1
