"""A figure beside the bound that it must keep."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from bench._output import Table, figure, verdict


@dataclass(frozen=True)
class Claim:
    what: str
    value: float  # NaN where it could not be measured
    least: float | None = None
    most: float | None = None

    @property
    def met(self) -> bool:
        low = -math.inf if self.least is None else self.least
        high = math.inf if self.most is None else self.most
        return low <= self.value <= high

    @property
    def status(self) -> str:
        return "not measured" if math.isnan(self.value) else verdict(self.met)

    def record(self) -> dict[str, Any]:
        return asdict(self) | {"status": self.status}


def claims_table(claims: Sequence[Claim]) -> Table:
    rows = [
        (c.what, figure(c.value, ".2f"), f"≥ {c.least:g}" if c.most is None else f"≤ {c.most:g}", c.status)
        for c in claims
    ]
    return Table("Targets", ("What", "Measured", "Target", "Status"), rows)
