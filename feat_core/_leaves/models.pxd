# cython: boundscheck=False, wraparound=False, cdivision=True
"""The table of leaf models. A new one is a header with `score` and `learn`, and its lines here.

`score` returns the likeliest class, of any leaf. `learn` returns the same, and then learns the row: its leaf is up to
date with the schema. Both write a probability for each class, unless `probabilities` is NULL. A mixture's leaf
writes log odds there instead.
"""

from libc.stdint cimport int32_t, int64_t, uint32_t

from feat_core._common.memory cimport Account
from feat_core._common.rows cimport Row
from feat_core._common.schema cimport Schema
from feat_core._common.settings cimport BAYES, IG, LOGISTIC, MAJORITY_OR_BAYES, MIXTURE, Settings
from feat_core._leaves.leaf cimport Context, Leaf, Parameters, majority_learn, majority_score
from feat_core._leaves.logistic cimport (
    Weights, is_usual_logistic, logistic_bytes, logistic_learn, logistic_learn_pair, logistic_score, weights_fit,
    weights_suit
)
from feat_core._leaves.mixture cimport (
    LeafExpert, expert_fit, expert_suits, mixture_learn, mixture_learn_pair, mixture_score, most_expert_bytes
)
from feat_core._leaves.naive_bayes cimport bayes_learn, bayes_learn_pair, bayes_score, is_usual_pair
from feat_core._leaves.statistics cimport MOST_DENSE_GROUPS, Purpose


cdef enum:  # the short cuts, each of which is compiled into a row loop of its own. A leaf model needs none
    NO_SHORT_CUT, BAYES_PAIR, FAIR_BAYES_PAIR, LOGISTIC_PAIR, MIXTURE_PAIR


cdef inline Purpose purpose_of(const Settings* settings) noexcept nogil:
    return Purpose(settings.criterion != IG, settings.leaf_model == BAYES or settings.leaf_model == MAJORITY_OR_BAYES)


cdef inline int32_t score_leaf(
    const Context* context, const Leaf* leaf, const Row* row, double* probabilities
) noexcept nogil:
    if purpose_of(context.settings).bayes:
        return bayes_score(context, leaf, row, probabilities)
    if context.settings.leaf_model == LOGISTIC and leaf.parameters != NULL:
        return logistic_score(context, leaf, row, probabilities)
    if context.settings.leaf_model == MIXTURE:
        return mixture_score(context, leaf, row, probabilities)
    return majority_score(context, leaf, probabilities)


cdef inline int32_t learn_leaf(
    const Context* context, Leaf* leaf, const Row* row, double weight, double* probabilities
) noexcept nogil:
    if purpose_of(context.settings).bayes:
        return bayes_learn(context, leaf, row, weight, probabilities)
    if context.settings.leaf_model == LOGISTIC and leaf.parameters != NULL:
        return logistic_learn(context, leaf, row, weight, probabilities)
    if context.settings.leaf_model == MIXTURE:
        return mixture_learn(context, leaf, row, weight, probabilities)
    return majority_learn(context, leaf, row, weight, probabilities)


cdef inline int short_cut_for(const Settings* settings, const Schema* schema) noexcept nogil:
    cdef Purpose purpose = purpose_of(settings)
    if schema.n_classes != 2 or (purpose.fair and schema.n_groups > MOST_DENSE_GROUPS):
        return NO_SHORT_CUT
    if purpose.bayes:
        return FAIR_BAYES_PAIR if purpose.fair and schema.n_groups > 0 else BAYES_PAIR
    return LOGISTIC_PAIR if schema.logistic else MIXTURE_PAIR if schema.mixture else NO_SHORT_CUT


cdef inline bint learns_by_leaves(const Settings* settings, const Schema* schema) noexcept nogil:
    """Whether a tree may take a large batch a leaf at a time."""
    cdef int short_cut = short_cut_for(settings, schema)
    if settings.max_features != 0 or settings.remove_poor_features or settings.revisit_period > 0:
        return False
    return short_cut == BAYES_PAIR or short_cut == FAIR_BAYES_PAIR


cdef inline bint takes_short_cut(
    int short_cut, const Context* context, const Leaf* leaf, const Row* row
) noexcept nogil:
    """Of a leaf that is up to date."""
    if short_cut == BAYES_PAIR or short_cut == FAIR_BAYES_PAIR:
        return is_usual_pair(leaf.statistics)
    if short_cut == MIXTURE_PAIR:
        return leaf.parameters != NULL
    return short_cut == LOGISTIC_PAIR and is_usual_logistic(context, leaf, row)


cdef inline int32_t learn_by_short_cut(
    int short_cut, const Context* context, Leaf* leaf, const Row* row, double weight, double* probabilities
) noexcept nogil:
    """Gives the same bits as `learn_leaf`, and allocates nothing."""
    if short_cut == LOGISTIC_PAIR:
        return logistic_learn_pair(context, leaf, row, weight, probabilities)
    if short_cut == MIXTURE_PAIR:
        return mixture_learn_pair(context, leaf, row, weight, probabilities)
    return bayes_learn_pair(context, leaf, row, weight, probabilities, short_cut == FAIR_BAYES_PAIR)


cdef inline int64_t parameters_bytes(const Settings* settings, const Schema* schema) noexcept nogil:
    """For one up-to-date leaf. 0 if the model has no parameters of its own."""
    return logistic_bytes(schema) if schema.logistic else most_expert_bytes(schema) if schema.mixture else 0


cdef inline bint parameters_suit(
    const Settings* settings, const Schema* schema, const Parameters* parameters
) noexcept nogil:
    """Whether they have room for the whole schema."""
    if schema.mixture:
        return expert_suits(<const LeafExpert*>parameters, schema)
    return weights_suit(<const Weights*>parameters, schema)


cdef inline Parameters* parameters_fit(
    const Settings* settings, const Schema* schema, Account* account, const Parameters* old, uint32_t seed, bint child
) noexcept nogil:
    """A copy of `old`, which may be NULL, with room for the whole schema. NULL for want of memory."""
    if schema.mixture:
        return <Parameters*>expert_fit(account, <const LeafExpert*>old, settings, schema, seed, child)
    return <Parameters*>weights_fit(account, <const Weights*>old, schema)
