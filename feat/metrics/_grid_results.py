"""The figures of a grid of models, streams and seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np

from feat.metrics._results import Results

_SUMMARISED = (
    *("rows", "accuracy", "balanced_accuracy", "kappa", "majority_accuracy"),
    *("discrimination", "disparate_impact", "equal_opportunity", "equalized_odds", "label_discrimination"),
    *("no_change_accuracy", "kappa_t", "kappa_m", "precision", "recall", "f1", "g_mean"),
    *("auc", "log_loss", "brier", "worst_window_gap"),
    *("nodes", "bytes", "rows_per_second"),
)

# A signed gap's errors cancel in a mean, so its size and its worst are given too.
SIGNED_GAPS = ("discrimination", "equal_opportunity")
GAPS = (*SIGNED_GAPS, "equalized_odds", "worst_window_gap")
METRICS = (*_SUMMARISED, *(f"{gap}_size" for gap in SIGNED_GAPS))
_RECORD = ("source", "model", "family", "seed", "error", "traceback", "row", "runs", "failed", "settings")


def figure(report: Results, metric: str) -> float:
    """One of `METRICS`, for one run."""
    value = getattr(report, metric.removesuffix("_size"))
    return math.nan if value is None else abs(value) if metric.endswith("_size") else value


def size_of(metric: str) -> str:
    return f"{metric}_size" if metric in SIGNED_GAPS else metric


def mean_and_spread(name: str, values: Sequence[float | None]) -> dict[str, float]:
    """The mean, and the sample standard deviation as `<name>_std`. One undefined value undoes both."""
    array = np.array(values, float)
    return {
        name: float(array.mean()) if len(array) else math.nan,
        f"{name}_std": float(array.std(ddof=1)) if len(array) > 1 else math.nan,
    }


@dataclass(frozen=True)
class RunResults:
    """The fields of `Run`."""

    source: str
    model: str
    seed: int | None
    report: Results | None = None
    error: str | None = None
    traceback: str | None = None
    row: int | None = None  # where it failed, from 0; of a compiled model or a reader, the batch's first row
    family: str | None = None  # the learner whose grid this model is part of
    parameters: dict[str, Any] = field(default_factory=dict, hash=False)  # its settings in that grid
    reused: bool = False  # it was kept from an earlier call


AnyRun = TypeVar("AnyRun", bound=RunResults)


@dataclass(frozen=True, repr=False)
class GridResults(Generic[AnyRun]):
    """The figures of `Comparison`, which adds the ways to draw them."""

    runs: list[AnyRun]

    @property
    def seeds(self) -> list[int | None]:
        return list(dict.fromkeys(run.seed for run in self.runs))

    @property
    def failures(self) -> list[AnyRun]:
        return [run for run in self.runs if run.report is None]

    @property
    def warnings(self) -> list[str]:
        """Why some figures may mislead."""
        return list(dict.fromkeys(text for run in self.runs if run.report for text in run.report.warnings))

    def records(self) -> list[dict[str, Any]]:
        """One dict a run: its source, model, parameters in a grid, seed and error, and `Report.to_dict`."""
        records = []
        for run in self.runs:
            names = self._names(run) | {"seed": run.seed}
            figures = dict.fromkeys(_SUMMARISED) if run.report is None else run.report.to_dict()
            where = {} if run.report else {"traceback": run.traceback, "row": run.row}
            records.append(names | figures | names | {"error": run.error} | where)
        return records

    def summary(self) -> list[dict[str, Any]]:
        """One dict a stream and model: each metric's mean over seeds, and its spread as `<metric>_std`.

        A signed gap also has `<gap>_size`, the mean of its size. Each has `<gap>_worst`, its largest size.
        """
        lines = []
        for runs in self._cells().values():
            reports = [run.report for run in runs if run.report is not None]
            line = self._names(runs[0]) | {"runs": len(reports), "failed": len(runs) - len(reports)}
            for metric in METRICS:
                line |= mean_and_spread(metric, [figure(report, metric) for report in reports])
            for gap in GAPS:
                line[f"{gap}_worst"] = float(
                    np.max([abs(figure(report, gap)) for report in reports] or [math.nan])
                )
            lines.append(line)
        return lines

    def _cells(self) -> dict[tuple[str, str], list[AnyRun]]:
        cells: dict[tuple[str, str], list[AnyRun]] = {}
        for run in self.runs:
            cells.setdefault((run.source, run.model), []).append(run)
        return cells

    @cached_property
    def _parameter_columns(self) -> dict[str, str]:
        taken = {*_RECORD, *METRICS, *next((run.report.to_dict() for run in self.runs if run.report), ())}
        return {key: f"model_{key}" if key in taken else key for run in self.runs for key in run.parameters}

    def _names(self, run: AnyRun) -> dict[str, Any]:
        names: dict[str, Any] = {"source": run.source, "model": run.model}
        if self._parameter_columns:
            names["family"] = run.family or run.model
        return names | {column: run.parameters.get(key) for key, column in self._parameter_columns.items()}

    def _scored_lines(self) -> list[dict[str, Any]]:
        """The summary's lines that have figures, each with its `sweep`: its family and parameters."""
        first_runs = (runs[0] for runs in self._cells().values())
        return [
            line | {"sweep": (run.family, run.parameters)}
            for line, run in zip(self.summary(), first_runs, strict=True)
            if not math.isnan(line["accuracy"])
        ]

    def __repr__(self) -> str:
        return f"<Comparison of {len(self.runs)} runs, {len(self.failures)} failed>"

    def _first_reports(self) -> dict[str, dict[str, Results]]:
        found: dict[str, dict[str, Results]] = {}
        for run in self.runs:
            if run.report is not None and run.report.rows:
                found.setdefault(run.source, {}).setdefault(run.model, run.report)
        return found
