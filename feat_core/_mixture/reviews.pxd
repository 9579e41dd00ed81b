"""What the experts do between rows: follow a feature's new grid, and learn their priors."""

from libc.stdint cimport int64_t

from feat_core._common.schema cimport Schema
from feat_core._mixture.experts cimport Experts
from feat_core._tree.nodes cimport Tree

# Moves the grids that are stale, and gives a feature whose values repeat a weight for each exact value.
cdef void review_grids(Experts* experts, Schema* schema, Tree* trees) noexcept nogil

# Priors are learned every 256 rows up to 2,048, and then four times in each doubling.
cdef int64_t next_tuning(int64_t n_rows) noexcept nogil
cdef void tune_priors(Experts* experts) noexcept nogil
