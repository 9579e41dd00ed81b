"""Numbers as people write them: 1,234.5 and 1.234,5 and (12) and 5 %."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from feat.data._readers.options import FileOptions

_LOOKALIKES = {
    "-": "\u2212\u2013\uff0d",
    " ": "\u00a0\u202f\u2009",
    "'": "\u2019",
    ".": "\uff0e",
    ",": "\uff0c",
}
_TO_ASCII = {ord(other): mark for mark, others in _LOOKALIKES.items() for other in others}
_INTEGER = re.compile(r"[+-]?[0-9]+")
_INFINITY = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE)
_DRESSED = re.compile(
    r"(?P<sign>[+-]?)(?:(?P<before>[$€£¥₹]) ?(?P<inner>-?))?(?P<open>\(?)"
    r"(?P<digits>[\d.,](?:[\d., ']*[\d.,])?(?:[eE][+-]?\d+)?)"
    r"(?P<close>\)?)(?P<trailing>-?)(?: ?(?P<after>[%$€£¥₹]))?"
)
_DIGITS = {
    mark: re.compile(
        rf"(?:(?:\d+|[1-9]\d{{0,2}}(?P<group>[{other} '])(?:\d{{3}}(?P=group)|\d\d,)*\d{{3}})(?:[{mark}]\d*)?"
        rf"|[{mark}]\d+)(?:[eE][+-]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_MAX_LENGTH = 400


class Number(NamedTuple):
    value: float
    unit: str = ""  # a currency or percent sign
    group: str = ""  # the thousands separator
    plain: bool = True  # pyarrow reads it too


def read_number(text: str, decimal: str) -> Number | None:
    """The number that stripped text spells with this decimal mark, if any."""
    if text.isascii() and (_INTEGER.fullmatch(text) or _INFINITY.fullmatch(text)):
        return Number(float(text))
    if len(text) > _MAX_LENGTH:
        return None
    ascii_text = text if text.isascii() else text.translate(_TO_ASCII)
    bracketed = ascii_text.startswith("(") and ascii_text.endswith(")")
    parts = _DRESSED.fullmatch(ascii_text[1:-1] if bracketed else ascii_text)
    digits = parts and _DIGITS[decimal].fullmatch(parts["digits"])
    if not parts or not digits or bool(parts["open"]) != bool(parts["close"]):
        return None
    minuses = sum(
        map(bool, (bracketed, parts["sign"] == "-", parts["inner"], parts["open"], parts["trailing"]))
    )
    group = digits["group"] or ""
    bare = digits[0].replace(group, "") if group else digits[0]
    if minuses > 1 or ("," in bare and decimal != ",") or bare.count(",") > 1:
        return None
    try:
        value = float(bare.replace(",", "."))
    except ValueError:
        return None
    unit = (parts["before"] or "") + (parts["after"] or "")
    return Number(-value if minuses else value, unit, group, text.isascii() and text == parts["sign"] + bare)


def any_number(text: str) -> Number | None:
    return read_number(text, ".") or read_number(text, ",")


class NumberFormat:
    """One file's decimal mark and thousands separators. `decimal` is None until a number depends on it."""

    def __init__(self, options: FileOptions) -> None:
        self.decimal = options.decimal or {",": ".", ".": ","}.get(options.thousands or "")
        self.separator = ","  # of the cells, which hints at the locale
        self.groups: set[str] = set()
        self._thousands = options.thousands

    def read(self, text: str) -> Number | None:
        number = read_number(text, self.decimal or ".")
        if number and number.group:
            if self._thousands not in (None, number.group):
                return None
            self.groups.add(number.group)
        return number

    def settle(self, columns: Iterable[Sequence[str]]) -> str | None:
        """Choose the decimal mark from numeric columns' cells. Returns a cell if that cannot be done."""
        votes: Counter[str] = Counter()
        undecided, doubtful = False, None
        for texts in columns:
            has_whole = any(text.strip("+-0") and _INTEGER.fullmatch(text) for text in texts)
            for text in [text for text in texts if not _INTEGER.fullmatch(text)][:1000]:
                point, comma = read_number(text, "."), read_number(text, ",")
                if self._thousands is not None:
                    point, comma = (
                        n if n and n.group in ("", self._thousands) else None for n in (point, comma)
                    )
                if bool(point) != bool(comma):
                    votes["." if point else ","] += 1
                elif point and comma and point.value != comma.value:
                    undecided = True
                    # Where commas separate cells, points mark decimals. Elsewhere 1.234 is a decimal only
                    # if nothing suggests a European spreadsheet: semicolons, or 950 in the same column.
                    if self.separator != "," and (point.group or self.separator == ";" or has_whole):
                        doubtful = doubtful or text
        if votes:
            self.decimal = max(".,", key=votes.__getitem__)
        elif doubtful:
            return doubtful
        elif undecided:
            self.decimal = "."
        return None

    def described(self) -> list[str]:
        groups = [f"thousands separator {group!r}" for group in sorted(self.groups)]
        return ["decimal comma", *groups] if self.decimal == "," else groups
