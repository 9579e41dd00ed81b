# cython: boundscheck=False, wraparound=False, cdivision=True
"""Logistic regression at a leaf: one weight for each category and each bin, trained by AdaGrad."""

from libc.math cimport sqrtf
from libc.stdint cimport int32_t, int64_t

from feat_core._memory cimport Account
from feat_core._schema cimport UNUSED_SLOT, Schema


cdef struct Weight:
    float value
    float squares      # of its gradients, older ones fading


cdef struct Weights:
    int32_t n_slots
    int32_t n_outputs  # one for two classes, where it is the second's log odds, and otherwise one a class
    Weight* cells      # [slot][output]


cdef Weights* weights_new(Account* account, int32_t n_slots, int32_t n_outputs) noexcept nogil

# A copy of `old`, which may be NULL, with room for the whole schema.
cdef Weights* weights_fit(Account* account, const Weights* old, const Schema* schema) noexcept nogil

# Carries one feature's weights over to its new bins, so that predictions barely move.
cdef void weights_rebin(Weights* weights, int32_t first_slot, const int32_t* origins) noexcept nogil


cdef inline int32_t n_outputs_for(int32_t n_classes) noexcept nogil:
    return 1 if n_classes <= 2 else n_classes


cdef inline int64_t weights_bytes(int64_t n_slots, int64_t n_outputs) noexcept nogil:
    return sizeof(Weights) + n_slots * n_outputs * sizeof(Weight)


cdef inline Py_ssize_t logistic_scores(
    const Weights* weights, const int32_t* slots, Py_ssize_t n_used, double* scores
) noexcept nogil:
    """Writes each class's log odds, and returns how many classes that is.

    The sums are taken in double, where floats of like size add exactly in any order.
    """
    cdef const Weight* cells = weights.cells
    cdef Py_ssize_t n_outputs = weights.n_outputs, i, label
    cdef int32_t n_slots = weights.n_slots
    cdef double even = 0, odd = 0
    if n_outputs == 1:
        for i in range(0, n_used, 2):
            even += cells[slots[i] if slots[i] < n_slots else 0].value
            odd += cells[slots[i + 1] if slots[i + 1] < n_slots else 0].value
        scores[0], scores[1] = 0, even + odd
        return 2
    for label in range(n_outputs):
        scores[label] = 0
    for i in range(n_used):
        cells = weights.cells + (slots[i] if slots[i] < n_slots else 0) * n_outputs
        for label in range(n_outputs):
            scores[label] += cells[label].value
    return n_outputs


cdef inline void descend(Weight* weight, float gradient, float rate) noexcept nogil:
    # Fading keeps the step from dying away, so that a weight can still follow a drift.
    cdef float squares = weight.squares * <float>0.9995 + (gradient * gradient + <float>1e-12)
    weight.squares = squares
    weight.value -= rate * gradient / sqrtf(squares + <float>0.5)


cdef inline void logistic_step(
    Weights* weights, const int32_t* slots, Py_ssize_t n_used, const double* probabilities, int32_t label,
    double scale, float rate,
) noexcept nogil:
    cdef Py_ssize_t n_outputs = weights.n_outputs, i, output
    cdef Weight* cells = weights.cells
    cdef float gradient
    if n_outputs == 1:
        gradient = <float>(scale * (probabilities[1] - label))
        for i in range(n_used):
            descend(cells + slots[i], gradient, rate)
    else:
        for i in range(n_used):
            for output in range(n_outputs):
                gradient = <float>(scale * (probabilities[output] - (output == label)))
                descend(cells + slots[i] * n_outputs + output, gradient, rate)
    for output in range(n_outputs):
        cells[UNUSED_SLOT + output] = Weight(0, 0)
