# cython: boundscheck=False, wraparound=False, cdivision=True
"""Running means of the numbers: over the last few rows for the fast expert, and by class for the centroids."""

from libc.stdint cimport int32_t

from feat_core._common.floats cimport (
    above8, clip8, f32x8, float_lane, magnitude8, smaller8, splat8, sums_of_two_eights, where_known8
)
from feat_core._mixture.experts cimport Experts, Motion


cdef extern from *:
    const float FLOOR "1e-6f"       # added to a distance, so that no running mean fades to a denormal number
    const float SMOOTH "0.9f"       # a stride is 1 to 1.4 deviations where the order of the rows means nothing
    const double FARTHEST "12.0"    # in log odds, behind the nearest centroid


cdef inline float running_rate(double n_rows, float least) noexcept nogil:
    return <float>(1 / n_rows) if n_rows * least < 1 else least


cdef inline bint measure_changes(Experts* experts, const f32x8* wide, Py_ssize_t n_blocks, bint learns) noexcept nogil:
    """Writes how far each number is from its recent level. Returns whether the row follows on from the last.

    It does not if a number that moves smoothly has leapt, as when labels come late or a test set is scored.
    """
    cdef Motion* motion = experts.motion
    cdef f32x8 rate = splat8(running_rate(experts.n_rows + 1, 0.002)), x, offset, stride
    cdef Py_ssize_t block
    cdef int leaps = 0
    for block in range(n_blocks):
        x = wide[block]
        offset, stride = x - motion.level, magnitude8(x - motion.last)
        experts.changes[block] = where_known8(x, clip8(offset * splat8(0.8) / motion.deviation, 3))
        leaps |= above8(stride, motion.stride * motion.leap) & above8(motion.deviation * splat8(SMOOTH), motion.stride)
        if learns:
            motion.last = motion.last + where_known8(x, x - motion.last)
            motion.stride = motion.stride + where_known8(x, (stride + splat8(FLOOR) - motion.stride) * rate)
            motion.level = motion.level + where_known8(x, (offset + splat8(1e-12)) * splat8(0.05))
            offset = magnitude8(offset) + splat8(FLOOR)
            motion.deviation = motion.deviation + where_known8(x, (offset - motion.deviation) * rate)
        motion += 1
    return leaps == 0


cdef inline void score_centroids(
    Experts* experts, const f32x8* wide, Py_ssize_t n_blocks, double* scores
) noexcept nogil:
    """Gaussians with one variance for all classes. They learn a class from a few rows, however narrow it is."""
    cdef const f32x8* centroid = experts.centroids
    cdef f32x8* precisions = experts.changes  # the fast expert has done with them
    cdef f32x8 distances, offset, squares
    cdef Py_ssize_t output, block
    cdef double best = -1e30
    for block in range(n_blocks):
        precisions[block] = splat8(0.5) / experts.motion[block].scatter
    for output in range(experts.n_outputs):
        distances = splat8(0)
        for block in range(n_blocks):
            offset = wide[block] - centroid[block]
            squares = smaller8(offset * offset * precisions[block], splat8(FARTHEST))
            distances = distances + where_known8(offset, squares)
        scores[output] = -float_lane(sums_of_two_eights(distances, distances), 0)
        if experts.class_rows[output] == 0:
            scores[output] = -1e30
        best = max(best, scores[output])
        centroid += n_blocks
    for output in range(experts.n_outputs):
        scores[output] = max(scores[output] - best, -FARTHEST)


cdef inline void move_centroid(Experts* experts, const f32x8* wide, Py_ssize_t n_blocks, int32_t label) noexcept nogil:
    cdef f32x8* centroid = experts.centroids + label * n_blocks
    cdef double n_rows = experts.class_rows[label] + 1
    cdef f32x8 rate = splat8(running_rate(n_rows, 0.001)), offset, squares
    cdef f32x8 scatter_rate = splat8(running_rate(experts.n_rows + 2, 0.004) if n_rows > 1 else 0)
    cdef Motion* motion = experts.motion
    cdef Py_ssize_t block
    experts.class_rows[label] = n_rows
    for block in range(n_blocks):
        offset = wide[block] - centroid[block]
        squares = offset * offset + splat8(1e-8) - motion[block].scatter
        centroid[block] = centroid[block] + where_known8(offset, (offset + splat8(1e-12)) * rate)
        motion[block].scatter = motion[block].scatter + where_known8(offset, squares * scatter_rate)
