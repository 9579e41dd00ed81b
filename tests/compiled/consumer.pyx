"""A user's module: it knows feat only by the public header."""

from feat_core.api cimport (
    Handle, decide_row, handle_of, learn_decided_row, learn_row, predict_proba_row, predict_row
)


def prequential(opened, const double[:, ::1] X, const int[::1] y, int[::1] predictions):
    cdef Handle* handle = handle_of(opened)
    cdef Py_ssize_t i
    with nogil:
        for i in range(X.shape[0]):
            predictions[i] = predict_row(handle, &X[i, 0])
            learn_row(handle, &X[i, 0], y[i], 1)


def decide_and_learn(opened, const double[:, ::1] X, const int[::1] y, int[::1] decisions):
    cdef Handle* handle = handle_of(opened)
    cdef Py_ssize_t i
    with nogil:
        for i in range(X.shape[0]):
            decisions[i] = decide_row(handle, &X[i, 0])
            learn_decided_row(handle, &X[i, 0], y[i], 1, decisions[i])


def probabilities(opened, const double[:, ::1] X, double[:, ::1] found):
    cdef Handle* handle = handle_of(opened)
    cdef Py_ssize_t i
    with nogil:
        for i in range(X.shape[0]):
            predict_proba_row(handle, &X[i, 0], &found[i, 0])


def learn(opened, const double[::1] x, int label, double weight):
    learn_row(handle_of(opened), &x[0], label, weight)
