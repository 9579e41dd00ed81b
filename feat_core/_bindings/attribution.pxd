# cython: boundscheck=False, wraparound=False, cdivision=True
"""What each feature adds to a row's score, measured from another row. It only ever asks the model for scores."""

from libc.math cimport NAN
from libc.stdint cimport int32_t

from feat_core._common.rows cimport Rows
from feat_core._model cimport Chunk, Model


cdef enum:
    THE_ROW, THE_TYPICAL  # their places in a pair of rows


cdef inline double value_in(const Rows* rows, Py_ssize_t row, int32_t feature_id) noexcept nogil:
    """A number, or a category's code. NaN if it is missing."""
    cdef double code
    if feature_id % 2 == 0:
        return rows.numbers[row * rows.n_numbers + feature_id // 2]
    code = rows.codes[row * rows.n_codes + feature_id // 2]
    return code if code else NAN


cdef inline void set_value(Rows* rows, Py_ssize_t row, int32_t feature_id, double value) noexcept nogil:
    if feature_id % 2 == 0:
        rows.numbers[row * rows.n_numbers + feature_id // 2] = value
    else:
        rows.codes[row * rows.n_codes + feature_id // 2] = <int32_t>value if value == value else 0


# Writes the change in the probability of `label` that is due to each feature, in the order of their names.
cdef int attribute(Model* model, const Rows* pair, Chunk* scratch, int32_t label, double* added) except -1
