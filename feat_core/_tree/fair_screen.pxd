# cython: boundscheck=False, wraparound=False, cdivision=True
"""A first look at FEIG, in single precision. A split whose branches' gaps add up to more than the leaf's has a
negative merit, and most do.
"""

from libc.stdint cimport uint32_t

from feat_core._common.floats cimport above8, f32x8, larger8, smaller8, splat8
from feat_core._common.simd cimport f64x4, greater, keep, splat
from feat_core._leaves.statistics cimport Statistics, terms_of
from feat_core._tree.criteria cimport Criterion
from feat_core._tree.normal cimport N_THRESHOLDS
from feat_core._tree.screen cimport RoughNormal, rough_normal, share_below, twice_over, two_thresholds


cdef struct Side:   # of a threshold
    f32x8 share     # of the leaf's weight
    f32x8 highest   # the least that the highest rate can be
    f32x8 lowest    # and the most that the lowest can be


cdef inline void add_group(Side* side, f32x8 negative, f32x8 positive, f32x8 error) noexcept nogil:
    cdef f32x8 inverse = splat8(1) / (negative + positive + splat8(1e-20))
    side.share = side.share + (negative + positive)
    side.highest = larger8((positive - error) * inverse, side.highest)
    side.lowest = smaller8((positive + error) * inverse, side.lowest)


cdef inline uint32_t hopeful_thresholds(
    const Statistics* stats, const Criterion* criterion, Py_ssize_t block, f64x4 low, f64x4 high, f64x4 weight,
    f64x4 gap, RoughNormal* cells,
) noexcept nogil:
    """A bit for each threshold at which some feature may have merit. `weight` and `gap` are the whole leaf's."""
    cdef Py_ssize_t n_present = 0, cell, k
    cdef f32x8 known = twice_over(weight * (1 / criterion.weight)), ungrouped = known, at, negative, positive, error
    cdef f32x8 most_gap = twice_over(keep(greater(high, low), gap + 1.00001) - 1.0), gaps
    cdef Side left, right
    cdef uint32_t hopeful = 0, lanes
    for cell in range(criterion.n_classes, criterion.n_classes + 2 * criterion.n_groups, 2):
        if criterion.totals[cell] + criterion.totals[cell + 1] > 0:
            for k in range(2):
                cells[2 * n_present + k] = rough_normal(
                    stats.moments + (cell + k) * stats.n_blocks + block, terms_of(stats, block)[0], low, high,
                    splat(1 / criterion.weight),
                )
                ungrouped = ungrouped - cells[2 * n_present + k].share
            n_present += 1
    if n_present < 2:
        return ~<uint32_t>0
    for k in range(N_THRESHOLDS // 2):
        at = two_thresholds(k)
        left = right = Side(ungrouped, splat8(0), splat8(1))
        for cell in range(0, 2 * n_present, 2):
            negative, positive = share_below(cells + cell, at), share_below(cells + cell + 1, at)
            error = (cells[cell].share + cells[cell + 1].share) * splat8(2e-5) + splat8(1e-20)
            add_group(&left, negative, positive, error)
            add_group(&right, cells[cell].share - negative, cells[cell + 1].share - positive, error)
        gaps = larger8(left.highest - left.lowest, splat8(0)) + larger8(right.highest - right.lowest, splat8(0))
        lanes = ~(above8(gaps, most_gap) | above8(known * splat8(0.0099), smaller8(left.share, right.share)))
        hopeful |= <uint32_t>(lanes & 0x0F != 0) << k | <uint32_t>(lanes & 0xF0 != 0) << (N_THRESHOLDS - 1 - k)
    return hopeful
