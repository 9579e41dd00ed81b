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
        return self.granted / self.n


class ReferenceParity:
    def __init__(self, groups, notion="statistical", tolerance=0.0, shift="both"):
        self.ledgers = defaultdict(Ledger, {group: Ledger() for group in groups})
        self.notion, self.tolerance, self.one_sided = notion, tolerance, shift == "protected"
        self.awaited = self.since_label = self.n_labels = self.lag = 0

    def decide(self, score, group):
        granted = score > self.threshold(group)
        if self.notion != "statistical":
            self.awaited += 1
            self.since_label += 1
        elif group is not None:
            self.record(group, granted)
        return granted

    def observe(self, granted, group, positive):
        if self.notion == "statistical":
            return
        self.awaited = max(self.awaited - 1, 0)
        self.n_labels += 1
        self.lag = max(self.lag - 0.125 * (self.lag > self.awaited), self.since_label - 1)
        self.since_label = 0
        if positive and group is not None:
            self.record(group, granted)

    def threshold(self, group):
        if group not in self.ledgers or not self.ledgers[group].n:
            return 0.5
        if (forced := self.guard(group)) is not None:
            return -1 if forced else 2
        shift = self.steered(group, 1 / (sqrt(self.ledgers[group].n + 10) + 1.5 * self.own_lag(group)))
        used = self.used()
        mean = sum(each.n * each.integral for each in used) / sum(each.n for each in used)
        return 0.5 + shift - (0 if self.one_sided else mean)

    def record(self, group, granted):
        ledger = self.ledgers[group]
        ledger.n += 1
        ledger.granted += granted
        integral = self.steered(group, 0.05 / (ledger.n + 10 + 0.75 * self.own_lag(group) ** 2))
        ledger.integral = min(max(integral, -1), 1)

    def used(self):
        return [ledger for ledger in self.ledgers.values() if ledger.n]

    def own_lag(self, group):
        return self.lag * self.ledgers[group].n / max(self.n_labels, 1)

    def band(self):
        used, half = self.used(), self.tolerance / 2
        overall = sum(each.granted for each in used) / sum(each.n for each in used)
        top, bottom = max(used, key=lambda each: each.rate), min(used, key=lambda each: each.rate)
        centre = (top.granted + bottom.granted + half * (bottom.n - top.n)) / (top.n + bottom.n)
        centre = min(max(centre, overall - half), overall + half)
        return centre - half, centre + half

    def steered(self, group, gain):
        own = self.ledgers[group]

        def towards(rate):
            return own.integral + gain * (own.granted - own.n * rate)

        if self.one_sided:
            other = self.ledgers["privileged"]
            return min(towards(other.rate - self.tolerance), 0) if group == "protected" and other.n else 0
        lowest, highest = self.band()
        return max(towards(highest), 0) + min(towards(lowest), 0)

    def guard(self, group):
        """The decision that the bound leaves, or None if it leaves both."""
        if self.notion != "statistical" or self.one_sided or not len(self.ledgers) == len(self.used()) == 2:
            return None
        own, (other,) = self.ledgers[group], (each for name, each in self.ledgers.items() if name != group)
        refused, granted = (abs((own.granted + more) / (own.n + 1) - other.rate) for more in (0, 1))
        if max(refused, granted) <= self.tolerance + 1 / sqrt(min(own.n + 1, other.n)) + 1e-12:
            return None
        return granted <= refused
