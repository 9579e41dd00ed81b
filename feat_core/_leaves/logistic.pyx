from libc.string cimport memcpy

from feat_core._common.bins cimport COARSE_BINS, FINE_BINS, SLOTS_PER_NUMBER
from feat_core._common.memory cimport allocate
from feat_core._common.schema cimport slot_room


cdef Weights* weights_new(Account* account, int32_t n_slots, int32_t n_outputs) noexcept nogil:
    cdef Weights* weights = <Weights*>allocate(account, weights_bytes(n_slots, n_outputs))
    if weights != NULL:
        weights[0] = Weights(Parameters(weights_bytes(n_slots, n_outputs)), n_slots, n_outputs, 0.25, 0.25, 0, NULL)
        weights.cells = <Weight*>(weights + 1)
    return weights


cdef Weights* weights_fit(Account* account, const Weights* old, const Schema* schema) noexcept nogil:
    cdef Weights* new = weights_new(account, slot_room(schema), n_outputs_for(schema.n_classes))
    cdef Py_ssize_t slot, first_output
    if new == NULL or old == NULL:
        return new
    new.recent_loss, new.usual_loss, new.unspent = old.recent_loss, old.usual_loss, old.unspent
    if old.n_outputs == new.n_outputs:
        memcpy(new.cells, old.cells, <size_t>old.n_slots * old.n_outputs * sizeof(Weight))
        return new
    first_output = old.n_outputs == 1  # a lone output belonged to the second class
    for slot in range(old.n_slots):
        memcpy(
            new.cells + slot * new.n_outputs + first_output,
            old.cells + slot * old.n_outputs,
            old.n_outputs * sizeof(Weight),
        )
    return new


cdef void weights_rebin(Weights* weights, int32_t first_slot, const int32_t* origins) noexcept nogil:
    cdef Weight moved[FINE_BINS]
    cdef Py_ssize_t stride = weights.n_outputs, output, i
    cdef Weight* coarse
    cdef Weight* fine
    if first_slot + SLOTS_PER_NUMBER > weights.n_slots:
        return
    for output in range(stride):
        coarse = weights.cells + first_slot * stride + output
        fine = coarse + COARSE_BINS * stride
        for i in range(FINE_BINS):
            moved[i] = fine[origins[i] * stride]
            moved[i].squares *= <float>0.1  # the bin holds other values now, so it must learn quickly again
            moved[i].value += coarse[origins[i] // 8 * stride].value - coarse[i // 8 * stride].value
        for i in range(FINE_BINS):
            fine[i * stride] = moved[i]
