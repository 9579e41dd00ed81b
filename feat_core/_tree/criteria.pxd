# cython: boundscheck=False, wraparound=False, cdivision=True
"""The merit of a split, for four candidates at a time."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from feat_core._common.settings cimport FEIG, FEIG_EXP, FEIG_MEAN, FIG, IG, IG_MINUS_IGS, IG_OVER_IGS
from feat_core._common.simd cimport (
    at_least, choose, exponential, f64x4, greater, keep, larger, magnitude, smaller, splat, x_log_x
)


cdef struct Criterion:
    int32_t kind
    int32_t n_classes
    int32_t n_groups
    const double* totals  # the leaf's weight in each cell
    double weight         # and in all
    bint needs_losses     # or else only the merits that can decide the split are exact
    double lead_needed    # by the best split over the next, or 0 if a tie will do
    double gamma          # of FEIG_EXP


cdef struct Groups:       # what a criterion needs of the groups in one branch
    f64x4 gap
    f64x4 weight
    f64x4 parts           # the sum of x·ln x over their weights


cdef struct Branches:     # sums over some branches
    f64x4 weight
    f64x4 class_entropy   # in nats, times the weight
    f64x4 group_weight
    f64x4 group_entropy
    f64x4 gap             # |Disc|
    f64x4 weighted_gap
    f64x4 n_filled
    f64x4 n_large         # how many hold at least 1% of the weight


cdef inline Branches no_branches() noexcept nogil:
    return Branches(splat(0), splat(0), splat(0), splat(0), splat(0), splat(0), splat(0), splat(0))


cdef inline f64x4 gap_between_groups(const Criterion* criterion, const f64x4* cells) noexcept nogil:
    """The highest rate minus the lowest, over the leaf's groups. One that a branch lacks has rate 0 there."""
    cdef f64x4 highest = splat(0), lowest = splat(1), rate
    cdef int32_t n_present = 0, cell
    for cell in range(criterion.n_classes, criterion.n_classes + 2 * criterion.n_groups, 2):
        if criterion.totals[cell] + criterion.totals[cell + 1] > 0:
            rate = larger(cells[cell + 1] / (cells[cell] + cells[cell + 1]), splat(0))
            highest, lowest = larger(rate, highest), smaller(rate, lowest)
            n_present += 1
    if n_present < 2:
        return highest
    return highest - lowest


cdef inline Groups groups_of(const Criterion* criterion, const f64x4* cells) noexcept nogil:
    cdef Groups groups = Groups(splat(0), splat(0), splat(0))
    cdef f64x4 members
    cdef int32_t cell
    if criterion.kind == IG:
        return groups
    if criterion.kind <= FIG:
        groups.gap = gap_between_groups(criterion, cells)
        return groups
    for cell in range(criterion.n_classes, criterion.n_classes + 2 * criterion.n_groups, 2):
        members = cells[cell] + cells[cell + 1]
        groups.weight = groups.weight + members
        groups.parts = groups.parts + x_log_x(members)
    return groups


cdef inline void add_branch_of_groups(
    const Criterion* criterion, const f64x4* cells, Groups groups, f64x4 parent_weight, Branches* sums
) noexcept nogil:
    """Reads only the classes' cells."""
    cdef f64x4 weight = splat(0), parts = splat(0)
    cdef int32_t cell
    for cell in range(criterion.n_classes):
        if criterion.totals[cell] > 0:
            weight = weight + cells[cell]
            parts = parts + x_log_x(cells[cell])
    sums.weight = sums.weight + weight
    sums.class_entropy = sums.class_entropy + (x_log_x(weight) - parts)
    sums.n_large = sums.n_large + keep(at_least(weight, parent_weight * 0.01), splat(1))
    if IG < criterion.kind <= FIG:
        sums.gap = sums.gap + groups.gap
        sums.weighted_gap = sums.weighted_gap + groups.gap * weight
        sums.n_filled = sums.n_filled + keep(greater(weight, splat(0)), splat(1))
    elif criterion.kind != IG:
        sums.group_weight = sums.group_weight + groups.weight
        sums.group_entropy = sums.group_entropy + (x_log_x(groups.weight) - groups.parts)


cdef inline void add_branch(
    const Criterion* criterion, const f64x4* cells, f64x4 parent_weight, Branches* sums
) noexcept nogil:
    add_branch_of_groups(criterion, cells, groups_of(criterion, cells), parent_weight, sums)


cdef inline f64x4 merit(const Criterion* criterion, const Branches* parent, const Branches* split) noexcept nogil:
    """`parent` holds the rows that have the feature. A gain counts in proportion to their share of the leaf."""
    cdef double to_bits = 1.4426950408889634 / criterion.weight
    cdef f64x4 result = (parent.class_entropy - split.class_entropy) * to_bits
    cdef f64x4 other
    if criterion.kind == FEIG_EXP:
        result = result * exponential((parent.gap - split.gap) * criterion.gamma)
    elif FEIG <= criterion.kind <= FIG:
        if criterion.kind == FEIG:
            other = parent.gap - split.gap
        elif criterion.kind == FEIG_MEAN:
            other = parent.gap - split.gap / split.n_filled
        else:
            other = parent.gap - split.weighted_gap / parent.weight
        result = choose(greater(magnitude(other), splat(1e-12)), result * other, result)
    elif criterion.kind != IG:
        other = (parent.group_entropy - split.group_entropy) / parent.group_weight
        other = larger(other * parent.weight * to_bits, splat(0))
        if criterion.kind == IG_MINUS_IGS:
            result = result - other
        elif criterion.kind == IG_OVER_IGS:
            result = choose(greater(other, splat(1e-12)), result / other, result)
        else:
            result = result + other
    return choose(greater(split.n_large, splat(1)) & greater(parent.weight, splat(0)), result, splat(-INFINITY))
