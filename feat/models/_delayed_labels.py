"""Test-then-train over the batches of a stream, with labels that may come late."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from feat.data._table import Batch
from feat.data._task import Task
from feat.models._base import StreamModel
from feat.models._core import Outcome
from feat.models._parameters import RECORDING
from feat_core._bindings.batch_loop import TRACE_FIELDS

__all__ = ["TRACE_FIELDS", "Session"]


class Session:
    """Row i is learned right after row i + `delay` is predicted. The model adopts what it lacks of `task`."""

    def __init__(self, model: StreamModel, task: Task, delay: int = 0) -> None:
        self._core = model._core
        self._delay = min(delay, 2**62)
        # A late label must not hold up the books, so each decision is recorded as it is issued.
        self._recording = RECORDING.index("decide") if model._recording and delay else model._recording
        self._waiting: Batch | None = None
        self._granted = np.empty(0, np.int8)
        self._n_rows = 0
        with self._core.lock:
            self._core.adopt(task)
            self._core.require_task(type(model).__name__, self._recording)

    def step(self, batch: Batch, scores: bool = False, marks: NDArray[np.int64] | None = None) -> Outcome:
        """`marks` are counts of this batch's rows, after each of which the trace notes the model's state."""
        start = len(self._granted)
        rows = batch if self._waiting is None else Batch.join([self._waiting, batch])
        granted = np.concatenate([self._granted, np.full(len(batch), -1, np.int8)])
        with self._core.lock:
            outcome = self._core.run(
                self._core.bind(rows.features, rows.labels, rows.weights, row_name=self._namer(rows, start)),
                recording=self._recording,
                asks=True,
                teaches=True,
                issues=True,
                granted=granted,
                scores=scores and self._core.task.positive is not None,
                start=start,
                delay=self._delay,
                marks=None if marks is None else np.asarray(marks, np.int64) + start,
            )
        self._n_rows += len(batch)
        if self._delay:
            late = slice(max(len(rows) - self._delay, 0), None)
            self._waiting, self._granted = rows[late], granted[late]
        return outcome

    def learn(self, batch: Batch) -> None:
        """Learns a batch without reporting predictions."""
        self._learn(batch, None, 0)
        self._n_rows += len(batch)

    def finish(self) -> None:
        """Learns the rows whose labels were still on their way."""
        rows, granted = self._waiting, self._granted
        self._waiting, self._granted = None, granted[:0]
        if rows is not None:
            self._learn(rows, granted, len(rows))

    def _learn(self, rows: Batch, granted: NDArray[np.int8] | None, n_counted: int) -> None:
        with self._core.lock:
            source = self._core.bind(
                rows.features, rows.labels, rows.weights, row_name=self._namer(rows, n_counted)
            )
            self._core.run(source, recording=self._recording, asks=False, teaches=True, granted=granted)

    def _namer(self, rows: Batch, n_counted: int) -> Callable[[int], str]:
        first = self._n_rows - n_counted
        return lambda row: f"row {first + row if rows.positions is None else rows.positions[row]}"
