"""A tree's nodes on a archive, parents first. docs/saving.md gives the order of the numbers."""

from feat_core._common.memory cimport Account
from feat_core._drift.error_adwin cimport Detector
from feat_core._saving.archive cimport Archive
from feat_core._tree.nodes cimport Tree

cdef int transfer_detector(Archive archive, Account* account, Detector** slot) except -1  # which may hold NULL
cdef int transfer_nodes(Archive archive, Tree* tree) except -1
