"""The counts behind every metric, window by window, in memory that does not grow with the stream."""

import math
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from feat._errors import InputError
from feat.data._spelling import fold, listing
from feat.data._table import Categorical
from feat.data._task import TWO_GROUPS, Task
from feat_core._bindings.vocabulary import MAX_CLASSES, MAX_GROUPS

# What can happen to a row. With several classes, a true negative may still be a wrong prediction.
N_OUTCOMES = 5
TRUE_POSITIVE, FALSE_NEGATIVE, FALSE_POSITIVE, RIGHT_NEGATIVE, WRONG_NEGATIVE = range(N_OUTCOMES)
# A class's rows: those that have it as their label, as their prediction, and as both.
ACTUAL, PREDICTED, RIGHT = range(3)

_MAX_COUNTS = 2**21  # over all windows, so many groups mean fewer windows
_MAX_DENSE_CELLS = 2**16

Counts = NDArray[np.int64]


class _Names:
    """Numbers the values of a column from 1 as they are met. 0 is missing."""

    def __init__(self, kind: str, limit: int, known: Sequence[Hashable] = ()) -> None:
        self.values = list(known)
        self._ids = {value: i for i, value in enumerate(known, 1)}
        self._ids_by_spelling: dict[Hashable, int] = {}
        self._kind, self._limit = kind, limit

    def ids(self, values: Sequence[Hashable], codes: Counts, any_spelling: bool = False) -> Counts:
        """The ids of `codes`, which are positions in `values` from 1, or 0 for missing."""
        lookup = np.zeros(len(values) + 1, np.int64)
        for code in np.bincount(codes)[1:].nonzero()[0].tolist():
            lookup[code + 1] = self._ids.get(values[code]) or self._new_id(values[code], any_spelling)
        return lookup[codes]

    def _new_id(self, value: Hashable, any_spelling: bool) -> int:
        key = fold(value)
        if any_spelling and key in self._ids_by_spelling:
            return self._ids_by_spelling[key]
        if len(self.values) == self._limit:
            raise InputError(f"There are more than {self._limit:,} {self._kind}: {listing(self.values, 5)}.")
        self.values.append(value)
        self._ids[value] = len(self.values)
        self._ids_by_spelling.setdefault(key, len(self.values))
        return len(self.values)


def _cells(columns: Sequence[Categorical], lengths: Counts) -> tuple[tuple[Counts, ...], Counts]:
    """The combinations of window and codes (from 1) that occur, and the rows that each has."""
    shape = (len(lengths), *(len(column.values) + 1 for column in columns))
    size = math.prod(shape)
    dense = size <= _MAX_DENSE_CELLS
    # Narrow integers make these few passes the cheapest. They wrap around, which the sum undoes.
    joint: np.ndarray = np.arange(len(lengths), dtype=np.uint16 if dense else np.int64).repeat(lengths)
    for column, width in zip(columns, shape[1:], strict=True):
        joint *= width
        joint += column.codes.astype(joint.dtype)
        joint += 1
    if not dense:
        cells, counts = np.unique(joint, return_counts=True)
        return np.unravel_index(cells, shape), counts
    counts = np.bincount(joint)
    cells = counts.nonzero()[0]
    return np.unravel_index(cells, shape), counts[cells]


def _padded(counts: Counts, n_windows: int, n_names: int) -> Counts:
    if counts.shape[:2] == (n_windows, n_names):
        return counts
    grown = np.zeros((n_windows, n_names, counts.shape[2]), np.int64)
    grown[: counts.shape[0], : counts.shape[1]] = counts
    return grown


class Tally:
    """Counts by group and by class. When the windows are too many, neighbours are merged in pairs."""

    def __init__(self, task: Task, window: int, max_windows: int) -> None:
        self.task = task
        self.window = window
        self.n_rows = 0
        self.groups = _Names("groups", MAX_GROUPS, () if task.protected is None else TWO_GROUPS)
        self.classes = _Names("classes", MAX_CLASSES)
        self.by_group = np.zeros((0, len(self.groups.values) + 1, N_OUTCOMES), np.int64)  # window, group id
        self.by_class = np.zeros((0, 1, 3), np.int64)  # window, class id
        self._is_positive = [False]
        self._max_windows = max_windows

    def window_ends(self, n_rows: int) -> Counts:
        """Where windows end among the next `n_rows`. The last entry is `n_rows`, even within a window."""
        self._make_room(self.n_rows + n_rows)
        ends = np.arange(self.window - self.n_rows % self.window, n_rows + self.window, self.window)
        ends[-1] = n_rows
        return ends

    def add(self, groups: Categorical, labels: Categorical, predictions: Categorical, loose: bool) -> None:
        """Count the next rows. Those with no label take their place in a window, and count for nothing."""
        lengths = self.window_ends(len(labels))
        lengths[1:] -= lengths[:-1].copy()
        cells, counts = _cells((groups, labels, predictions), lengths)
        scored = cells[2] > 0
        window, group, label, prediction = (part[scored] for part in cells)
        counts = counts[scored]
        group = self.groups.ids(groups.values, group)
        label = self.classes.ids(labels.values, label, loose)
        prediction = self.classes.ids(predictions.values, prediction, loose)
        self._is_positive += map(self.task.is_positive, self.classes.values[len(self._is_positive) - 1 :])

        first_rows = (window + self.n_rows // self.window) * self.window
        self.n_rows += len(labels)
        self._make_room(self.n_rows)
        window = first_rows // self.window
        n_windows = -(-self.n_rows // self.window)
        self.by_group = _padded(self.by_group, n_windows, len(self.groups.values) + 1)
        self.by_class = _padded(self.by_class, n_windows, len(self.classes.values) + 1)

        is_positive = np.array(self._is_positive)
        deserved, granted, wrong = is_positive[label], is_positive[prediction], label != prediction
        if_negative = np.where(granted, FALSE_POSITIVE, RIGHT_NEGATIVE + wrong)
        outcome = np.where(deserved, FALSE_NEGATIVE - granted, if_negative)
        np.add.at(self.by_group, (window, group, outcome), counts)
        np.add.at(self.by_class[..., ACTUAL], (window, label), counts)
        np.add.at(self.by_class[..., PREDICTED], (window, prediction), counts)
        np.add.at(self.by_class[..., RIGHT], (window, label), counts * ~wrong)

    def _make_room(self, n_rows: int) -> None:
        per_window = N_OUTCOMES * (len(self.groups.values) + 1) + 3 * (len(self.classes.values) + 1)
        while n_rows > self.window * min(self._max_windows, _MAX_COUNTS // per_window):
            self.window *= 2
            if len(self.by_group):
                pairs = np.arange(0, len(self.by_group), 2)
                self.by_group = np.add.reduceat(self.by_group, pairs)
                self.by_class = np.add.reduceat(self.by_class, pairs)
