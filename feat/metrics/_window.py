"""A monitor's figures: those of decisions from the latest decisions, and the rest from the latest labels."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feat.data._table import Categorical
from feat.data._task import Task
from feat.metrics import _metrics
from feat.metrics._counts import Tally
from feat.metrics._intervals import GAPS, Interval, interval
from feat.metrics._results import GroupMetrics
from feat.metrics._scores import ScoreTally

_OF_DECISIONS = ("rows", "positive_rate", "discrimination", "disparate_impact")
_LEAST_SHORTFALL = 3  # in standard deviations, for a lack of labels to be no accident


class WindowReport:
    """What `Monitor.report` returns. Its figures have the names and meanings of a `Report`'s.

    `rows`, `positive_rate`, `mean_score`, `discrimination` and `disparate_impact` need no labels. The others
    come from `labelled_rows`, and are NaN if `selective_labels`: if refusals seldom get theirs.
    """

    __module__ = "feat"

    rows: int
    labelled_rows: int
    selective_labels: bool
    positive_rate: float
    mean_score: float
    discrimination: float
    disparate_impact: float
    accuracy: float
    balanced_accuracy: float
    kappa: float
    majority_accuracy: float
    no_change_accuracy: float
    kappa_t: float
    kappa_m: float
    precision: float
    recall: float
    f1: float
    g_mean: float
    auc: float
    log_loss: float
    brier: float
    equal_opportunity: float
    equalized_odds: float
    label_discrimination: float
    groups: dict[Hashable, GroupMetrics]

    def __init__(
        self,
        task: Task,
        window: int,
        groups: Categorical,
        decisions: Categorical,
        scores: NDArray[np.float64],
        labels: Categorical,
    ) -> None:
        """The columns hold the rows that a monitor remembers, oldest first."""
        latest = slice(-window, None)
        labelled = np.flatnonzero(labels.codes >= 0)[latest]
        granted = decisions.mapped(list(map(task.is_positive, decisions.values)), False, bool)
        self.selective_labels = _is_selective(groups.codes, granted, labelled)
        self.labelled_rows = len(labelled)
        labelled = labelled[:0] if self.selective_labels else labelled
        self._signed = task.protected is not None
        as_labels = Categorical(granted[latest].view(np.int8), (_REFUSED, task.positive))
        self._decided = _tally(task, groups[latest], as_labels, as_labels)
        self._labelled = _tally(task, groups[labelled], labels[labelled], decisions[labelled])

        of_labels, of_decisions = self._totals(self._labelled), self._totals(self._decided)
        vars(self).update(of_labels | {name: of_decisions[name] for name in _OF_DECISIONS})
        of_scores = ScoreTally(task)
        of_scores.add(scores[labelled], labels[labelled])
        vars(self).update(of_scores.metrics())
        scored = scores[latest][~np.isnan(scores[latest])]
        self.mean_score = float(scored.mean()) if len(scored) else math.nan
        by_label, by_decision = _group_figures(self._labelled), _group_figures(self._decided)
        nothing = dict.fromkeys(GroupMetrics._fields, math.nan) | {"rows": 0}
        self.groups = {
            name: GroupMetrics(
                **by_label.get(name, nothing)
                | {key: by_decision.get(name, nothing)[key] for key in ("rows", "positive_rate")}
            )
            for name in by_decision | by_label
        }

    def interval(self, metric: str = "discrimination", confidence: float = 0.95) -> Interval:
        """A confidence interval for a gap."""
        tally = self._decided if metric in _OF_DECISIONS else self._labelled
        return interval(metric, tally.by_group.sum(0)[1:], self._signed, confidence)

    def to_dict(self) -> dict[str, Any]:
        """Every figure, laid out as in `Report.to_dict`."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")} | {
            "intervals": {gap: list(self.interval(gap)) for gap in GAPS},
            "groups": [{"group": name, **metrics._asdict()} for name, metrics in self.groups.items()],
        }

    def __repr__(self) -> str:
        return (
            f"<WindowReport: {self.rows:,} decisions, discrimination {self.discrimination:.4f}; "
            f"{self.labelled_rows:,} labels, accuracy {self.accuracy:.4f}>"
        )

    def _totals(self, tally: Tally) -> dict[str, Any]:
        by_group = tally.by_group.sum(0)
        totals = _metrics.quality(tally.by_class.sum(0)) | _metrics.fairness(by_group[1:], self._signed)
        totals |= _metrics.of_positive_label(by_group.sum(0))
        totals["positive_rate"] = _metrics.group_metrics(by_group.sum(0))["positive_rate"]
        return {name: value.item() for name, value in totals.items()}


_REFUSED = object()


def _tally(task: Task, groups: Categorical, labels: Categorical, decisions: Categorical) -> Tally:
    tally = Tally(task, max(len(labels), 1), 1)
    if len(labels):
        tally.add(groups, labels, decisions)
    return tally


def _group_figures(tally: Tally) -> dict[Hashable, dict[str, Any]]:
    columns = _metrics.group_metrics(tally.by_group.sum(0))
    return {
        name: {metric: columns[metric][i].item() for metric in GroupMetrics._fields}
        for i, name in enumerate(tally.groups.values, 1)
    }


def _is_selective(groups: NDArray[Any], granted: NDArray[np.bool_], labelled: NDArray[np.intp]) -> bool:
    """Whether refusals got under half their share of labels, in all or in a group, since the first label.

    Then nearly every positive label belongs to a grant, and the true positive rates agree whatever the truth.
    """
    if not len(labelled):
        return False
    span = slice(labelled[0], labelled[-1] + 1)
    cells, width = 2 * (groups + 1) + granted, 2 * (groups.max() + 2)
    decided, found = (np.bincount(cells[rows], minlength=width).reshape(-1, 2) for rows in (span, labelled))
    decided, found = (np.vstack([counts, counts.sum(0)]) for counts in (decided, found))
    if decided[-1, 0] and not found[-1, 0]:
        return True
    expected = found.sum(1) * decided[:, 0] / np.maximum(decided.sum(1), 1)
    shortfall = expected - found[:, 0]
    return bool((shortfall > np.maximum(expected / 2, _LEAST_SHORTFALL * np.sqrt(expected))).any())
