"""Results as text: the tables and number formats that the terminal and the HTML page share."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

# Called with the work done so far and its total, which is None when unknown.
Progress = Callable[[float, float | None], None]

UNDEFINED = "n/a"
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True)
class TextTable:
    """Formatted cells. The first `n_labels` columns are names, and the rest are figures."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    n_labels: int = 1


def printable(value: object) -> str:
    """Text in which the characters that would steer a terminal are spelled out."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(value))


def number(value: float | None, spec: str = ",.0f") -> str:
    return UNDEFINED if value is None or math.isnan(value) else format(value, "z" + spec)


def percent(value: float | None, spread: float | None = None) -> str:
    """A fraction in percent, with no sign: '84.10', or '84.10 ± 0.25' when the spread is known."""
    text = number(None if value is None else 100 * value, ".2f")
    if text == UNDEFINED or spread is None or math.isnan(spread):
        return text
    return f"{text} ± {100 * spread:.2f}"
