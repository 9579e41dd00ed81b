"""Columns written as JSON lines."""

import json
from collections.abc import Sequence
from typing import Any, BinaryIO

from feat._json import jsonable
from feat.data._table import Categorical, Column


class JsonLinesWriter:
    """Takes columns a batch at a time, as `CsvWriter` does. Missing values are null."""

    def __init__(self, file: BinaryIO, names: Sequence[str]) -> None:
        self._file = file
        self._line = "{" + ",".join(f"{json.dumps(name).replace('%', '%%')}:%s" for name in names) + "}\n"

    def add(self, *columns: Column) -> None:
        rows = zip(*map(_texts, columns), strict=True)
        self._file.write("".join(map(self._line.__mod__, rows)).encode())


def _texts(column: Column) -> list[Any]:
    if isinstance(column, Categorical):
        return column.mapped(
            [json.dumps(jsonable(value)) for value in column.values], "null", object
        ).tolist()
    # One call for the whole column, since no number holds a comma.
    text = json.dumps(column.tolist(), separators=(",", ":"))[1:-1].replace("NaN", "null")
    return text.replace("-Infinity", "null").replace("Infinity", "null").split(",") if text else []
