"""How much each category of a full column is used, so that the stalest can make way for new ones.

Counting starts when a column first refuses a value. At fixed rows a *sweep* frees codes, which the next new values
take. A frequent value is likely to be among those, and then stays. A one-off is freed again.
"""

from libc.stdint cimport int32_t, int64_t

from feat_core._common.rows cimport Rows
from feat_core._common.schema cimport Schema


cdef enum:  # the bits of `Categories.uses`
    SCORE = 255      # 8 for each use, less an eighth at each sweep
    SEEN = 256       # since the last sweep
    NEWCOMER = 512   # its first use earns nothing
    KEPT = 1024      # only during a sweep: it is not to be freed
    MOST_USES = 1023

cdef enum:
    SWEEP_ROWS = 1024  # sweeps come at multiples of this, and at least this far apart


cdef bint start_counting(Schema* schema, int32_t feature, int64_t n_rows) noexcept nogil  # False for want of memory
cdef void count_uses(Schema* schema, const Rows* rows, int32_t n_rows) noexcept nogil
cdef void plan_sweep(Schema* schema, int64_t n_rows) noexcept nogil

# Lists in `stale` up to `most` codes that are neither SEEN nor KEPT, the least used. Returns how many.
cdef int32_t sweep_uses(Schema* schema, int32_t feature, int32_t most, int32_t* stale) noexcept nogil
