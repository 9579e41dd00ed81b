"""Results as text: the tables and number formats that the terminal and the HTML page share."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from feat._terminal import printable as printable

# Called with the work done so far and its total, which is None when unknown.
Progress = Callable[[float, float | None], None]

UNDEFINED = "n/a"


@dataclass(frozen=True)
class TextTable:
    """Formatted cells. The first `n_labels` columns are names, and the rest are figures."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    n_labels: int = 1


def number(value: float | None, spec: str = ",.0f") -> str:
    return UNDEFINED if value is None or math.isnan(value) else format(value, "z" + spec)


def percent(value: float | None, spread: float | None = None) -> str:
    """A fraction in percent, with no sign: '84.10', or '84.10 ± 0.25' when the spread is known."""
    text = number(None if value is None else 100 * value, ".2f")
    if text == UNDEFINED or spread is None or math.isnan(spread):
        return text
    return f"{text} ± {100 * spread:.2f}"
