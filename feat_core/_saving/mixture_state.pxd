"""A mixture's grids, experts and leaves. docs/file-format.md lists them."""

from feat_core._model cimport Model
from feat_core._saving.archive cimport Archive
from feat_core._tree.nodes cimport Node, Tree

cdef int transfer_experts(Archive archive, Model* model) except -1
cdef int transfer_leaf_expert(Archive archive, Tree* tree, Node* node) except -1
