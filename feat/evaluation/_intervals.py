"""Confidence intervals for the gaps, built from each group's Wilson score interval."""

import math
from statistics import NormalDist

import numpy as np

from feat._errors import InputError
from feat.data._spelling import suggestion
from feat.evaluation._metrics import Floats, fractions
from feat.evaluation._tally import Counts

GAPS = ("discrimination", "disparate_impact", "equal_opportunity", "equalized_odds")
_UNDEFINED = (math.nan, math.nan)

Interval = tuple[float, float]


def _wilson(hits: Counts, rows: Counts, alpha: float) -> tuple[Floats, Floats, Floats]:
    z = -NormalDist().inv_cdf(alpha / 2)
    rate = hits / rows
    centre = (hits + z * z / 2) / (rows + z * z)
    reach = z * np.sqrt(hits * (1 - rate) + z * z / 4) / (rows + z * z)
    return np.where(hits > 0, centre - reach, 0.0), rate, np.where(hits < rows, centre + reach, 1.0)


def _bounds(hits: Counts, rows: Counts, signed: bool, alpha: float) -> tuple[Floats, Floats, Floats] | None:
    """The groups' intervals. Where the data pick which groups are compared, all must hold at once."""
    hits, rows = hits[rows > 0], rows[rows > 0]
    return _wilson(hits, rows, alpha if signed else alpha / len(rows)) if len(rows) > 1 else None


def _difference(hits: Counts, rows: Counts, signed: bool, alpha: float) -> Interval:
    if (bounds := _bounds(hits, rows, signed, alpha)) is None:
        return _UNDEFINED
    low, rate, high = bounds
    if not signed:
        return max(low.max() - high.min(), 0.0), high.max() - low.min()
    # Newcombe's hybrid score interval.
    gap, below, above = rate[0] - rate[1], rate - low, high - rate
    return gap - math.hypot(below[0], above[1]), gap + math.hypot(above[0], below[1])


def _quotient(hits: Counts, rows: Counts, signed: bool, alpha: float) -> Interval:
    if (bounds := _bounds(hits, rows, signed, alpha)) is None:
        return _UNDEFINED
    low, rate, high = bounds
    if (rate[0] if signed else rate.max()) == 0:
        return _UNDEFINED
    if not signed:
        return low.min() / high.max(), min(high.min() / low.max(), 1.0)
    # The ratios r at which Newcombe's interval for protected − r·privileged holds 0.
    product, lows, highs = rate.prod(), low * (2 * rate - low), high * (2 * rate - high)
    lower = lows[1] / (product + math.sqrt(product**2 - lows[1] * highs[0])) if rate[1] else 0.0
    return lower, (product + math.sqrt(product**2 - highs[1] * lows[0])) / lows[0]


def interval(metric: str, by_group: Counts, signed: bool, confidence: float) -> Interval:
    if metric not in GAPS:
        raise InputError(f"There is no interval for {metric!r}. {suggestion(metric, GAPS)}")
    if not 0 < confidence < 1:
        raise InputError(f"confidence is a fraction between 0 and 1, such as 0.95, not {confidence!r}.")
    alpha, counts = 1 - confidence, fractions(by_group)
    if metric == "disparate_impact":
        low, high = _quotient(*counts["positive_rate"], signed, alpha)
    elif metric == "equalized_odds":
        rates = ("true_positive_rate", "false_positive_rate")
        ends = np.array([_difference(*counts[rate], signed, alpha / 2) for rate in rates])
        low, high = abs(np.clip(0, ends[:, 0], ends[:, 1])).max(), abs(ends).max()
    else:
        rate = "positive_rate" if metric == "discrimination" else "true_positive_rate"
        low, high = _difference(*counts[rate], signed, alpha)
    return float(low), float(high)
