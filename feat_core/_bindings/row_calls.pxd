"""The calls on one dict. For a row that is odd they return `UNUSUAL`, with nothing changed."""

from libc.stdint cimport int8_t, int32_t, int64_t, uint64_t

from feat_core._bindings.batch_loop cimport Plan
from feat_core._bindings.dict_rows cimport RowEncoder, Use
from feat_core._bindings.lock cimport Lock
from feat_core._common.rows cimport Rows
from feat_core._model cimport Chunk, Model


cdef class RowCalls:
    cdef RowEncoder encoder
    cdef Lock lock
    cdef Model* model
    cdef int64_t review_row
    cdef int recording
    cdef public bint ready  # whether the task has been found to be enough for learning
    cdef Chunk chunk
    cdef uint64_t version  # of the dict in `chunk`, if the next call may use it as it is. Else 0
    cdef int64_t n_tasks   # the encoder's, at that time

    cpdef predict(self, x, bint issues)
    cpdef learn(self, x, y, w, int8_t granted)

    cdef int encode(self, x, Use use) except -1
    cdef int32_t predict_encoded(self, Plan plan, bint wants_probabilities) except -2
    cdef void write_compared(self, Py_ssize_t count, double* scores, double* thresholds) noexcept nogil
    cdef int learn_new_row(
        self, Rows* row, list categories, Plan plan, int32_t* prediction, int8_t* granted
    ) except -1


cdef inline Use use_for(Plan plan) noexcept:
    if plan.learns:
        return Use.TO_LEARN
    return Use.TO_BOOK if plan.record_predicted else Use.TO_SHIFT if plan.shifts else Use.TO_SCORE
