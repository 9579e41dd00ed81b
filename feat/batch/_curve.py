"""Error and bias at every shift of the protected group's boundary, from one sort."""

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
    levels, level_of = np.unique(-confidence[protected], return_inverse=True)
    granted = np.append(0, np.bincount(level_of).cumsum())
    deserved = np.append(0, np.bincount(level_of[positive[protected]], minlength=len(levels)).cumsum())

    unshifted = confidence > 0
    other_mistakes = np.count_nonzero((unshifted != positive) & ~protected)
    mistakes = other_mistakes + (granted - deserved) + (deserved[-1] - deserved)
    # Whole numbers up to the one division, so that equal biases compare equal.
    n_protected, n_privileged = int(granted[-1]), np.count_nonzero(privileged)
    lead = np.count_nonzero(unshifted & privileged) * n_protected - granted * n_privileged
    bias = lead / (n_protected * n_privileged)
    return ShiftCurve(_shifts_around(levels), mistakes / len(confidence), bias, levels)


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
