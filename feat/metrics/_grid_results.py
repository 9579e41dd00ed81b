"""The figures of a grid of models, streams and seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from feat.metrics._results import Results

_SUMMARISED = (
    *("rows", "accuracy", "balanced_accuracy", "kappa", "majority_accuracy"),
    *("discrimination", "disparate_impact", "equal_opportunity", "equalized_odds", "label_discrimination"),
    *("no_change_accuracy", "kappa_t", "kappa_m", "precision", "recall", "f1", "g_mean"),
    *("auc", "log_loss", "brier", "worst_window_gap"),
    *("nodes", "bytes", "rows_per_second"),
)


def mean_and_spread(name: str, values: Sequence[float | None]) -> dict[str, float]:
    """The mean, and the sample standard deviation as `<name>_std`. One undefined value undoes both."""
    array = np.array(values, float)
    return {
        name: float(array.mean()) if len(array) else math.nan,
        f"{name}_std": float(array.std(ddof=1)) if len(array) > 1 else math.nan,
    }


class _Run(Protocol):
    @property
    def source(self) -> str: ...
    @property
    def model(self) -> str: ...
    @property
    def seed(self) -> int | None: ...
    @property
    def report(self) -> Results | None: ...
    @property
    def error(self) -> str | None: ...


AnyRun = TypeVar("AnyRun", bound=_Run)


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

    def records(self) -> list[dict[str, Any]]:
        """One dict a run: its source, model, seed and error, and the figures of `Report.to_dict`."""
        records = []
        for run in self.runs:
            names = {"source": run.source, "model": run.model, "seed": run.seed}
            figures = dict.fromkeys(_SUMMARISED) if run.report is None else run.report.to_dict()
            records.append(names | figures | names | {"error": run.error})
        return records

    def summary(self) -> list[dict[str, Any]]:
        """One dict a stream and model: each metric's mean over seeds, and its spread as `<metric>_std`."""
        cells: dict[tuple[str, str], list[AnyRun]] = {}
        for run in self.runs:
            cells.setdefault((run.source, run.model), []).append(run)
        lines = []
        for (source, model), runs in cells.items():
            reports = [run.report for run in runs if run.report is not None]
            line = {
                "source": source,
                "model": model,
                "runs": len(reports),
                "failed": len(runs) - len(reports),
            }
            for metric in _SUMMARISED:
                line |= mean_and_spread(metric, [getattr(report, metric) for report in reports])
            lines.append(line)
        return lines

    def _scored_lines(self) -> list[dict[str, Any]]:
        return [line for line in self.summary() if not math.isnan(line["accuracy"])]

    def __repr__(self) -> str:
        return f"<Comparison of {len(self.runs)} runs, {len(self.failures)} failed>"

    def _first_reports(self) -> dict[str, dict[str, Results]]:
        found: dict[str, dict[str, Results]] = {}
        for run in self.runs:
            if run.report is not None and run.report.rows:
                found.setdefault(run.source, {}).setdefault(run.model, run.report)
        return found
