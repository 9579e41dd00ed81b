# cython: boundscheck=False, wraparound=False, cdivision=True
"""A shifted decision boundary for each group, steered by the decisions issued so far. See docs/parity.md."""

from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t

from feat_core._common.settings cimport STATISTICAL
from feat_core._leaves.scores cimport TIE


cdef enum:
    PRIVILEGED, PROTECTED

cdef extern from *:
    const double FORCING "1.5"  # a shift that no score can overcome


cdef struct Ledger:
    int64_t n
    int64_t granted
    double integral           # the running sum of its debts: the shift that lasts


cdef struct Wait:             # how late labels come. Steering hard on old news would overshoot
    int64_t n_awaited         # decisions whose labels have not come
    int64_t n_since_label
    int64_t n_labels
    double lag                # the decisions that are issued while one label is on its way


cdef struct Books:
    int32_t notion
    bint one_sided
    double tolerance
    int32_t n_groups
    Ledger* groups
    int64_t capacity
    int64_t n
    int64_t granted
    double weighted_integrals  # the sum of n · integral
    double lowest_rate         # a rate in this range owes nothing
    double highest_rate
    Wait wait


cdef inline double rate_of(const Ledger* ledger) noexcept nogil:
    return ledger.granted * (1.0 / ledger.n)  # the division need not wait for the last decision


cdef inline void note_decision(Wait* wait) noexcept nogil:
    wait.n_awaited += 1
    wait.n_since_label += 1


cdef inline void note_label(Wait* wait) noexcept nogil:
    """The lag is the longest spell with no label, since `n_awaited` also counts labels that will never come."""
    wait.n_awaited = max(wait.n_awaited - 1, 0)
    wait.n_labels += 1
    if wait.lag > wait.n_awaited:
        wait.lag -= 0.125
    wait.lag = max(wait.lag, wait.n_since_label - 1.0)
    wait.n_since_label = 0


cdef inline double own_lag(const Books* books, const Ledger* ledger) noexcept nogil:
    """The lag, counted in the group's own entries."""
    if books.notion == STATISTICAL:
        return 0
    return books.wait.lag * ledger.n / max(books.wait.n_labels, 1)


cdef inline void place_band(Books* books) noexcept nogil:
    """Centres the band so that the top group owes as many decisions as the bottom one is owed."""
    cdef const Ledger* top = NULL
    cdef const Ledger* bottom = NULL
    cdef const Ledger* ledger
    cdef double overall = books.granted * (1.0 / books.n), half = books.tolerance / 2, centre
    cdef int32_t group
    books.lowest_rate = books.highest_rate = overall
    if half == 0:
        return
    books.weighted_integrals = 0
    for group in range(books.n_groups):
        ledger = books.groups + group
        if ledger.n > 0:
            books.weighted_integrals += ledger.n * ledger.integral
            top = ledger if top == NULL or rate_of(ledger) > rate_of(top) else top
            bottom = ledger if bottom == NULL or rate_of(ledger) < rate_of(bottom) else bottom
    centre = (top.granted + bottom.granted + half * (bottom.n - top.n)) / (top.n + bottom.n)
    centre = min(max(centre, overall - half), overall + half)
    books.lowest_rate, books.highest_rate = centre - half, centre + half


cdef inline double steered(const Books* books, int32_t group, double gain) noexcept nogil:
    """The group's integral plus `gain` times its debt. Inside the band it moves towards 0 and stops there."""
    cdef const Ledger* ledger = books.groups + group
    cdef double rate = rate_of(ledger), step = gain * ledger.n
    if books.one_sided:
        if group != PROTECTED or books.groups[PRIVILEGED].n == 0:
            return 0
        return min(ledger.integral + step * (rate + books.tolerance - rate_of(books.groups + PRIVILEGED)), 0.0)
    if books.tolerance == 0:
        return ledger.integral + step * (rate - books.highest_rate)
    return (
        max(ledger.integral + step * (rate - books.highest_rate), 0.0)
        + min(ledger.integral + step * (rate - books.lowest_rate), 0.0)
    )


cdef inline int forced_decision(const Books* books, int32_t group) noexcept nogil:
    """1 to grant or −1 to refuse, if the other choice would take the gap past tolerance + 1/√m."""
    cdef const Ledger* own = books.groups + group
    cdef const Ledger* other = books.groups + 1 - group
    if other.n == 0:
        return 0
    # Both sides are multiplied by the two counts, and then squared.
    cdef double n = own.n + 1, n_other = other.n, scale = n * n_other, m = min(n, n_other)
    cdef double if_refused = own.granted * n_other - other.granted * n
    cdef double over = if_refused + n_other - books.tolerance * scale
    cdef double under = -if_refused - books.tolerance * scale
    cdef double excess = max(max(over, under), 0.0)
    if excess * excess * m <= scale * scale:
        return 0
    return -1 if over > under else 1


cdef inline double threshold(const Books* books, int32_t group) noexcept nogil:
    if group < 0 or books.groups[group].n == 0:
        return 0.5
    cdef int forced = 0
    if books.n_groups == 2 and books.notion == STATISTICAL and not books.one_sided:
        forced = forced_decision(books, group)
    if forced != 0:
        return 0.5 - FORCING * forced
    cdef const Ledger* ledger = books.groups + group
    cdef double shift = steered(books, group, 1 / (sqrt(ledger.n + 10.0) + 1.5 * own_lag(books, ledger)))
    if books.one_sided:
        return 0.5 + shift
    # Shifts that cancel over the whole stream cost the least accuracy.
    return 0.5 + (shift - books.weighted_integrals * (1.0 / books.n))


cdef inline void record(Books* books, int32_t group, bint granted) noexcept nogil:
    cdef Ledger* ledger = books.groups + group
    books.weighted_integrals -= ledger.n * ledger.integral
    ledger.n += 1
    ledger.granted += granted
    books.n += 1
    books.granted += granted
    books.weighted_integrals += ledger.n * ledger.integral
    place_band(books)
    cdef double lag = own_lag(books, ledger)
    cdef double integral = min(max(steered(books, group, 0.05 / (ledger.n + 10.0 + 0.75 * lag * lag)), -1.0), 1.0)
    books.weighted_integrals += ledger.n * (integral - ledger.integral)
    ledger.integral = integral


cdef inline int32_t best_rival(const double* probabilities, int32_t n_classes, int32_t positive) noexcept nogil:
    cdef int32_t rival = positive == 0, label
    if n_classes == 2:
        return rival
    for label in range(rival + 1, n_classes):
        if label != positive and probabilities[label] > probabilities[rival] + TIE:
            rival = label
    return rival


cdef inline int32_t decide(
    const Books* books, int32_t group, const double* probabilities, int32_t n_classes, int32_t positive,
    int32_t unshifted,
) noexcept nogil:
    """The score is the positive class's share of the probability that it and its best rival hold."""
    cdef double limit = threshold(books, group)
    if limit == 0.5 or positive < 0:
        return unshifted
    if n_classes < 2:
        return -1 if limit == 0.5 + FORCING else unshifted  # with no other label, no answer is the refusal
    cdef int32_t rival = best_rival(probabilities, n_classes, positive)
    cdef bint granted = probabilities[positive] > limit * (probabilities[positive] + probabilities[rival])
    return rival + granted * (positive - rival)
