# cython: boundscheck=False, wraparound=False, cdivision=True
"""A leaf, and the simplest leaf model: its commonest class. `models` lists the others."""

from libc.stdint cimport int16_t, int32_t, int64_t, uint32_t

from feat_core._common.random cimport Poisson
from feat_core._common.rows cimport Row
from feat_core._common.schema cimport Schema
from feat_core._common.settings cimport Settings
from feat_core._common.simd cimport f64x2, f64x4, lane, larger2, splat2, unit_pairs
from feat_core._leaves.scores cimport shares
from feat_core._leaves.statistics cimport Statistics, add_to_pair, one_of_pair, statistics_add


cdef enum:
    UNFITTED = -1  # a version that no schema has


cdef struct Parameters:    # the start of what a leaf model keeps for itself, in one block that children inherit
    int64_t bytes


cdef struct Leaf:          # a node keeps its counts after it has split
    double* counts         # class weights with the inherited ones, then without, then the group cells
    Statistics* statistics
    Parameters* parameters
    double since_attempt
    double bayes_lead      # the weight that naive Bayes got right, less the majority's
    int32_t version        # of the schema that the leaf's parts were last fitted to
    uint32_t feature_seed  # draws this leaf's random features; 0 after the draw
    int16_t n_classes
    int16_t n_groups
    bint resting           # gave up its statistics to the memory cap


cdef struct Context:       # what a leaf model may use besides its leaf
    const Settings* settings
    const Schema* schema
    const Poisson* bagging
    double* scores         # one for each class, with padding
    double* work
    void (*refresh)(Statistics*, int64_t) noexcept nogil  # a pointer keeps it out of the row loop's body


cdef inline size_t counts_bytes(int32_t n_classes, int32_t n_groups) noexcept nogil:
    return 2 * (n_classes + n_groups) * sizeof(double)


cdef inline void count_row(Leaf* leaf, Py_ssize_t n_classes, const Row* row, double weight) noexcept nogil:
    cdef double* counts = leaf.counts
    leaf.since_attempt += weight
    if n_classes == 2:
        (<f64x4*>counts)[0] = (<f64x4*>counts)[0] + unit_pairs(row.label) * weight
    else:
        add_to_pair(counts, row.label, one_of_pair(row.label, weight))
        add_to_pair(counts + n_classes, row.label, one_of_pair(row.label, weight))
    if row.group_cell >= 0:
        counts[2 * n_classes + row.group_cell] += weight


cdef inline void pad_probabilities(const Schema* schema, Py_ssize_t n_known, double* probabilities) noexcept nogil:
    """Gives 0 to the classes that a leaf has not heard of. A leaf that knows none gives all the same."""
    cdef Py_ssize_t n_classes = schema.n_classes, label
    for label in range(n_known, n_classes):
        probabilities[label] = 0 if n_known else 1.0 / n_classes


cdef inline int32_t commonest_class(const Leaf* leaf, Py_ssize_t n_classes) noexcept nogil:
    cdef Py_ssize_t label
    cdef f64x2 most = splat2(0)
    if n_classes <= 2:
        return n_classes and leaf.counts[1] > leaf.counts[0]
    for label in range(0, n_classes, 2):
        most = larger2((<const f64x2*>(leaf.counts + label))[0], most)
    label = 0
    while leaf.counts[label] < max(lane(most, 0), lane(most, 1)):
        label += 1
    return label


cdef inline int32_t majority_score(const Context* context, const Leaf* leaf, double* probabilities) noexcept nogil:
    cdef Py_ssize_t n_known = min(leaf.n_classes, context.schema.n_classes)
    if probabilities != NULL:
        shares(leaf.counts, n_known, probabilities)
        pad_probabilities(context.schema, n_known, probabilities)
    return commonest_class(leaf, leaf.n_classes)


cdef inline int32_t majority_learn(
    const Context* context, Leaf* leaf, const Row* row, double weight, double* probabilities
) noexcept nogil:
    cdef int32_t best = majority_score(context, leaf, probabilities)
    count_row(leaf, leaf.n_classes, row, weight)
    if leaf.statistics != NULL:
        statistics_add(leaf.statistics, row, weight, context.work)
    return best
