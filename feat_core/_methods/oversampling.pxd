"""CFSMOTE (Lammers and others 2025): the trees learn made-up rows until the four cells of group and class are level,
and no row whose fate hangs on its group. The last tree is the helper that says which those are. See docs/rivals.md.
"""

from libc.stdint cimport int32_t, int64_t, uint64_t

from feat_core._common.memory cimport Account
from feat_core._common.settings cimport Settings
from feat_core._drift.error_adwin cimport Detector
from feat_core._fairness.fei cimport Held
from feat_core._methods.turn cimport Sides, Turn
from feat_core._methods.window cimport RowWindow
from feat_core._tree.nodes cimport Tree


cdef enum:  # what the detectors watch
    LABELS, GROUPS, ERRORS, N_DETECTORS


cdef struct OversamplingOptions:
    Settings helper
    int32_t n_neighbours
    int32_t min_size
    int32_t cell_size
    double least_share
    int64_t test_from      # the first row whose situation is tested


cdef struct Oversampling:
    OversamplingOptions options
    RowWindow window
    Account account        # the detectors'
    Detector* detectors[N_DETECTORS]
    uint64_t random
    const Held* marks      # which features are sensitive
    Held rows              # the latest row of each side, and two to work in
    bint has_met[2]        # each side


cdef bint oversampling_start(Oversampling* state, Tree* trees, const Held* marks) noexcept nogil
cdef bint oversampling_reserve(Oversampling* state, const Tree* trees) noexcept nogil
cdef void oversampling_free(Oversampling* state) noexcept nogil
cdef void oversampling_step(Oversampling* state, Sides* sides, Turn* turn, bint learns) noexcept nogil
cdef int32_t cell_in_need(const Oversampling* state) noexcept nogil  # or −1, as it is between rows
