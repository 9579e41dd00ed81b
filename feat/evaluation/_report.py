"""What one evaluation found."""

import os
from typing import TYPE_CHECKING

from feat.metrics._results import Results
from feat.reporting._figures import timeline
from feat.reporting._pages import report_page

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Report(Results):
    """The result of `evaluate`. Rates are fractions, and what is undefined is NaN.

    >>> import feat
    >>> report = feat.evaluate(feat.FEAT(), feat.datasets.adult().head(2500), window=1000)
    >>> report.rows, report.windows["rows"].tolist(), list(report.groups)
    (2500, [1000, 1000, 500], ['privileged', 'protected'])
    """

    __module__ = "feat"

    def plot(self) -> "Figure":
        """Accuracy, the groups' rates, the gap, size and speed over time, with drift events marked."""
        return timeline(self)

    def write_report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML page."""
        report_page(self).write(path)
