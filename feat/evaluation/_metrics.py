"""Metrics from counts: for each group first, then combined. Undefined values are NaN.

Leading axes, such as the window, pass through. `signed` means two groups: privileged, then protected.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from feat.evaluation._tally import (
    ACTUAL,
    FALSE_NEGATIVE,
    FALSE_POSITIVE,
    PREDICTED,
    RIGHT,
    RIGHT_NEGATIVE,
    TRUE_POSITIVE,
    Counts,
)

Floats = NDArray[np.float64]


def ratio(top: Any, bottom: Any) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(bottom > 0, np.divide(top, bottom), np.nan)


def fractions(outcomes: Counts) -> dict[str, tuple[Counts, Counts]]:
    """Each rate as its hits and its rows, from counts whose last axis is the outcome."""
    rows = outcomes.sum(-1)
    true, false = outcomes[..., TRUE_POSITIVE], outcomes[..., FALSE_POSITIVE]
    deserving = true + outcomes[..., FALSE_NEGATIVE]
    return {
        "positive_rate": (true + false, rows),
        "true_positive_rate": (true, deserving),
        "false_positive_rate": (false, rows - deserving),
        "label_rate": (deserving, rows),
        "accuracy": (true + outcomes[..., RIGHT_NEGATIVE], rows),
    }


def group_metrics(outcomes: Counts) -> dict[str, Any]:
    rates = {name: ratio(*counts) for name, counts in fractions(outcomes).items()}
    missed, refused = 1 - rates["true_positive_rate"], 1 - rates["positive_rate"]
    base, granted = rates["label_rate"], rates["positive_rate"]
    # These two treat the task as the positive class against the rest.
    errors = base * np.nan_to_num(missed) + (1 - base) * np.nan_to_num(rates["false_positive_rate"])
    recalls = np.stack([rates["true_positive_rate"], 1 - rates["false_positive_rate"]])
    return {
        "rows": outcomes.sum(-1),
        **rates,
        "balanced_accuracy": ratio(np.nansum(recalls, 0), np.isfinite(recalls).sum(0)),
        "kappa": 1 - ratio(errors, base * refused + (1 - base) * granted),
    }


def _sides(rates: Floats, signed: bool) -> tuple[Floats, Floats]:
    """The privileged and the protected rate, or else the highest and the lowest of those defined."""
    if signed:
        return rates[..., 0], rates[..., 1]
    enough = np.isfinite(rates).sum(-1) > 1
    highest = np.fmax.reduce(rates, -1, initial=0)
    return np.where(enough, highest, np.nan), np.fmin.reduce(rates, -1, initial=1)


def fairness(by_group: Counts, signed: bool) -> dict[str, Floats]:
    sides = {name: _sides(ratio(*counts), signed) for name, counts in fractions(by_group).items()}
    gaps = {name: ahead - behind for name, (ahead, behind) in sides.items()}
    ahead, behind = sides["positive_rate"]
    return {
        "discrimination": gaps["positive_rate"],
        "disparate_impact": ratio(behind, ahead),
        "equal_opportunity": gaps["true_positive_rate"],
        "equalized_odds": np.maximum(abs(gaps["true_positive_rate"]), abs(gaps["false_positive_rate"])),
        "label_discrimination": gaps["label_rate"],
    }


def quality(by_class: Counts) -> dict[str, Any]:
    actual, predicted, right = (by_class[..., role] for role in (ACTUAL, PREDICTED, RIGHT))
    rows = actual.sum(-1)
    accuracy = ratio(right.sum(-1), rows)
    chance = ratio((actual.astype(float) * predicted).sum(-1), rows.astype(float) ** 2)
    return {
        "rows": rows,
        "accuracy": accuracy,
        "balanced_accuracy": ratio(np.nansum(ratio(right, actual), -1), (actual > 0).sum(-1)),
        "kappa": ratio(accuracy - chance, 1 - chance),
        "majority_accuracy": ratio(actual.max(-1), rows),
    }
