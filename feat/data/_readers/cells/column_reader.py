"""One column of a file: which kind it is, and its cells as numbers or categories."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feat.data._readers.cells.categories import Vocabulary, as_code, spelling_key, stripped
from feat.data._readers.cells.leading_zeros import is_padded, padded_code
from feat.data._readers.cells.numbers import NumberFormat, any_number
from feat.data._readers.cells.raw import Kind, excerpt
from feat.data._readers.options import FileOptions
from feat.data._table import Categorical, Column, Name, as_categorical

_NOT_A_NUMBER = ("NA", "N/A", "null", "-", "NaN", "None", "#N/A", "\\N", "<NA>", ".")


class Markers:
    """The cells that stand for a missing value."""

    def __init__(self, options: FileOptions) -> None:
        anywhere = ["", *options.missing, *(["?"] if options.default_missing else [])]
        among_numbers = [*anywhere, *(_NOT_A_NUMBER if options.default_missing else ())]
        self.anywhere = {marker.casefold() for marker in anywhere}
        self.among_numbers = {marker.casefold() for marker in among_numbers}
        self.numbers = [code for code in map(as_code, options.missing) if isinstance(code, int | float)]
        cased = {spell(marker) for marker in among_numbers for spell in (str, str.lower, str.upper)}
        self.spellings = sorted(cased | {f" {marker}" for marker in cased})  # those that pyarrow is told of


class ColumnReader:
    """A column's state from block to block. `kind` is None until the column has shown a value."""

    def __init__(
        self, name: Name, markers: Markers, categorical: bool, task_values: Iterable[Hashable]
    ) -> None:
        self.name = name
        self.kind: Kind | None = None
        self.plain = True  # its numbers need no more than pyarrow's parser
        self.names_groups = False  # its values are compared, never ordered, so leading zeros make it codes
        self.padded: str | None = None  # a cell such as 007 that was read as a number
        self._task_values = list(task_values)
        self.vocabulary = Vocabulary(self._task_values)
        self.markers_seen: dict[str, None] = {}
        self.categorical = categorical
        self._markers = markers
        self._allowed: set[Hashable] | None = None
        self._unit: str | None = None

    def declare(self, kind: Kind | None, allowed: Sequence[str] | None) -> None:
        """Take what a file says of the column."""
        self._allowed = None if allowed is None else {spelling_key(as_code(stripped(v))) for v in allowed}
        if self.kind is None and kind is not None:
            self.kind = Kind.CODES if kind is Kind.NUMBERS and self.categorical else kind

    def settle_kind(self, cells: Column) -> None:
        """Numeric if at least half of the values are numbers, so that a stray word is a bad cell."""
        if not isinstance(cells, Categorical):
            if not np.isnan(cells).all():
                self.kind = Kind.CODES if self.categorical else Kind.NUMBERS
            return
        counts = np.bincount(cells.codes + 1, minlength=len(cells.values) + 1)[1:].tolist()
        units: Counter[str | None] = Counter()
        for cell, count in zip(cells.values[:2000], counts, strict=False):
            if not isinstance(cell, str):
                units[None] += count
            elif (text := stripped(cell)).casefold() not in self._markers.among_numbers:
                number = any_number(text)
                units[number.unit if number else None] += count
        n_words = units.pop(None, 0)
        if self.categorical and (n_words or units):
            self.kind = Kind.TEXT if n_words else Kind.CODES
        elif n_words > units.total():
            self.kind = Kind.TEXT
        elif self.names_groups and self._holds_codes(cells):
            self.kind = Kind.TEXT if n_words else Kind.CODES
        elif units:
            self.kind, self._unit = Kind.NUMBERS, units.most_common(1)[0][0]

    def _holds_codes(self, cells: Categorical) -> bool:
        return bool(padded_code(cells.values)) or (
            any(map(is_padded, self._task_values)) and any(map(is_padded, cells.values))
        )

    def convert(self, cells: Column, number_format: NumberFormat, faults: dict[int, str]) -> Column:
        """The typed column. Rows with a bad cell are added to `faults`."""
        if self.kind in (Kind.TEXT, Kind.CODES):
            return self._categories(as_categorical(cells), faults)
        if isinstance(cells, Categorical):
            cells = self._numbers(cells, number_format, faults)
        if cells.dtype.kind == "f" and np.isinf(cells).any():
            problem = "the number is infinite or too large. Correct it, or leave the cell empty"
            self.blame(np.isinf(cells), problem, faults)
        if self._markers.numbers:
            cells = np.where(np.isin(cells, self._markers.numbers), np.nan, cells)
        return cells

    def blame(self, rows: NDArray[np.bool_], problem: str, faults: dict[int, str]) -> None:
        message = f", column {self.name!r}: {problem}"
        for row in np.flatnonzero(rows).tolist():
            faults.setdefault(row, message)

    def _blame_cells(self, cells: Categorical, problems: dict[int, str], faults: dict[int, str]) -> None:
        if problems:
            for row in np.flatnonzero(np.isin(cells.codes, list(problems))).tolist():
                faults.setdefault(row, f", column {self.name!r}: {problems[int(cells.codes[row])]}")

    def _numbers(
        self, cells: Categorical, number_format: NumberFormat, faults: dict[int, str]
    ) -> NDArray[Any]:
        values = [np.nan] * len(cells.values)
        self.padded = self.padded or padded_code(cells.values)
        problems = {}
        for code, cell in enumerate(cells.values):
            text = stripped(str(cell))
            if text.casefold() in self._markers.among_numbers:
                self.markers_seen[text] = None
                self.plain &= cell in self._markers.spellings
                continue
            number = number_format.read(text)
            if number and (number.unit == (self._unit or "") or number.value == 0):
                values[code] = number.value
                self.plain &= number.plain
            else:
                problems[code] = self._why_not_a_number(text, number is not None)
        self._blame_cells(cells, problems, faults)
        return cells.mapped(values, np.nan, np.float64)

    def _why_not_a_number(self, text: str, other_unit: bool) -> str:
        if other_unit:
            return f"{excerpt(text)} is not in the unit of the column's other numbers. Write them all alike"
        if any_number(text):
            return (
                f"{excerpt(text)} is not written like the file's other numbers. Say how they are with "
                "--decimal and --thousands, or read the column as categories with --categorical"
            )
        return (
            f"{excerpt(text)} is not a number, but the column is numeric. Correct it, name it as a missing "
            "value with --missing, or read the column as categories with --categorical"
        )

    def _categories(self, cells: Categorical, faults: dict[int, str]) -> Categorical:
        known = self.vocabulary.known
        values = [
            known[cell] if cell in known else self.vocabulary.add(cell, self._value(cell))
            for cell in cells.values
        ]
        if self._allowed is not None:
            problems = {
                code: f"{excerpt(value)} is not one of the attribute's values. Correct it, or declare it"
                for code, value in enumerate(values)
                if value is not None and spelling_key(as_code(str(value))) not in self._allowed
            }
            self._blame_cells(cells, problems, faults)
        positions: dict[Hashable, int] = {}
        moved = [-1 if value is None else positions.setdefault(value, len(positions)) for value in values]
        if len(positions) == len(values):
            return Categorical(cells.codes, values)
        return Categorical(cells.mapped(moved, -1, np.int32), list(positions))

    def _value(self, cell: Hashable) -> Hashable:
        if isinstance(cell, bytes):
            cell = cell.decode(errors="backslashreplace")
        if not isinstance(cell, str):
            return None if cell in self._markers.numbers else cell
        text = stripped(cell)
        written_as_numbers = self.kind is Kind.CODES
        markers = self._markers.among_numbers if written_as_numbers else self._markers.anywhere
        value = as_code(text) if written_as_numbers else text
        if text.casefold() in markers or value in self._markers.numbers:
            self.markers_seen[text] = None
            return None
        return value
