# cython: boundscheck=False, wraparound=False, cdivision=True
"""A mixture's leaf: a regression on the standardised numbers, and the histograms that it splits by.

It answers with log odds, not probabilities, because they go to the mixer. With two classes only the last is written.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from feat_core._common.floats cimport f32x8, first_lane8, float_lane, splat8, sums_of_two_eights
from feat_core._common.grid cimport GRID_CELLS, Reading, bin_numbers, blocks_of, standard_values
from feat_core._common.memory cimport Account
from feat_core._common.random cimport draw_poisson
from feat_core._common.rows cimport Row
from feat_core._common.schema cimport Schema
from feat_core._common.settings cimport Settings
from feat_core._common.simd cimport f32x4, scalar_log, splat_floats, unlikely
from feat_core._leaves.bayesian cimport (
    Slopes, Step, add_slopes, doubt, moderated, odds_against, odds_if_stepping, outputs_for, step_for, step_slopes
)
from feat_core._leaves.leaf cimport Context, Leaf, Parameters, commonest_class, count_row
from feat_core._leaves.scores cimport best_class, softmax


cdef extern from *:
    const float LEAF_FADING "0.001f"
    const float LEAF_BIAS_PRIOR "1.0f"
    const float LEAF_PRIOR "1.2f"

cdef enum:
    MOST_CELLS = 256  # of a categorical feature. The last is for all later codes, and is never split off
    MANY_NUMBERS = 96  # from here on, a row at a time would miss the cache in every histogram
    MOST_WAITING = 50


cdef struct Waiting:  # a row that the numbers' histograms have yet to count. Its bins follow
    float weight
    int32_t label


cdef struct Histogram:
    int32_t feature
    int32_t first     # of its cells
    int32_t n_cells


cdef struct Cut:      # a test of one histogram's feature
    double gain
    int32_t histogram
    int32_t cell      # the last bin of the first branch, or its one category
    int32_t missing_branch


cdef struct LeafExpert:
    Parameters header
    Slopes* slopes    # [output]: the bias, in a block of its own, and then the numbers
    float* counts     # [class][cell]
    Histogram* histograms  # the numbers' come first
    int32_t n_blocks
    int32_t n_outputs
    int32_t stride    # the histograms count one row in so many, so that a large tree grows slowly
    float prior
    int32_t n_cells
    int32_t n_histograms
    int32_t n_binned  # how many of them are numbers'
    int32_t n_waiting
    double counted    # the weight in the histograms
    double counted_at_attempt
    int32_t n_numeric      # the schema's counts at the last fit
    int32_t n_categorical
    int32_t n_classes
    Cut cut           # the best at the last attempt


# With no histograms set, and the slopes at their priors.
cdef LeafExpert* expert_new(
    Account* account, int32_t n_numeric, int32_t n_classes, int32_t n_histograms, int32_t n_cells
) noexcept nogil

# A copy of `old`, which may be NULL, for the whole schema. `seed` draws the features that it may split on, or is 0
# for all. A child has empty histograms, and is less sure of its weights than its parent.
cdef LeafExpert* expert_fit(
    Account* account, const LeafExpert* old, const Settings* settings, const Schema* schema, uint32_t seed, bint child
) noexcept nogil
cdef bint expert_suits(const LeafExpert* expert, const Schema* schema) noexcept nogil

cdef void add_waiting(LeafExpert* expert, const uint8_t* bins, int32_t label, float weight) noexcept nogil
# Brings `counts` up to date, for whatever is about to read them.
cdef void count_waiting(LeafExpert* expert) noexcept nogil

# Empties a number's histogram, or one category's cell. `code` is ignored for a number.
cdef void expert_forget(LeafExpert* expert, int32_t feature, bint categorical, int32_t code) noexcept nogil


cdef inline Py_ssize_t waiting_bytes(int32_t n_numeric) noexcept nogil:
    return sizeof(Waiting) + 8 * blocks_of(n_numeric)


cdef inline Waiting* waiting_row(const LeafExpert* expert, Py_ssize_t i) noexcept nogil:
    cdef char* first = <char*>(expert.counts + <Py_ssize_t>expert.n_classes * expert.n_cells)
    return <Waiting*>(first + i * waiting_bytes(expert.n_numeric))


cdef inline int64_t expert_bytes(
    int32_t n_numeric, int32_t n_classes, int64_t n_histograms, int64_t n_cells
) noexcept nogil:
    cdef int64_t slopes = outputs_for(n_classes) * (blocks_of(n_numeric) + 1) * sizeof(Slopes)
    cdef int64_t histograms = n_histograms * sizeof(Histogram) + n_classes * n_cells * sizeof(float)
    if MANY_NUMBERS <= n_numeric <= n_histograms:
        histograms += MOST_WAITING * waiting_bytes(n_numeric)
    return (sizeof(LeafExpert) + 63 & -64) + slopes + histograms


cdef inline int64_t most_expert_bytes(const Schema* schema) noexcept nogil:
    """`n_slots` has one for each category, among others."""
    cdef int64_t n_cells = min(<int64_t>MOST_CELLS * schema.n_categorical, 2 * <int64_t>schema.n_slots)
    return expert_bytes(
        schema.n_numeric, max(schema.n_classes, 2), schema.n_numeric + schema.n_categorical,
        <int64_t>GRID_CELLS * schema.n_numeric + n_cells,
    )


cdef inline f32x4 sum_leaf(const Slopes* slopes, const f32x8* values, Py_ssize_t n_blocks) noexcept nogil:
    """The log odds in the first lane, and their variance in the second."""
    cdef f32x8 mean = slopes.mean, variance = slopes.variance
    cdef Py_ssize_t block
    for block in range(n_blocks):
        add_slopes(slopes + block + 1, values[block], &mean, &variance)
    return sums_of_two_eights(mean, variance)


cdef inline void step_leaf(LeafExpert* expert, Slopes* slopes, const f32x8* values, Step step) noexcept nogil:
    cdef float gain = float_lane(step.gain, 0), shrinkage = float_lane(step.shrinkage, 0), prior = expert.prior
    cdef Py_ssize_t block
    step_slopes(slopes, first_lane8(), gain, shrinkage, 0, 0)
    slopes.variance = slopes.variance * splat8(1 - LEAF_FADING) + first_lane8() * splat8(LEAF_FADING * LEAF_BIAS_PRIOR)
    for block in range(expert.n_blocks):
        step_slopes(slopes + block + 1, values[block], gain, shrinkage, LEAF_FADING, prior)


cdef inline bint sits_out(const Leaf* leaf, const Reading* reading) noexcept nogil:
    """A random tree's leaf learns four rows in every eight: a pattern that the processor can guess."""
    return leaf.feature_seed != 0 and (reading.draw + (leaf.feature_seed >> 31 << 2)) & 4


cdef inline void count_in_histograms(const Context* context, const Leaf* leaf, const Row* row) noexcept nogil:
    """A random tree draws its bagging weights here. In its regressions they would only add noise."""
    cdef LeafExpert* expert = <LeafExpert*>leaf.parameters
    cdef const Reading* reading = <const Reading*>row.slots
    if <uint64_t><uint32_t>(reading.draw + leaf.feature_seed) * expert.stride >> 32:
        return
    cdef float added = reading.worth
    cdef uint64_t random = <uint64_t>leaf.feature_seed << 32 | reading.draw
    if leaf.feature_seed:
        added *= <float>(draw_poisson(context.bagging, &random) * (1 / context.bagging.mean))
    cdef float* counts = expert.counts + <Py_ssize_t>row.label * expert.n_cells
    cdef const uint8_t* bins = bin_numbers(row.slots, expert.n_blocks)
    cdef const Histogram* histograms = expert.histograms
    cdef Py_ssize_t n_binned = expert.n_binned, i
    expert.counted += added
    if unlikely(MANY_NUMBERS <= n_binned == expert.n_numeric):
        add_waiting(expert, bins, row.label, added)
    else:
        for i in range(n_binned):
            counts[i * GRID_CELLS + bins[histograms[i].feature]] += added
    for i in range(n_binned, expert.n_histograms):
        counts[histograms[i].first + min(row.codes[histograms[i].feature], histograms[i].n_cells - 1)] += added


cdef inline int32_t score_by_counts(const Context* context, const Leaf* leaf, double* log_odds) noexcept nogil:
    """For a leaf that has learned nothing, or that has no room for its weights."""
    cdef Py_ssize_t n_classes = context.schema.n_classes, label
    for label in range(n_classes if log_odds != NULL else 0):
        log_odds[label] = scalar_log(2 * leaf.counts[label] + 1) if label < leaf.n_classes else 0
    if log_odds != NULL and n_classes == 2:
        log_odds[1] -= log_odds[0]
    return commonest_class(leaf, leaf.n_classes)


cdef inline int32_t mixture_score(
    const Context* context, const Leaf* leaf, const Row* row, double* log_odds
) noexcept nogil:
    """Also leaves each output's log odds in `context.scores`, and its variance in `context.work`."""
    cdef const LeafExpert* expert = <const LeafExpert*>leaf.parameters
    if expert == NULL:
        return score_by_counts(context, leaf, log_odds)
    cdef Py_ssize_t n_outputs = expert.n_outputs, n_classes = context.schema.n_classes, k
    cdef Py_ssize_t first = n_outputs == 1 and n_classes > 1
    cdef float variance = 0
    cdef f32x4 sums
    for k in range(n_outputs):
        sums = sum_leaf(expert.slopes + k * (expert.n_blocks + 1), standard_values(row.slots), expert.n_blocks)
        context.scores[k], context.work[k] = float_lane(sums, 0), float_lane(sums, 1)
        variance += float_lane(sums, 1)
    if n_outputs == 1:
        context.scores[0] = float_lane(moderated(sums, splat_floats(variance)), 0)
    else:
        variance = float_lane(moderated(splat_floats(1), splat_floats(variance / n_outputs)), 0)
        for k in range(n_outputs):
            context.scores[k] *= variance
    for k in range(n_classes if log_odds != NULL else 0):
        log_odds[k] = context.scores[k - first] if first <= k < first + n_outputs else 0
    return best_class(context.scores, n_outputs) if n_outputs > 1 else context.scores[0] > 0


cdef inline int32_t mixture_learn_pair(
    const Context* context, Leaf* leaf, const Row* row, double weight, double* log_odds
) noexcept nogil:
    cdef LeafExpert* expert = <LeafExpert*>leaf.parameters
    cdef const Reading* reading = <const Reading*>row.slots
    cdef f32x4 sums = sum_leaf(expert.slopes, standard_values(row.slots), expert.n_blocks)
    cdef f32x4 variance = splat_floats(float_lane(sums, 1)), found = moderated(sums, variance)
    cdef float sign = 2 * row.label - 1
    if log_odds != NULL:
        log_odds[context.schema.n_classes - 1] = float_lane(found, 0)
    count_row(leaf, 2, row, weight)
    if sits_out(leaf, reading):
        return float_lane(sums, 0) > 0
    count_in_histograms(context, leaf, row)
    if float_lane(doubt(sums, variance, sign, reading), 0) > 0:
        step_leaf(
            expert, expert.slopes, standard_values(row.slots),
            step_for(odds_against(found, sign), sign, variance, splat_floats(reading.worth)),
        )
    return float_lane(sums, 0) > 0


cdef inline int32_t mixture_learn(
    const Context* context, Leaf* leaf, const Row* row, double weight, double* log_odds
) noexcept nogil:
    cdef LeafExpert* expert = <LeafExpert*>leaf.parameters
    cdef const Reading* reading = <const Reading*>row.slots
    if expert != NULL and expert.n_outputs == 1:
        return mixture_learn_pair(context, leaf, row, weight, log_odds)
    cdef int32_t best = mixture_score(context, leaf, row, log_odds)
    cdef Py_ssize_t k
    cdef float odds, sign
    count_row(leaf, leaf.n_classes, row, weight)
    if unlikely(expert == NULL) or sits_out(leaf, reading):
        return best
    count_in_histograms(context, leaf, row)
    softmax(context.scores, expert.n_outputs)
    for k in range(expert.n_outputs):
        sign = 2 * (k == row.label) - 1
        odds = odds_if_stepping(reading, k, context.scores[k] if k == row.label else 1 - context.scores[k])
        if odds > 0:
            step_leaf(
                expert, expert.slopes + k * (expert.n_blocks + 1), standard_values(row.slots),
                step_for(splat_floats(odds), sign, splat_floats(context.work[k]), splat_floats(reading.worth)),
            )
    return best
