"""The shifted decision boundary beside fairlearn's ThresholdOptimizer, on the same scores."""

import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

import feat.datasets
from bench import _output
from feat._errors import import_extra
from feat.batch import ShiftedDecisionBoundary, paper_learner, signed_confidence
from feat.studies._sdb_runs import SPLITS, Rows, encoded

_LEARNERS = ("lr", "adaboost")
_PASSES = 3


class GivenScores(ClassifierMixin, BaseEstimator):
    """Hands on scores that were computed once, so that neither method's time includes the learner's."""

    classes_ = np.array([0, 1])

    def fit(self, X: Any, y: Any) -> "GivenScores":
        return self

    def decision_function(self, X: Any) -> Any:
        return X[:, 0]

    def __sklearn_is_fitted__(self) -> bool:
        return True


def _fastest(call: Callable[[], Any]) -> tuple[Any, float]:
    seconds = []
    for _ in range(_PASSES):
        start = time.process_time()
        result = call()
        seconds.append(time.process_time() - start)
    return result, min(seconds)


def _measure(model: Any, held: Rows, test: Rows, **chance: int) -> dict[str, float]:
    y = held.positive.astype(int)
    _, fit = _fastest(partial(model.fit, held.X, y, sensitive_features=held.protected))
    granted, predict = _fastest(partial(model.predict, test.X, sensitive_features=test.protected, **chance))
    bias = granted[~test.protected].mean() - granted[test.protected].mean()
    return {
        "error": (granted != test.positive).mean(),
        "bias": bias,
        "absolute_bias": abs(bias),
        "refusals_added": ((test.X[:, 0] > 0) & (granted == 0)).mean(),
        "fit_seconds": fit,
        "predict_seconds": predict,
    }


def measure(seeds: int) -> list[dict[str, Any]]:
    """On Adult, half the training rows fit the learner and half the thresholds, as in the paper."""
    optimizer = import_extra("fairlearn.postprocessing", "bench").ThresholdOptimizer
    data, n_train = encoded("adult", feat.datasets.adult()), SPLITS["adult"][0]
    runs = defaultdict(list)
    for seed in range(seeds):
        order = np.random.default_rng(seed).permutation(len(data.X))
        train, *rest = (data[rows] for rows in np.split(order, [n_train // 2, n_train]))
        for name in _LEARNERS:
            learner = paper_learner(name, seed).fit(train.X, train.positive)
            held, test = (
                Rows(signed_confidence(learner, r.X)[:, None], r.positive, r.protected) for r in rest
            )
            ours = ShiftedDecisionBoundary(GivenScores(), protected=True)
            theirs = optimizer(estimator=GivenScores(), constraints="demographic_parity", prefit=True)
            runs[name, "ShiftedDecisionBoundary"].append(_measure(ours, held, test))
            both = ShiftedDecisionBoundary(GivenScores(), protected=True, shift="both")
            runs[name, 'the same, shift="both"'].append(_measure(both, held, test))
            runs[name, "ThresholdOptimizer"].append(_measure(theirs, held, test, random_state=seed))
    return [
        {"learner": learner, "method": method}
        | {key: float(np.mean([r[key] for r in found])) for key in found[0]}
        for (learner, method), found in runs.items()
    ]


def main(argv: Sequence[str] | None = None) -> int:
    args = _output.make_parser("bench.threshold_optimizer", __doc__, has_targets=False).parse_args(argv)
    seeds = 1 if args.quick else 10
    records = measure(seeds)
    rows = [
        [
            *(record["learner"], record["method"]),
            *(_output.percent(record[key]) for key in ("error", "bias", "absolute_bias", "refusals_added")),
            *(_output.figure(record[key], ".1f", 1000) for key in ("fit_seconds", "predict_seconds")),
        ]
        for record in records
    ]
    header = [
        "Scores",
        "Method",
        "Error %",
        "Bias %",
        "Unsigned %",
        "Newly refused %",
        "Fit ms",
        "Predict ms",
    ]
    table = _output.Table(f"Adult's test rows, mean over splits: {seeds}", header, rows)
    _output.publish(
        "threshold_optimizer", args, [table], {"results": records}, _output.ROOT / "docs" / "batch.md"
    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
