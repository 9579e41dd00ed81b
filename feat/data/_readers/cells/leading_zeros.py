"""Whole numbers with leading zeros, which are more often codes than amounts."""

import re
from collections.abc import Hashable, Iterable

import numpy as np

from feat.data._readers.cells.categories import stripped

_PADDED = re.compile(r"0[0-9]+")


def is_padded(value: Hashable) -> bool:
    return isinstance(value, str) and bool(_PADDED.fullmatch(stripped(value)))


def padded_code(cells: Iterable[Hashable]) -> str | None:
    """A cell whose zeros may matter. Months and hours have two digits, and one spelling each."""
    texts = [stripped(cell) for cell in cells if isinstance(cell, str)]
    padded = [text for text in texts if text.startswith("0") and _PADDED.fullmatch(text)]
    others = set(texts) if padded else set()
    return next((text for text in padded if len(text) > 2 or text[1] in others), None)


def columns_with_padding(data: bytes, separator: str, quote: str) -> set[int]:
    """The positions of the columns in which a cell may start with a zero and two more digits."""
    cells = np.frombuffer(b"\n" + data, np.uint8)
    is_digit = cells - np.uint8(ord("0")) < 10
    is_start = cells[1:-2] == ord("0")
    is_start &= is_digit[2:-1]
    is_start &= is_digit[3:]
    before = cells[:-3]
    # Line feeds, tabs, spaces and both kinds of quote all come before "(".
    is_start &= (before < ord("(")) | (before == ord(separator))
    if not is_start.any():
        return set()
    starts = np.flatnonzero(is_start) + 1
    separators = np.flatnonzero(cells == ord(separator))
    if quote.encode() in data:
        separators = separators[np.flatnonzero(cells == ord(quote)).searchsorted(separators) % 2 == 0]
    line_feeds = np.flatnonzero(cells == ord("\n"))
    lines = line_feeds[line_feeds.searchsorted(starts) - 1]
    return set(np.unique(separators.searchsorted(starts) - separators.searchsorted(lines)).tolist())
