"""A figure beside the bound that it must keep."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from bench._output import Table, figure, verdict


@dataclass(frozen=True)
class Claim:
    what: str
    value: float  # NaN where it could not be measured
    least: float | None = None
    most: float | None = None
    absent: tuple[str, ...] = ()  # peers that did not run, and might have spoilt it

    @property
    def met(self) -> bool:
        low = -math.inf if self.least is None else self.least
        high = math.inf if self.most is None else self.most
        return low <= self.value <= high and not self.absent

    @property
    def status(self) -> str:
        if math.isnan(self.value):
            return "not measured"
        if self.absent and replace(self, absent=()).met:
            return f"unproven without {', '.join(self.absent)}"
        return verdict(self.met)

    def record(self) -> dict[str, Any]:
        return asdict(self) | {"status": self.status}


def claims_table(claims: Sequence[Claim]) -> Table:
    rows = [
        (c.what, figure(c.value, ".2f"), f"≥ {c.least:g}" if c.most is None else f"≤ {c.most:g}", c.status)
        for c in claims
    ]
    return Table("Targets", ("What", "Measured", "Target", "Status"), rows)
