"""Test-then-train evaluation, comparisons, statistical tests and reports."""

from feat.evaluation._compare import compare
from feat.evaluation._comparison import Comparison, Ranks, Run
from feat.evaluation._evaluate import evaluate
from feat.evaluation._grid import grid
from feat.evaluation._report import Report
from feat.evaluation._resilience import Resilience, stream_resilience
from feat.evaluation._statistics import McNemar, Pearson, mcnemar, pearson
from feat.metrics._results import GroupMetrics
from feat.reporting._text import Progress

__all__ = [
    "Comparison",
    "GroupMetrics",
    "McNemar",
    "Pearson",
    "Progress",
    "Ranks",
    "Report",
    "Resilience",
    "Run",
    "compare",
    "evaluate",
    "grid",
    "mcnemar",
    "pearson",
    "stream_resilience",
]
