"""Checks a batch against what a model knows, and hands its arrays to the engine without copying them."""

import math
import numbers
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feat._errors import InputError
from feat.data._spelling import fold
from feat.data._table import Categorical, Column, Name, Table, as_categorical
from feat.data._task import Task
from feat_core._bindings.array_rows import survey
from feat_core._bindings.vocabulary import MAX_CLASSES, MAX_GROUPS, NamedSource, Terms, Vocabulary, name_key

_NATIVE_TYPES = "dfqlihbB"
_LARGEST = 1e100  # beyond it, squares of differences would overflow
_WIDEST_CODE_RANGE = 4096  # whole numbers in a narrower range are looked up directly, with no sorting


class Spellings:
    """A set of column names that matches them whatever their letter case and surrounding spaces."""

    def __init__(self, names: Iterable[Name]) -> None:
        self._keys = frozenset(map(fold, names))

    def __contains__(self, name: Name) -> bool:
        return bool(self._keys) and fold(name) in self._keys


@dataclass(slots=True)
class Binder:
    """Builds one source. Every check comes before the model hears of any row."""

    vocabulary: Vocabulary
    task: Task
    categorical: Spellings
    ignored: Spellings
    table: Table
    labels: Categorical | None
    weights: NDArray[np.float64] | None
    row_name: Callable[[int], str]
    room_for_names: int

    def source(self, *, with_groups: bool, admits_groups: bool) -> NamedSource:
        columns = self._typed_columns()
        source = NamedSource(self.vocabulary, len(self.table), len(columns))
        arrays = {name: cells for name, (cells, _) in columns.items() if not isinstance(cells, Categorical)}
        findings = survey(list(arrays.values()), [columns[name][1] for name in arrays], len(self.table))
        surveyed = dict(zip(arrays, findings, strict=True))
        for name, (cells, is_categorical) in columns.items():
            largest, whole_range = surveyed.get(name, (0, None))
            if largest == math.inf:
                raise self._infinity(name, np.isinf(arrays[name]))
            if is_categorical:
                self._add_categories(source, name, cells, whole_range)
            elif largest > _LARGEST:
                source.add_column(name, arrays[name].clip(-_LARGEST, _LARGEST))
            else:
                source.add_column(name, cells)
        if self.labels is not None:
            values = self._terms(self.labels, self.vocabulary.classes, MAX_CLASSES, "labels")
            is_positive = [self.task.is_positive(value) for value in values]
            source.set_labels(_native(self.labels.codes), values, is_positive, self.weights)
        if with_groups and self.task.sensitive:
            groups = self.task.groups(self.table)
            values = self._terms(
                groups, self.vocabulary.groups, MAX_GROUPS if admits_groups else None, "groups"
            )
            source.set_groups(_native(groups.codes), values)
        return source

    def _typed_columns(self) -> dict[Name, tuple[Column, bool]]:
        """Each feature column in name order, and whether it holds categories."""
        given = self.table.columns
        features = self.vocabulary.features
        names: Sequence[Any] = _respelled(list(given), features) if self.table.loose else list(given)
        columns: dict[Name, tuple[Column, bool]] = {}
        for name, cells in sorted(
            zip(names, given.values(), strict=True), key=lambda pair: name_key(pair[0])
        ):
            if name in self.ignored:
                continue
            feature = features.get(name)
            is_categorical = feature.categorical if feature else self._starts_as_categories(name, cells)
            if not isinstance(cells, Categorical):
                exact = is_categorical and cells.dtype == np.uint64
                cells = as_categorical(cells) if exact else _native(cells)
            elif not is_categorical:
                cells = self._numbers(name, cells)
            elif cells.mixed:
                self._refuse_infinite_values(name, cells)
            columns[name] = cells, is_categorical
        return columns

    def _starts_as_categories(self, name: Name, cells: Column) -> bool:
        """A new column's first learned value sets its type."""
        if name in self.categorical:
            return True
        if not isinstance(cells, Categorical):
            return False
        if not cells.mixed or self.labels is None:
            return True
        learned = (cells.codes >= 0) & (self.labels.codes >= 0)
        if self.weights is not None:
            learned &= self.weights > 0
        return not learned.any() or isinstance(
            cells.values[cells.codes[learned.argmax()]], str | bytes | bool
        )

    def _numbers(self, name: Name, cells: Categorical) -> NDArray[np.float64]:
        values: list[Any] = [fold(value) if self.table.loose else value for value in cells.values]
        is_text = [not isinstance(value, numbers.Number) for value in values]
        wrong = cells.mapped(is_text, False, bool)
        if wrong.any():
            row = int(wrong.argmax())
            text = cells.values[cells.codes[row]]
            raise InputError(
                f"Column {name!r} is numeric, but {self.row_name(row)} holds {text!r}. "
                "Give None or NaN for a missing value, or name the column in categorical=."
            )
        floats = [math.nan if text else _as_float(value) for value, text in zip(values, is_text, strict=True)]
        return cells.mapped(floats, np.nan, np.float64)

    def _refuse_infinite_values(self, name: Name, cells: Categorical) -> None:
        infinite = cells.mapped([isinstance(v, float) and math.isinf(v) for v in cells.values], False, bool)
        if infinite.any():
            raise self._infinity(name, infinite)

    def _infinity(self, name: Name, rows: NDArray[np.bool_]) -> InputError:
        where = self.row_name(int(rows.argmax()))
        return InputError(
            f"Column {name!r} is infinite in {where}. Give a finite number, or NaN for missing."
        )

    def _add_categories(
        self, source: NamedSource, name: Name, cells: Column, whole_range: tuple[float, float] | None
    ) -> None:
        low, high = whole_range or (-math.inf, math.inf)
        values: list[Hashable]
        if low <= high < low + _WIDEST_CODE_RANGE and abs(low) < 2**40:
            array, values, first = cells, list(range(int(low), int(high) + 1)), int(low)
        else:
            cells = as_categorical(cells)
            array, values, first = _native(cells.codes), list(cells.values), 0
        feature = self.vocabulary.features.get(name)
        if self.table.loose and feature and not feature.full:
            values = _respelled(values, feature.codes)
        source.add_column(name, array, values, first)

    def _terms(self, cells: Categorical, known: Terms, limit: int | None, what: str) -> list[Hashable]:
        values = _respelled(list(cells.values), known.codes) if self.table.loose else list(cells.values)
        if limit is not None and len(values) + len(known.values) > min(limit, self.room_for_names):
            used = np.unique(cells.codes[cells.codes >= 0]).tolist()
            count = len(known.values) + sum(values[code] not in known.codes for code in used)
            if count > limit:
                cure = "Is the target continuous?" if what == "labels" else "Name the protected values."
                raise InputError(f"There are {count:,} {what}, but a model takes at most {limit:,}. {cure}")
            if count > max(self.room_for_names, len(known.values)):
                raise InputError(
                    f"There are {count:,} {what}, but max_bytes has room for {self.room_for_names:,}."
                )
        return values


def _respelled(values: list[Any], known: dict[Any, Any]) -> list[Any]:
    """A file's values as the model first learned them."""
    if not known or all(value in known for value in values):
        return values
    spellings = {fold(value): value for value in reversed(known)}
    return [value if value in known else spellings.get(fold(value), value) for value in values]


def _native(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.char in _NATIVE_TYPES and array.dtype.isnative and array.flags.aligned:
        return array
    return array.astype(np.int64 if np.can_cast(array.dtype, np.int64) else np.float64)


def _as_float(value: Any) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf
