"""Error and bias at every shift of a group's boundary, from one sort."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from feat._errors import InputError
from feat.batch._inputs import PRIVILEGED, PROTECTED, Flags, Sides

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class ShiftCurve:
    """One point for each distinct set of decisions that a shift can give, in order of rising shift.

    Shift 0 is always among them. Negative shifts raise the protected group's threshold.

    >>> from sklearn.linear_model import LogisticRegression
    >>> from feat.batch import ShiftedDecisionBoundary
    >>> X, y, sex = [[0], [1], [2], [3]], [0, 0, 1, 1], ["F", "F", "M", "M"]
    >>> model = ShiftedDecisionBoundary(LogisticRegression().fit(X, y), protected="F")
    >>> curve = model.fit(X, y, sensitive_features=sex).curve_
    >>> curve.bias.tolist(), curve.error.tolist()
    ([1.0, 0.5, 0.0], [0.0, 0.25, 0.5])
    >>> curve.at(0.0)
    (0.0, 1.0)
    """

    __module__ = "feat.batch"
    shift: Floats
    error: Floats
    bias: Floats
    _levels: Floats  # the protected group's distinct confidences, negated, rising

    def at(self, shift: float) -> tuple[float, float]:
        """The error and the bias at any shift, listed or not."""
        if np.isnan(shift):
            raise InputError("shift takes a number, not NaN.")
        point = np.searchsorted(self._levels, shift)
        return float(self.error[point]), float(self.bias[point])


def shift_curve(confidence: Floats, positive: Flags, sides: Sides) -> ShiftCurve:
    """A protected row is granted when its confidence exceeds minus the shift, and any other above 0."""
    protected, privileged = sides == PROTECTED, sides == PRIVILEGED
    levels, granted, mistakes = _sweep(confidence[protected], positive[protected])
    unshifted = confidence > 0
    mistakes += np.count_nonzero((unshifted != positive) & ~protected)
    # Whole numbers up to the one division, so that equal biases compare equal.
    n_protected, n_privileged = int(granted[-1]), np.count_nonzero(privileged)
    lead = np.count_nonzero(unshifted & privileged) * n_protected - granted * n_privileged
    bias = lead / (n_protected * n_privileged)
    return ShiftCurve(_shifts_around(levels), mistakes / len(confidence), bias, levels)


@dataclass(frozen=True)
class Frontier:
    """Every set of decisions that one group's threshold can give, from granting none to granting all."""

    shift: Floats
    rate: Floats
    error: Floats  # its mistakes, as a share of all the rows

    @staticmethod
    def of(confidence: Floats, positive: Flags, members: Flags) -> "Frontier":
        levels, granted, mistakes = _sweep(confidence[members], positive[members])
        return Frontier(_shifts_around(levels), granted / granted[-1], mistakes / len(members))


def best_pair(privileged: Frontier, protected: Frontier, epsilon: float | None) -> tuple[float, float]:
    """The two shifts with the least error, of those that give a bias within `epsilon`.

    With no epsilon the size of the bias is added to the error. Nearest to zero would not do here: where
    confidences tie, that is to grant nobody.
    """
    if epsilon is None:
        above = np.searchsorted(protected.rate, privileged.rate)
        others = np.stack([np.maximum(above - 1, 0), above])
        costs = protected.error[others] + np.abs(protected.rate[others] - privileged.rate)
        partner, cost = others[costs.argmin(axis=0), np.arange(len(above))], costs.min(axis=0)
    else:
        first = np.searchsorted(protected.rate, privileged.rate - epsilon)
        end = np.searchsorted(protected.rate, privileged.rate + epsilon, "right")
        partner = _least_between(protected.error, first, end)
        cost = np.where(first < end, protected.error[partner], np.inf)
    best = np.lexsort((np.abs(privileged.shift), (privileged.error + cost).round(12)))[0]
    return float(privileged.shift[best]), float(protected.shift[partner[best]])


def _least_between(values: Floats, first: NDArray[np.intp], end: NDArray[np.intp]) -> NDArray[np.intp]:
    """For each range, the place of its least value. Two windows of a power of two cover any range."""

    def lesser(a: NDArray[np.intp], b: NDArray[np.intp]) -> NDArray[np.intp]:
        return np.where(values[b] < values[a], b, a)

    found, least, width = np.zeros(len(first), np.intp), np.arange(len(values)), 1
    while (fits := end - first >= width).any():
        found[fits] = lesser(least[first[fits]], least[end[fits] - width])
        least, width = lesser(least[:-width], least[width:]), 2 * width
    return found


def _sweep(confidence: Floats, positive: Flags) -> tuple[Floats, NDArray[np.intp], NDArray[np.intp]]:
    """The distinct confidences, negated and rising, and the grants and mistakes as each is let through."""
    levels, level_of = np.unique(-confidence, return_inverse=True)
    granted = np.append(0, np.bincount(level_of).cumsum())
    deserved = np.append(0, np.bincount(level_of[positive], minlength=len(levels)).cumsum())
    return levels, granted, (granted - deserved) + (deserved[-1] - deserved)


def _shifts_around(levels: Floats) -> Floats:
    """A shift below all levels, one midway between each pair of neighbours, and one above all."""
    lower, upper = levels[:-1], levels[1:]
    middle = lower / 2 + upper / 2
    between = np.where(middle > lower, middle, upper)  # adjacent floats have no middle
    shifts = np.concatenate([np.nextafter(levels[:1], -np.inf), between, np.nextafter(levels[-1:], np.inf)])
    shifts[np.searchsorted(levels, 0.0)] = 0.0
    return shifts


def best_shift(curve: ShiftCurve, epsilon: float | None, allow_negative: bool) -> float:
    """The least error with a bias within `epsilon`, or failing that the bias nearest to zero."""
    points = np.flatnonzero(allow_negative | (curve.shift >= 0))
    size = np.abs(curve.bias)
    keys = [size, curve.error, np.abs(curve.shift)]
    if epsilon is not None and (size[points] <= epsilon).any():
        points = points[size[points] <= epsilon]
        keys.insert(0, curve.error)
    for key in keys:
        points = points[key[points] == key[points].min()]
    return float(curve.shift[points[0]])
