"""The streams of the throughput suite, in memory, in the form that each library reads best."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

import feat.datasets
import feat.generators
from feat.data._stream import Stream
from feat.data._table import Batch, Categorical

Row = dict[str, Any]

MAIN = ("adult", "census", "numeric")

STREAMS: dict[str, Callable[[], Stream]] = {
    "adult": lambda: feat.datasets.adult(shuffle=0),
    "census": lambda: feat.datasets.census(shuffle=0),
    "numeric": lambda: numeric(500_000, 20),
    "wide": lambda: numeric(20_000, 500),
    "many-class": lambda: numeric(50_000, 20, n_classes=20),
    "drifting": lambda: feat.generators.abrupt(rows=200_000, period=20_000),
}


def numeric(rows: int, n_numeric: int, n_classes: int = 2) -> Stream:
    """`n_numeric` numeric columns, of which `proxy` is one, and the group."""
    return feat.generators.steady(rows=rows, n_features=n_numeric - 1, n_classes=n_classes)


class Workload:
    """One stream's rows. `X` is an Arrow table, `y` its labels, and `task` a model's task arguments.

    Their categories are dictionary-encoded, as the peers get theirs as codes. `X_text` has plain text.
    """

    def __init__(self, name: str, stream: Stream) -> None:
        self.name = name
        self.stream = stream.in_memory()
        self._batch = Batch.join(list(self.stream.batches()))
        columns = self._batch.features.columns
        categorical = [name for name, cells in columns.items() if isinstance(cells, Categorical)]
        self.task = stream.task.arguments() | {"categorical": categorical}
        table = self.stream.to_arrow().combine_chunks()
        coded = [
            cells.dictionary_encode() if n_categories else cells
            for cells, n_categories in zip(table.columns, self.n_categories(), strict=True)
        ]
        self.X = pa.table(coded[:-1], table.column_names[:-1])
        self.X_text = table.drop_columns([stream.target])
        self.y = coded[-1]
        self.n_rows: int = table.num_rows

    @staticmethod
    def named(name: str, most_rows: int | None = None) -> "Workload":
        stream = STREAMS[name]()
        return Workload(name, stream if most_rows is None else stream.head(most_rows))

    def head(self, n_rows: int) -> "Workload":
        return self if n_rows >= self.n_rows else Workload(self.name, self.stream.head(n_rows))

    @cached_property
    def labels(self) -> list[Hashable]:
        return self.y.to_pylist()

    def dicts(self) -> list[Row]:
        """Rows as a user has them, with categories as text."""
        columns = self._batch.features.columns
        cells = [(c.decoded() if isinstance(c, Categorical) else c).tolist() for c in columns.values()]
        return [dict(zip(map(str, columns), row, strict=True)) for row in zip(*cells, strict=True)]

    @cached_property
    def coded_dicts(self) -> list[Row]:
        """Rows for the peers that take only numbers. A missing value is -1."""
        names = list(map(str, self._batch.features.columns))
        cells = np.nan_to_num(self.matrix()[:, :-1], nan=-1)
        return [dict(zip(names, row.tolist(), strict=True)) for row in cells]

    @cached_property
    def coded_labels(self) -> list[int]:
        return self._batch.labels.codes.tolist()

    def matrix(self) -> NDArray[np.float64]:
        """Every cell as a number, with the label last. Categories are codes, and NaN is missing."""
        return np.column_stack(
            [
                np.where(c.codes < 0, np.nan, c.codes) if isinstance(c, Categorical) else c
                for c in self._columns
            ]
        )

    def n_categories(self) -> list[int]:
        """For each column of `matrix`; 0 where it is numeric."""
        return [len(column.values) if isinstance(column, Categorical) else 0 for column in self._columns]

    @property
    def _columns(self) -> list[Any]:
        return [*self._batch.features.columns.values(), self._batch.labels]
