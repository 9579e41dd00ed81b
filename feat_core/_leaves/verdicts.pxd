# cython: boundscheck=False, wraparound=False, cdivision=True
"""`judge_pair` for a run of rows, four at a time, with a bit for each row."""

from libc.stdint cimport int32_t, uint16_t, uint64_t

from feat_core._common.simd cimport (
    at_least, choose, count_bits, exponential, f64x2, f64x4, greater, lane, lane_bits, lowest_bit, magnitude, mask4,
    pack2, positive_lanes, rough_log_ratios, splat, splat2, split_pairs, unlikely
)
from feat_core._leaves.bayes_pair cimport Odds, likelier_by_bayes, start_odds, write_probabilities
from feat_core._leaves.leaf cimport Leaf
from feat_core._leaves.statistics cimport Schedule


cdef enum:
    LONGEST_RUN = 64


cdef struct Evidence:  # of each row. The last four are filled up with harmless numbers
    double logs[LONGEST_RUN + 4]  # without the bias
    f64x2 likelihoods[LONGEST_RUN + 4]
    f64x2 priors[LONGEST_RUN + 4]
    uint64_t labels
    double bias


cdef struct FourOdds:
    f64x4 logs
    f64x4 firsts       # the factors of the first class
    f64x4 seconds
    mask4 majority


cdef inline Odds odds_at(const Evidence* evidence, Py_ssize_t k) noexcept nogil:
    cdef Odds odds = start_odds(evidence.logs[k] + evidence.bias, evidence.priors[k])
    odds.factors *= evidence.likelihoods[k]
    return odds


cdef inline FourOdds four_odds_at(const Evidence* evidence, Py_ssize_t k) noexcept nogil:
    cdef f64x4 first, second
    cdef FourOdds four
    split_pairs(&evidence.priors[k], &first, &second)
    split_pairs(&evidence.likelihoods[k], &four.firsts, &four.seconds)
    four.logs, four.majority = (<const f64x4*>&evidence.logs[k])[0] + evidence.bias, greater(second, first)
    four.firsts, four.seconds = (first * 1e-32 + 1e-70) * four.firsts, (second * 1e-32 + 1e-70) * four.seconds
    return four


cdef inline uint64_t find_winners(const Evidence* evidence, Py_ssize_t count, uint64_t* majority) noexcept nogil:
    """The rows for which naive Bayes says the second class. A run's rows all know the same classes."""
    cdef uint64_t bayes = 0, clear = 0, close
    cdef Py_ssize_t k
    cdef FourOdds four
    cdef f64x4 lead
    for k in range(0, count, 4):
        four = four_odds_at(evidence, k)
        lead = four.logs + rough_log_ratios(four.firsts, four.seconds)
        bayes |= lane_bits(greater(lead, splat(0))) << k
        clear |= lane_bits(greater(magnitude(lead), splat(0.07))) << k
        majority[0] |= lane_bits(four.majority) << k
    if positive_lanes(evidence.priors[0]) != 3:
        return majority[0]
    close = ~clear & (~<uint64_t>0 >> (64 - count))
    while unlikely(close != 0):
        k, close = lowest_bit(close), close & (close - 1)
        bayes = bayes & ~(<uint64_t>1 << k) | <uint64_t>likelier_by_bayes(odds_at(evidence, k)) << k
    return bayes


cdef inline uint64_t keep_score(Leaf* leaf, double least_lead, uint64_t disputed, uint64_t wrong) noexcept nogil:
    """Returns the rows at which naive Bayes was trusted."""
    cdef double lead = leaf.bayes_lead
    cdef uint64_t trusted = -<uint64_t>(lead >= least_lead), later
    cdef Py_ssize_t k
    while disputed:
        k, disputed = lowest_bit(disputed), disputed & (disputed - 1)
        lead, later = lead + (1 - 2 * <int32_t>(wrong >> k & 1)), ~<uint64_t>1 << k
        trusted = trusted & ~later | later & -<uint64_t>(lead >= least_lead)
    leaf.bayes_lead = lead
    return trusted


cdef inline void note_outcomes(Schedule* schedule, uint64_t wrong, Py_ssize_t count) noexcept nogil:
    schedule.n_rows += count
    schedule.n_mistakes += count_bits(wrong)
    schedule.n_repeats += count_bits(wrong & (wrong << 1 | <uint64_t>schedule.was_wrong))
    schedule.was_wrong = wrong >> (count - 1)


cdef inline void write_all_probabilities(
    const Evidence* evidence, const uint16_t* at, Py_ssize_t count, uint64_t trusted, double* probabilities
) noexcept nogil:
    cdef f64x2* pairs = <f64x2*>probabilities
    cdef double firsts[LONGEST_RUN]
    cdef double seconds[LONGEST_RUN]
    cdef bint knows_both = positive_lanes(evidence.priors[0]) == 3
    cdef f64x4 scale, first, second
    cdef f64x2 prior
    cdef FourOdds four
    cdef Py_ssize_t k
    for k in range(0, count if trusted and knows_both else 0, 4):
        four = four_odds_at(evidence, k)
        scale = exponential(-magnitude(four.logs))
        first = four.firsts * choose(at_least(four.logs, splat(0)), scale, splat(1))
        second = four.seconds * choose(at_least(four.logs, splat(0)), splat(1), scale)
        (<f64x4*>&firsts[k])[0], (<f64x4*>&seconds[k])[0] = first / (first + second), second / (first + second)
    for k in range(count):
        if not trusted >> k & 1:
            prior = evidence.priors[k]
            pairs[at[k]] = prior / splat2(lane(prior, 0) + lane(prior, 1))
        elif knows_both:
            pairs[at[k]] = pack2(firsts[k], seconds[k])
        else:
            write_probabilities(odds_at(evidence, k), probabilities + 2 * at[k])


cdef inline void pass_verdicts(
    Leaf* leaf, double least_lead, Evidence* evidence, const uint16_t* at, Py_ssize_t count, int32_t* predictions,
    double* probabilities,
) noexcept nogil:
    cdef uint64_t majority = 0, rows = ~<uint64_t>0 >> (64 - count)
    cdef double since_attempt = leaf.since_attempt
    cdef Py_ssize_t k
    for k in range(count, count + 3):
        evidence.logs[k], evidence.likelihoods[k], evidence.priors[k] = 0, splat2(1), splat2(1)
    cdef uint64_t bayes = find_winners(evidence, count, &majority)
    cdef uint64_t wrong = (bayes ^ evidence.labels) & rows, disputed = (bayes ^ majority) & rows
    cdef uint64_t trusted = keep_score(leaf, least_lead, disputed, wrong), best = majority ^ (trusted & disputed)
    note_outcomes(&leaf.statistics.schedule, wrong, count)
    for k in range(count):
        predictions[at[k]], best, since_attempt = best & 1, best >> 1, since_attempt + 1
    leaf.since_attempt = since_attempt
    if probabilities != NULL:
        write_all_probabilities(evidence, at, count, trusted, probabilities)
