"""What a grid of models, streams and seeds found."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

from feat._errors import InputError
from feat.data._spelling import listing
from feat.evaluation._report import Report
from feat.metrics._grid_results import GridResults
from feat.reporting._figures import timelines, tradeoff
from feat.reporting._pages import comparison_page

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Run:
    """One cell of the grid. It has a report, or else the error that stopped it."""

    source: str
    model: str
    seed: int | None
    report: Report | None = None
    error: str | None = None


class Comparison(GridResults[Run]):
    """The result of `compare`. `pandas.DataFrame` reads `records()` and `summary()` as they are.

    >>> import feat
    >>> comparison = feat.compare(["ht", "feat"], feat.datasets.german(), seeds=3)
    >>> len(comparison.records()), [line["model"] for line in comparison.summary()]
    (6, ['ht', 'feat'])
    """

    __module__ = "feat"

    def plot(self) -> "Figure":
        """Accuracy against discrimination for all the models, a panel a stream."""
        if not (lines := self._scored_lines()):
            raise InputError("No run scored any row, so there is nothing to draw.")
        return tradeoff(lines)

    def plot_over_time(self, source: str | None = None) -> "Figure":
        """Accuracy and the gap, window by window, in each model's first run on one stream."""
        reports = self._first_reports()
        source = next(iter(reports), "") if source is None else source
        if source not in reports:
            raise InputError(f"There are no results for {source!r}, only for {listing(reports) or 'none'}.")
        return timelines(source, reports[source])

    def write_report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page."""
        comparison_page(self).write(path)
