"""The streams that are timed, in memory, in the form that each library reads best."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

import feat
from feat.data._table import Categorical

Row = dict[str, Any]

MAIN = ("adult", "census", "numeric")
CLASSIC = ("elec2", "weather", "covertype", "airlines")

STREAMS: dict[str, Callable[[], feat.Stream]] = {
    "adult": lambda: feat.datasets.adult(shuffle=0),
    "census": lambda: feat.datasets.census(shuffle=0),
    "numeric": lambda: numeric(500_000, 20),
    "wide": lambda: numeric(20_000, 500),
    "many-class": lambda: numeric(50_000, 20, n_classes=20),
    "drifting": lambda: feat.generators.abrupt(rows=200_000, period=20_000),
    "big": lambda: numeric(2_000_000, 20),
    "elec2": lambda: feat.datasets.elec2(),
    "weather": lambda: feat.datasets.weather(),
    "covertype": lambda: feat.datasets.covertype(),
    "airlines": lambda: feat.datasets.airlines().head(200_000),
    "airlines-no-flight": lambda: feat.datasets.airlines(ignore=["flight"]).head(200_000),
}
_PARAMS = {"big": {"tau": 0.2}}


def numeric(rows: int, n_numeric: int, n_classes: int = 2) -> feat.Stream:
    """`n_numeric` numeric columns, of which `proxy` is one, and the group."""
    return feat.generators.steady(rows=rows, n_features=n_numeric - 1, n_classes=n_classes)


@dataclass(frozen=True)
class Workload:
    """One stream's rows. Its fields are plain data, so that another commit's feat can be given them."""

    name: str
    table: pa.Table  # with categories as they were read, and the label last
    categorical: list[str]
    task: dict[str, Any]
    params: dict[str, Any] = field(default_factory=dict)  # what every learner of this stream is given

    @staticmethod
    def of(name: str, stream: feat.Stream) -> "Workload":
        stream = stream.in_memory()
        columns = next(stream.batches()).features.columns
        categorical = [str(column) for column, cells in columns.items() if isinstance(cells, Categorical)]
        table = stream.to_arrow().combine_chunks()
        return Workload(name, table, categorical, stream.task.arguments(), _PARAMS.get(name, {}))

    @staticmethod
    def named(name: str, most_rows: int | None = None) -> "Workload":
        stream = STREAMS[name]()
        return Workload.of(name, stream if most_rows is None else stream.head(most_rows))

    def head(self, n_rows: int) -> "Workload":
        return self if n_rows >= self.n_rows else replace(self, table=self.table.slice(0, n_rows))

    @property
    def n_rows(self) -> int:
        return self.table.num_rows

    @property
    def features(self) -> list[str]:
        return self.table.column_names[:-1]

    @cached_property
    def X(self) -> pa.Table:
        """Categories are dictionary-encoded, as the peers get theirs as codes."""
        return pa.table(self._columns[:-1], self.features)

    @property
    def y(self) -> pa.Array:
        return self._columns[-1]

    @cached_property
    def labels(self) -> list[Hashable]:
        return self.y.to_pylist()

    def stream(self) -> feat.Stream:
        target = self.table.column_names[-1]
        return feat.Stream(self.table, target=target, categorical=self.categorical, **self.task).in_memory()

    def frame(self, objects: bool = False) -> Any:
        """A pandas frame whose text is of pandas' default type, or else Python objects."""
        frame = self.table.select(self.features).to_pandas()
        text = frame.select_dtypes(exclude="number")
        return frame.astype(dict.fromkeys(text, object)) if objects else frame

    def dicts(self) -> list[Row]:
        """Rows as a user has them, with categories as text."""
        cells = [_decoded(column) for column in self._columns[:-1]]
        return _as_dicts(self.features, cells)

    @cached_property
    def coded_dicts(self) -> list[Row]:
        """Rows for the peers that take only numbers. A missing value is -1."""
        return _as_dicts(
            self.features, [np.nan_to_num(cells, nan=-1).tolist() for cells in self.matrix().T[:-1]]
        )

    @cached_property
    def coded_labels(self) -> list[int]:
        return self.y.indices.to_pylist()

    def arrays(self) -> list[NDArray[Any]]:
        """Each column's numbers or codes, with the label last. NaN is missing."""
        return [getattr(c, "indices", c).to_numpy(zero_copy_only=False) for c in self._columns]

    def matrix(self) -> NDArray[np.float64]:
        return np.column_stack(self.arrays()).astype(np.float64)

    def n_categories(self) -> list[int]:
        """For each column of `matrix`; 0 where it is numeric."""
        return [len(getattr(column, "dictionary", ())) for column in self._columns]

    @cached_property
    def _columns(self) -> list[pa.Array]:
        coded = {*self.categorical, self.table.column_names[-1]}
        columns = {name: self.table[name].chunk(0) for name in self.table.column_names}
        return [cells.dictionary_encode() if name in coded else cells for name, cells in columns.items()]


def _decoded(column: pa.Array) -> list[Any]:
    if not pa.types.is_dictionary(column.type):
        return column.to_numpy(zero_copy_only=False).tolist()
    values = np.array([*column.dictionary.to_pylist(), None], object)
    return values[column.indices.fill_null(-1).to_numpy()].tolist()


def _as_dicts(names: list[str], columns: list[list[Any]]) -> list[Row]:
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
