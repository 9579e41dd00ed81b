"""What a grid of models, streams and seeds found."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from feat._errors import InputError
from feat.data._spelling import listing
from feat.evaluation._report import Report

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SUMMARISED = (
    *("rows", "accuracy", "balanced_accuracy", "kappa", "majority_accuracy"),
    *("discrimination", "disparate_impact", "equal_opportunity", "equalized_odds", "label_discrimination"),
    *("nodes", "bytes", "rows_per_second"),
)


def mean_and_spread(name: str, values: Sequence[float | None]) -> dict[str, float]:
    """The mean, and the sample standard deviation as `<name>_std`. One undefined value undoes both."""
    array = np.array(values, float)
    return {
        name: float(array.mean()) if len(array) else math.nan,
        f"{name}_std": float(array.std(ddof=1)) if len(array) > 1 else math.nan,
    }


@dataclass(frozen=True)
class Run:
    """One cell of the grid. It has a report, or else the error that stopped it."""

    source: str
    model: str
    seed: int | None
    report: Report | None = None
    error: str | None = None


@dataclass(frozen=True, repr=False)
class Comparison:
    """The result of `compare`. `pandas.DataFrame` reads `records()` and `summary()` as they are.

    >>> import feat
    >>> comparison = feat.compare(["ht", "feat"], feat.datasets.german(), seeds=3)
    >>> len(comparison.records()), [line["model"] for line in comparison.summary()]
    (6, ['ht', 'feat'])
    """

    __module__ = "feat"

    runs: list[Run]

    @property
    def seeds(self) -> list[int | None]:
        return list(dict.fromkeys(run.seed for run in self.runs))

    @property
    def failures(self) -> list[Run]:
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
        cells: dict[tuple[str, str], list[Run]] = {}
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

    def plot(self) -> "Figure":
        """Accuracy against discrimination for all the models, a panel a stream."""
        from feat.reporting._figures import tradeoff

        lines = [line for line in self.summary() if not math.isnan(line["accuracy"])]
        if not lines:
            raise InputError("No run scored any row, so there is nothing to draw.")
        return tradeoff(lines)

    def plot_over_time(self, source: str | None = None) -> "Figure":
        """Accuracy and the gap, window by window, in each model's first run on one stream."""
        from feat.reporting._figures import timelines

        reports = self._first_reports()
        source = next(iter(reports), "") if source is None else source
        if source not in reports:
            raise InputError(f"There are no results for {source!r}, only for {listing(reports) or 'none'}.")
        return timelines(source, reports[source])

    def write_report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page."""
        from feat.reporting._pages import comparison_page

        comparison_page(self).write(path)

    def __repr__(self) -> str:
        return f"<Comparison of {len(self.runs)} runs, {len(self.failures)} failed>"

    def _first_reports(self) -> dict[str, dict[str, Report]]:
        found: dict[str, dict[str, Report]] = {}
        for run in self.runs:
            if run.report is not None and run.report.rows:
                found.setdefault(run.source, {}).setdefault(run.model, run.report)
        return found
