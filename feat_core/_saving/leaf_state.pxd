"""One leaf's part of a model's state. See docs/file-format.md."""

from feat_core._saving.archive cimport Archive
from feat_core._tree.nodes cimport Node, Tree


cdef extern from *:
    const double MOST_WEIGHT "1e31"
    const double MOST_VALUE "2e100"


cdef int transfer_counts(Archive archive, Tree* tree, Node* node) except -1
cdef int transfer_leaf(Archive archive, Tree* tree, Node* node) except -1
