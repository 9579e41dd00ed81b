"""A method's part of a model's state. See docs/file-format.md."""

from feat_core._model cimport Model
from feat_core._saving.archive cimport Archive

cdef int transfer_method(Archive archive, Model* model) except -1
