"""Finds, with no labels, that a column's values have changed their distribution."""

import math
from collections import deque
from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from feat.data._table import Categorical, Column, as_categorical, join_columns

BLOCK_ROWS = 250
_LEAST_REFERENCE_ROWS = 2 * BLOCK_ROWS
_MOST_REFERENCE_ROWS = 10_000  # it stops growing, so that a slow drift is not followed for ever
_RECENT_BLOCKS = 8  # tested together, for a shift too small to show in one
_MOST_CATEGORIES = 30
_LEAST_CATEGORY_ROWS = 5  # rarer ones share a bin with those never seen, so that ids raise nothing
_SURPRISE = math.log(1e6)  # a test of a steady column fails less than once in a million
_LEAST_SIZE = 0.05
_MISSING, _OTHER, _FIRST = range(3)

Counts = NDArray[np.int64]


class _Bins:
    """Deciles with a bin beyond each end, or else the commonest categories."""

    def __init__(self, sample: Column) -> None:
        self.edges: NDArray[np.float64] | None = None
        self.categories: dict[Hashable, int] = {}
        if isinstance(sample, Categorical):
            counts = np.bincount(sample.codes[sample.codes >= 0], minlength=len(sample.values))
            commonest = np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]
            kept = commonest[counts[commonest] >= _LEAST_CATEGORY_ROWS].tolist()
            self.categories = {sample.values[code]: i for i, code in enumerate(kept, _FIRST)}
        elif len(present := sample[np.isfinite(sample)].astype(float)):
            deciles = np.quantile(present, np.linspace(0, 1, 11), method="lower")
            self.edges = np.unique([np.nextafter(deciles[0], -np.inf), *deciles])
        self.size = _FIRST + (len(self.categories) if self.edges is None else len(self.edges) + 1)

    def count(self, cells: Column) -> Counts:
        if self.edges is None:
            cells = as_categorical(cells)
            bins = cells.mapped([self.categories.get(v, _OTHER) for v in cells.values], _MISSING, np.intp)
        elif isinstance(cells, Categorical):
            edges = self.edges
            found = [
                _FIRST + edges.searchsorted(v) if isinstance(v, int | float) else _OTHER for v in cells.values
            ]
            bins = cells.mapped(found, _MISSING, np.intp)
        else:
            bins = (_FIRST + self.edges.searchsorted(cells)) * (cells == cells)
        return np.bincount(bins, minlength=self.size)


def shift_size(reference: Counts, recent: Counts) -> float:
    """The share of rows that would have to change bins, or 0 if that is small or could be chance."""
    size = float(np.abs(reference / reference.sum() - recent / recent.sum()).sum() / 2)
    if size < _LEAST_SIZE:
        return 0.0
    seen = np.array([reference, recent])
    expected = np.outer(seen.sum(1), seen.sum(0)) / seen.sum()
    statistic = 2 * (seen[seen > 0] * np.log(seen[seen > 0] / expected[seen > 0])).sum()  # of the G-test
    freedom = np.count_nonzero(seen.sum(0)) - 1
    # Laurent and Massart's bound on the chi-squared tail, which needs no SciPy.
    return size if statistic > freedom + 2 * math.sqrt(freedom * _SURPRISE) + 2 * _SURPRISE else 0.0


class ShiftDetector:
    """Compares the latest blocks of one column with its earlier ones. After a shift it starts afresh."""

    def __init__(self) -> None:
        self._sample: list[Column] = []
        self._bins: _Bins | None = None
        self._reference: Counts = np.zeros(0, np.int64)
        self._recent: deque[Counts] = deque()

    def set_reference(self, sample: Column) -> None:
        self._bins = _Bins(sample)
        self._reference = self._bins.count(sample)
        self._sample, self._recent = [], deque()

    def update(self, block: Column) -> float:
        """The size of the shift that this block reveals, or 0."""
        if self._bins is None:
            self._sample.append(block)
            if sum(map(len, self._sample)) >= _LEAST_REFERENCE_ROWS:
                self.set_reference(join_columns(self._sample))
            return 0.0
        self._recent.append(self._bins.count(block))
        earlier = np.sum(self._recent, axis=0) - self._recent[-1]
        size = shift_size(self._reference + earlier, self._recent[-1])
        size = size or shift_size(self._reference, earlier + self._recent[-1])
        if size:
            self._bins = None
        elif len(self._recent) == _RECENT_BLOCKS:
            oldest = self._recent.popleft()
            if self._reference.sum() < _MOST_REFERENCE_ROWS:
                self._reference += oldest
        return size
