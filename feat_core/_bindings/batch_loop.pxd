"""The loop over a batch: gather a chunk, step the model, and stop at each row that brings something new."""

from libc.stdint cimport int8_t, int32_t

from feat_core._common.rows cimport Rows
from feat_core._common.settings cimport BOOSTING
from feat_core._model cimport Model


cdef enum:  # when parity records a decision
    WITHOUT_PARITY, AT_LEARNING, AT_DECISION


cdef struct Plan:
    bint predicts
    bint learns
    bint shifts
    bint record_predicted
    bint record_learned
    bint awaits_labels


cdef Plan plan_for(const Model* model, int recording, bint predicts, bint learns, bint issues) noexcept nogil
cdef int step_rows(
    Model* model, Rows* rows, int32_t count, Plan plan, bint wants_probabilities, int32_t* predictions, int8_t* granted
) except -1 nogil


cdef inline bint has_thresholds(const Model* model, int recording) noexcept nogil:
    """Whether decisions depend on the group, and a step leaves their scores and thresholds in the books."""
    return recording != WITHOUT_PARITY or model.settings.method == BOOSTING
