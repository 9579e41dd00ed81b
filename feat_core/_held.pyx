from libc.stdlib cimport free
from libc.string cimport memcpy

from feat_core._memory cimport reserve
from feat_core._rows cimport rows_new


cdef void copy_row(const Rows* source, Py_ssize_t i, Rows* target, Py_ssize_t j) noexcept nogil:
    """The target's layout is the same, or newer."""
    memcpy(
        target.numbers + j * target.n_numbers, source.numbers + i * source.n_numbers,
        source.n_numbers * sizeof(double),
    )
    memcpy(target.codes + j * target.n_codes, source.codes + i * source.n_codes, source.n_codes * sizeof(int32_t))
    target.labels[j], target.groups[j], target.weights[j] = source.labels[i], source.groups[i], source.weights[i]


cdef bint reserve_held(Held* held, const Schema* schema, int64_t n_rows) noexcept nogil:
    cdef int32_t n_features = schema.n_numeric + schema.n_categorical, i
    cdef int32_t capacity = held.capacity if n_rows <= held.capacity else max(n_rows, 2 * held.capacity)
    cdef Rows rows
    if capacity == held.capacity and n_features == held.n_features:
        return True
    if not rows_new(&rows, schema, capacity):
        return False
    for i in range(held.n_rows):
        copy_row(&held.rows, i, &rows, i)
    free(held.rows.numbers)
    held.rows, held.capacity, held.n_features = rows, capacity, n_features
    return True


cdef bint hide_feature(Held* held, int32_t feature_id) noexcept nogil:
    if not reserve(&held.hidden, &held.hidden_capacity, feature_id + 1, 1):
        return False
    held.hidden[feature_id] = True
    return True


cdef void hold_rows(Held* held, const Rows* rows, int32_t n_rows) noexcept nogil:
    cdef int32_t i
    for i in range(n_rows):
        if rows.weights[i] > 0:
            copy_row(rows, i, &held.rows, held.n_rows)
            held.n_rows += 1


cdef void held_free(Held* held) noexcept nogil:
    free(held.rows.numbers)
    free(held.hidden)
