from libc.stdint cimport uint16_t
from libc.string cimport memset

from feat_core._common.memory cimport reserve


cdef bint start_counting(Schema* schema, int32_t feature, int64_t n_rows) noexcept nogil:
    cdef int64_t capacity = 0
    if not reserve(&schema.categories[feature].uses, &capacity, schema.categories[feature].count + 1, sizeof(uint16_t)):
        return False
    if schema.next_sweep == 0:
        plan_sweep(schema, n_rows)
    return True


cdef void plan_sweep(Schema* schema, int64_t n_rows) noexcept nogil:
    """After as many rows as the fullest column has categories, so that a column of ids costs little."""
    cdef int64_t period = SWEEP_ROWS
    cdef int32_t feature
    for feature in range(schema.n_categorical):
        if schema.categories[feature].uses != NULL:
            period = max(period, schema.categories[feature].count)
    schema.next_sweep = (n_rows + period + SWEEP_ROWS - 1) // SWEEP_ROWS * SWEEP_ROWS


cdef void count_uses(Schema* schema, const Rows* rows, int32_t n_rows) noexcept nogil:
    cdef Py_ssize_t feature, i
    cdef uint16_t* uses
    cdef uint16_t* use
    for feature in range(schema.n_categorical):
        uses = schema.categories[feature].uses
        for i in range(n_rows if uses != NULL else 0):
            if rows.weights[i] > 0:
                use = uses + rows.codes[i * rows.n_codes + feature]
                use[0] = SEEN if use[0] & NEWCOMER else SEEN | min((use[0] & SCORE) + 8, <int>SCORE)


cdef int32_t sweep_uses(Schema* schema, int32_t feature, int32_t most, int32_t* stale) noexcept nogil:
    cdef uint16_t* uses = schema.categories[feature].uses
    cdef int32_t count = schema.categories[feature].count, n_stale = 0, code, score
    cdef int32_t quotas[SCORE + 1]
    memset(quotas, 0, sizeof(quotas))
    for code in range(1, count + 1):
        if uses[code] <= SCORE:
            quotas[uses[code]] += 1
    for score in range(SCORE + 1):
        quotas[score] = min(quotas[score], most)
        most -= quotas[score]
    for code in range(1, count + 1):
        if uses[code] <= SCORE and quotas[uses[code]] > 0:
            quotas[uses[code]] -= 1
            stale[n_stale], uses[code] = code, 0
            n_stale += 1
        uses[code] = (uses[code] & SCORE) * 7 // 8
    return n_stale
