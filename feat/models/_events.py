"""What a model or a monitor reports when its stream changes."""

from typing import NamedTuple

from feat.data._table import Name


class DriftEvent(NamedTuple):
    """One change: the `row` at which it was found, its `kind`, and the `feature` concerned, if any.

    A model's events have the `tree` and the `depth` of their node. A monitor's have a `size`, from 0 to 1.
    docs/monitoring.md lists the kinds.
    """

    row: int
    kind: str
    feature: Name | None = None
    tree: int | None = None
    depth: int | None = None
    size: float | None = None


DriftEvent.__module__ = "feat"
