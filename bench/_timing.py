"""Timing passes over a stream, and the record of one learner's passes."""

import contextlib
import gc
import operator
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Effort:
    """Passes go on until there are at least `passes` and they have taken at least `seconds`."""

    passes: int
    seconds: float
    clock: Callable[[], float] = time.perf_counter


@dataclass(frozen=True)
class Result:
    stream: str
    family: str  # the kind of learner: plain, adaptive, efdt, forest or patches
    library: str
    model: str
    call: str
    rows: int
    passes: Sequence[float]  # seconds
    accuracy: float
    nodes: int | None
    bytes: int | None

    @property
    def rate(self) -> float:
        return self.rows / min(self.passes)

    def __str__(self) -> str:
        return f"{self.stream}: {self.library} {self.model} ({self.call}) {self.rate:,.0f} rows/s"

    def record(self) -> dict[str, Any]:
        return asdict(self) | {"rows_per_second": self.rate}


class MissingPeerError(Exception):
    """A peer cannot be run here. The message says why."""


@contextlib.contextmanager
def without_collector() -> Iterator[None]:
    """Rows held in memory would make each of Python's collections slow, for whichever learner met it."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def time_passes(
    make: Callable[[], Any], run: Callable[[Any], Any], effort: Effort
) -> tuple[list[float], Any, Any]:
    """Each pass's seconds with a fresh model, then the last model and what `run` gave for it."""
    passes: list[float] = []
    model = outcome = None
    while len(passes) < effort.passes or sum(passes) < effort.seconds:
        model, outcome = make(), None
        with without_collector():
            start = effort.clock()
            outcome = run(model)
            passes.append(effort.clock() - start)
    return passes, model, outcome


def row_by_row(model: Any, rows: Iterable[Any], labels: Iterable[Any]) -> list[Any]:
    predict, learn = model.predict_one, model.learn_one
    predictions = []
    for x, y in zip(rows, labels, strict=True):
        predictions.append(predict(x))
        learn(x, y)
    return predictions


def row_latency(model: Any, rows: Iterable[Any], labels: Iterable[Any]) -> dict[str, float]:
    """Microseconds to predict and then learn one row, the clock's own cost included."""
    predict, learn, clock = model.predict_one, model.learn_one, time.perf_counter_ns
    times = []
    with without_collector():
        for x, y in zip(rows, labels, strict=True):
            start = clock()
            predict(x)
            learn(x, y)
            times.append(clock() - start)
    median, p99 = np.percentile(times, [50, 99]) / 1000
    return {"median_us": float(median), "p99_us": float(p99)}


def accuracy(predictions: Iterable[Any], labels: Sequence[Any]) -> float:
    return float(sum(map(operator.eq, predictions, labels)) / len(labels))
