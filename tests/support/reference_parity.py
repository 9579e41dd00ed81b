"""Parity as docs/parity.md states it, in plain Python. Every total is worked out afresh from the counts."""

from collections import defaultdict
from dataclasses import dataclass
from math import sqrt


@dataclass
class Ledger:
    n: float = 0
    granted: float = 0
    integral: float = 0

    @property
    def rate(self):
        return self.granted * (1 / self.n)  # rounded as in the engine, which settles ties between groups


def clamp(x, most):
    return min(max(x, -most), most)


@dataclass
class ReferenceParity:
    groups: list
    parity: str = "statistical"
    tolerance: float = 0
    shift: str = "both"
    threshold: float = 0.5
    horizon: float | None = None
    ratio: float = 1
    budget: float | None = None
    blind: bool = False

    def __post_init__(self):
        self.groups = list(self.groups)
        self.books = {label: defaultdict(Ledger) for label in (True, False)}  # statistical uses the first
        self.spent = Ledger()
        self.awaited = self.since_label = self.n_labels = self.lag = 0
        self.fade = 1 - 1 / self.horizon if self.horizon else 1
        self.debt_gain, self.integral_gain = (0.3, 0.02) if self.blind else (1, 0.05)
        if self.horizon:
            self.debt_gain, self.integral_gain = 2 * self.debt_gain, 2 * self.integral_gain
        self.most = 4 if self.blind else 2 if self.parity == "odds" else 1

    def decide(self, score, group, guess=None):
        if group is not None and group not in self.groups:
            self.groups.append(group)
        granted = score > self.limit(score, group, guess)
        if self.budget:
            spent = self.spent
            spent.n, spent.granted = spent.n * self.fade + 1, spent.granted * self.fade + granted
            step = self.integral_gain * (spent.granted - self.budget * spent.n) / (spent.n + 10)
            spent.integral = clamp(spent.integral + step, 1)
        if self.parity == "statistical":
            self.record(self.books[True], group, granted)
        else:
            self.awaited += 1
            self.since_label += 1
        return granted

    def observe(self, granted, group, positive):
        if self.parity == "statistical":
            return
        self.awaited = max(self.awaited - 1, 0)
        self.n_labels += 1
        self.lag = max(self.lag - 0.125 * (self.lag > self.awaited), self.since_label - 1)
        self.since_label = 0
        self.record(self.books[positive], group if positive or self.parity == "odds" else None, granted)

    def limit(self, score, group, guess=None):
        cut, spent = self.threshold, self.spent
        if self.budget:
            cut += spent.integral + (spent.granted - self.budget * spent.n) / sqrt(spent.n + 10)
        if self.blind:
            protected, privileged = (clamp(self.pull(score, g), 8) for g in ("protected", "privileged"))
            return cut + guess * protected + (1 - guess) * privileged
        if (forced := self.guard(group)) is not None:
            return -1 if forced else 2
        return cut + self.pull(score, group)

    def pull(self, score, group):
        positives, negatives = (self.shift_in(self.books[label], group) for label in (True, False))
        return score * positives + (1 - score) * negatives if self.parity == "odds" else positives

    def shift_in(self, book, group):
        if group not in book:
            return 0
        rows = sqrt(book[group].n + 10) + 1.5 * self.own_lag(book[group])
        shift = self.steered(book, group, self.debt_gain / rows)
        mean = sum(each.n * each.integral for each in book.values()) / sum(each.n for each in book.values())
        return shift if self.shift == "protected" else shift - mean

    def record(self, book, group, granted):
        self.n_labels *= self.fade
        for ledger in (*self.books[True].values(), *self.books[False].values()):
            ledger.n, ledger.granted = ledger.n * self.fade, ledger.granted * self.fade
        if group is None:
            return
        ledger = book[group]
        ledger.n += 1
        ledger.granted += granted
        gain = self.integral_gain / (ledger.n + 10 + 0.75 * self.own_lag(ledger) ** 2)
        ledger.integral = clamp(self.steered(book, group, gain), self.most)

    def own_lag(self, ledger):
        return self.lag * ledger.n / max(self.n_labels, 1)

    def band(self, book):
        used, half = [book[group] for group in self.groups if group in book], self.tolerance / 2
        overall = sum(each.granted for each in used) / sum(each.n for each in used)
        top, bottom = max(used, key=lambda each: each.rate), min(used, key=lambda each: each.rate)
        if self.ratio < 1:
            highest = (top.granted + bottom.granted) / (top.n + self.ratio * bottom.n)
            highest = min(max(highest, overall), overall / self.ratio)
            return self.ratio * highest, highest
        centre = (top.granted + bottom.granted + half * (bottom.n - top.n)) / (top.n + bottom.n)
        centre = min(max(centre, overall - half), overall + half)
        return centre - half, centre + half

    def steered(self, book, group, gain):
        own = book[group]

        def towards(rate):
            return own.integral + gain * (own.granted - own.n * rate)

        if self.shift == "both":
            lowest, highest = self.band(book)
            return max(towards(highest), 0) + min(towards(lowest), 0)
        if group != "protected" or "privileged" not in book:
            return 0
        return min(towards(self.ratio * book["privileged"].rate - self.tolerance), 0)

    def guard(self, group):
        """The decision that the bound leaves, or None if it leaves both."""
        book = self.books[True]
        if self.parity != "statistical" or self.shift != "both" or not len(self.groups) == len(book) == 2:
            return None
        if group is None:
            return None
        own, (other,) = book[group], (each for name, each in book.items() if name != group)
        n = own.n * self.fade + 1
        over = self.ratio * (own.granted * self.fade + 1) / n - other.rate
        under = self.ratio * other.rate - own.granted * self.fade / n
        if max(over, under) <= self.tolerance + 1 / sqrt(min(n, other.n * self.fade)) + 1e-12:
            return None
        return over <= under
