"""Each row's prediction, kept in memory or written to a CSV file as it is made."""

import re
from collections.abc import Hashable, Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from feat._terminal import printable
from feat.data._table import Categorical, Column, as_categorical, join_columns

COLUMNS = ("row", "group", "label", "prediction", "score")
_NO_ROWS: tuple[Any, ...] = (
    np.empty(0, np.int64),
    *[Categorical(np.empty(0, np.int32), ())] * 3,
    np.empty(0),
)
# A number, or signs with nothing to act on, such as the labels + and -.
_NO_FORMULA = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+|%)?|[-+/ ]+|[=@]")


def group_name(group: Hashable) -> str:
    """A group as text. Different combinations of values never read the same."""
    if not isinstance(group, tuple):
        return str(group)
    return " | ".join(repr(part) if set("|'\"") & set(str(part)) else str(part) for part in group)


def csv_cell(value: Hashable) -> str:
    """A value as a CSV cell. An apostrophe goes before text that a spreadsheet would run as a formula."""
    text = group_name(value).encode(errors="backslashreplace").decode()
    formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    if formula and not _NO_FORMULA.fullmatch(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if re.search('[",;\t\r\n]', text) else text


class CsvWriter:
    """Writes columns a batch at a time. Missing values are empty cells."""

    def __init__(self, file: BinaryIO, names: Sequence[Hashable] = COLUMNS) -> None:
        self._file = file
        self._cell = (lambda value: printable(csv_cell(value))) if file.isatty() else csv_cell
        file.write(",".join(map(self._cell, names)).encode() + b"\n")

    def add(self, *columns: Column) -> None:
        import pyarrow as pa
        import pyarrow.compute as pc

        if not len(columns[0]):
            return
        text = pa.large_string()
        cells = []
        for column in columns:
            if isinstance(column, Categorical):
                values = pa.array([self._cell(value) for value in column.values], text)
                cells.append(values.take(pa.array(column.codes, mask=column.codes < 0)))
            else:
                cells.append(pa.array(column, from_pandas=True).cast(text))
        lines = pc.binary_join_element_wise(*cells, pa.scalar(",", text), null_handling="replace")
        whole = pc.binary_join(pa.LargeListArray.from_arrays([0, len(lines)], lines), pa.scalar("\n", text))
        self._file.write(whole[0].as_buffer())
        self._file.write(b"\n")


class KeptPredictions:
    """The columns of `COLUMNS`, gathered batch by batch."""

    def __init__(self) -> None:
        self._parts: list[tuple[Column, ...]] = [_NO_ROWS]

    def add(self, *columns: Column) -> None:
        self._parts.append(columns)

    def _columns(self) -> tuple[Any, ...]:
        if len(self._parts) > 1:
            self._parts = [tuple(map(join_columns, zip(*self._parts, strict=True)))]
        return self._parts[0]

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {
            name: column.decoded() if isinstance(column, Categorical) else column
            for name, column in zip(COLUMNS, self._columns(), strict=True)
        }

    def decisions(self, group: Hashable, is_positive: Any) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """The positions of a group's scored rows, and whether each was granted."""
        rows, groups, labels, predictions, _ = self._columns()
        groups, predictions = as_categorical(groups), as_categorical(predictions)
        chosen = groups.mapped([value == group for value in groups.values], False, bool) & (labels.codes >= 0)
        return rows[chosen], predictions.mapped(list(map(is_positive, predictions.values)), False, bool)[
            chosen
        ]
