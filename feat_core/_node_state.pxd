"""A tree's nodes on a tape, parents first. docs/saving.md gives the order of the numbers."""

from feat_core._nodes cimport Tree
from feat_core._tape cimport Tape

cdef int transfer_nodes(Tape tape, Tree* tree) except -1
