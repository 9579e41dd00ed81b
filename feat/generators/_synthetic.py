"""The arithmetic of the generated streams: rows whose label rates are known exactly."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from feat.data._table import Batch, Categorical, Column, Name, Table

GROUPS = ("A", "B")
NEVER = 2**62  # the period of a stream that does not change

# Each block has its own random generator and is always drawn whole, so a row depends on its position alone.
_BLOCK_ROWS = 16_384

# Among five features each weighs this much of the one before. Among more, the weights fall more slowly.
_DECAY, _DECAY_FEATURES = 0.6, 5

_ROWS, _WEIGHTS = 0, 1  # which of a seed's random streams


@dataclass(frozen=True)
class Recipe:
    """A stream in phases of `period` rows. Phase k takes entry k of `biases` and `shares`, in a cycle.

    A row's merit is standard normal in every phase and group, so a group's positive rate is set
    exactly by where its threshold stands.
    """

    seed: int
    rows: int | None
    n_features: int
    n_classes: int
    noise: float
    positive_rate: float
    biases: tuple[float, ...]
    shares: tuple[float, ...]
    period: int
    n_concepts: int | None = 1  # None: a concept never comes back
    width: int = 0  # rows after a change over which the new concept takes over
    interacting: bool = False

    def batches(self) -> Iterator[Batch]:
        for block in itertools.count():
            left = _BLOCK_ROWS if self.rows is None else self.rows - block * _BLOCK_ROWS
            if left <= 0:
                return
            batch = self._block(block)
            yield batch if left >= _BLOCK_ROWS else batch[:left]

    def _block(self, block: int) -> Batch:
        random = np.random.default_rng([_ROWS, block, self.seed])
        positions = np.arange(block * _BLOCK_ROWS, (block + 1) * _BLOCK_ROWS, dtype=np.int64)
        phases = positions // self.period
        group_draw, concept_draw = random.random((2, _BLOCK_ROWS))
        proxy, noise = random.standard_normal((2, _BLOCK_ROWS))
        x = random.standard_normal((self.n_features, _BLOCK_ROWS))
        protected = (group_draw < np.take(self.shares, phases % len(self.shares))).view(np.int8)

        concepts = phases
        if self.width:
            concepts = phases - ((phases > 0) & (concept_draw * self.width >= positions % self.period))
        signal, second_signal = self._signals(x, concepts)
        merit = math.sqrt(1 - self.noise**2) * signal + self.noise * noise
        positive = merit > self._thresholds()[phases % len(self.biases), protected]

        columns: dict[Name, Column] = {f"x{i}": cells for i, cells in enumerate(x)}
        columns["proxy"] = proxy + protected
        columns["group"] = Categorical(protected, GROUPS)
        return Batch(Table(columns, _BLOCK_ROWS), self._labels(positive, second_signal), None, positions)

    def _thresholds(self) -> NDArray[np.float64]:
        """The merit that a positive label needs, by phase and group."""
        rates = [(self.positive_rate + bias / 2, self.positive_rate - bias / 2) for bias in self.biases]
        return np.array([[NormalDist().inv_cdf(1 - rate) for rate in pair] for pair in rates])

    def _signals(self, x: NDArray[np.float64], concepts: NDArray[np.int64]) -> NDArray[np.float64]:
        """Two standard normal sums a row: one for the positive label and one to tell the others apart."""
        if self.interacting:
            # Flipping a normal value by another's sign leaves it normal, and independent of that other.
            x = x.copy()
            x[1::2] *= np.sign(x[:-1:2])
        if self.n_concepts is not None:
            concepts = concepts % self.n_concepts
        signals = np.zeros((2, _BLOCK_ROWS))
        first, last = int(concepts.min()), int(concepts.max())
        for concept in range(first, last + 1):
            rows = slice(None) if first == last else np.flatnonzero(concepts == concept)
            features, weights = self._concept(concept)
            # Summed in a fixed order: a matrix product's last bits depend on the BLAS build.
            for feature, weight in zip(features, weights, strict=True):
                signals[0, rows] += weight * x[feature, rows]
            if self.n_classes > 2:
                for feature, weight in zip(features[::-1], weights, strict=True):
                    signals[1, rows] += weight * x[feature, rows]
        return signals

    def _concept(self, number: int) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """The features that a concept reads, heaviest first, and their weights, whose squares sum to 1."""
        features = np.arange(self.n_features)
        random = np.random.default_rng([_WEIGHTS, number, self.seed])
        if self.n_concepts != 1:
            # Neighbouring concepts share no feature, so every change is a whole one.
            features = random.permutation(features[number % 2 :: 2])
        ranks = np.arange(len(features))
        if self.interacting:
            weights = np.where(ranks % 2, 1.0, 0.6)
        else:
            weights = _DECAY ** (ranks * math.sqrt(_DECAY_FEATURES / len(features)))
        return features, weights * random.choice([-1, 1], len(features)) / math.hypot(*weights)

    def _labels(self, positive: NDArray[np.bool_], second_signal: NDArray[np.float64]) -> Categorical:
        if self.n_classes == 2:
            return Categorical(positive.view(np.int8), (0, 1))
        n_bands = self.n_classes - 1
        edges = [NormalDist().inv_cdf(band / n_bands) for band in range(1, n_bands)]
        bands = np.searchsorted(edges, second_signal)
        codes = np.where(positive, 1, bands + (bands > 0))
        return Categorical(codes.astype(np.int32), tuple(range(self.n_classes)))
