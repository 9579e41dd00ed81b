"""fairlearn's two methods on Adult, and the figure of what each kind of parity costs beside them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feat._errors import import_extra

_COLOURS = {"feat": "#0072b2", "ThresholdOptimizer": "#e69f00", "ExponentiatedGradient": "#009e73"}
_CONSTRAINTS = {  # for ThresholdOptimizer, where it has one, and for ExponentiatedGradient
    "statistical": ("demographic_parity", "DemographicParity"),
    "ratio=0.8": (None, "DemographicParity"),
    "opportunity": ("true_positive_rate_parity", "TruePositiveRateParity"),
    "odds": ("equalized_odds", "EqualizedOdds"),
    "blind": (None, "DemographicParity"),
}


def fairlearn_decisions(
    frame: Any, y: NDArray[np.bool_], protected: NDArray[np.bool_], n_train: int
) -> dict[tuple[str, str], NDArray[np.bool_]]:
    """By method and kind, for the rows after the first `n_train`. Both methods get logistic regression.

    Numbers are given both scaled and in bins, which is worth a point of accuracy to it.
    """
    reductions = import_extra("fairlearn.reductions", "bench")
    optimizer = import_extra("fairlearn.postprocessing", "bench").ThresholdOptimizer
    regression = import_extra("sklearn.linear_model", "bench").LogisticRegression
    others = _encoded(frame.drop(columns="sex"), n_train)
    seeing, train, test = np.column_stack([others, protected]), slice(n_train), slice(n_train, None)
    learner = regression(solver="newton-cholesky", tol=1e-3)
    scorer = regression(**learner.get_params()).fit(seeing[train], y[train])
    found = {(method, "none"): scorer.predict(seeing[test]) for method in list(_COLOURS)[1:]}
    for kind, (rule, moment) in _CONSTRAINTS.items():
        X, labels = others if kind == "blind" else seeing, y[train].astype(int)
        if rule is not None:
            fitted = optimizer(
                estimator=scorer, constraints=rule, prefit=True, predict_method="predict_proba"
            )
            fitted.fit(X[train], labels, sensitive_features=protected[train])
            granted = fitted.predict(X[test], sensitive_features=protected[test], random_state=0)
            found["ThresholdOptimizer", kind] = granted == 1
        # Its bounds compare each group with the overall rate, and its default of 0.01 leaves a gap.
        to_overall = 0.8 / (1 - 0.2 * protected[train].mean())
        bound = {"ratio_bound": to_overall} if kind == "ratio=0.8" else {"difference_bound": 0.001}
        constraint = getattr(reductions, moment)(**bound)
        fitted = reductions.ExponentiatedGradient(learner, constraint)
        fitted.fit(X[train], labels, sensitive_features=protected[train])
        found["ExponentiatedGradient", kind] = fitted.predict(X[test], random_state=0) == 1
    return found


def _encoded(frame: Any, n_train: int) -> NDArray[np.float64]:
    pandas = import_extra("pandas", "bench")
    numbers = frame.select_dtypes("number")
    seen = numbers[:n_train]
    edges = {name: np.unique(np.quantile(np.unique(seen[name]), np.linspace(0.1, 0.9, 9))) for name in seen}
    binned = frame.assign(**{name: np.digitize(numbers[name], edges[name]) for name in edges})
    dummies = pandas.get_dummies(binned.astype(str))
    common = dummies.loc[:, dummies[:n_train].sum() >= 50]
    return np.column_stack([common, (numbers - seen.mean()) / seen.std()]).astype(float)


def draw(results: Sequence[dict[str, Any]], title: str, path: Path) -> None:
    """Each result has a method, a kind, an accuracy, and what it reached in words."""
    kinds = list(dict.fromkeys(result["kind"] for result in results))
    figure = import_extra("matplotlib.figure", "plot").Figure(figsize=(8, 6.2), layout="constrained")
    axes = figure.add_subplot()
    for at, (method, colour) in enumerate(_COLOURS.items()):
        own = [result for result in results if result["method"] == method]
        places = [kinds.index(result["kind"]) + 0.27 * (at - 1) for result in own]
        accuracies = [100 * result["accuracy"] for result in own]
        name = "FairTree" if method == "feat" else f"fairlearn's {method}"
        axes.scatter(accuracies, places, color=colour, marker="osD"[at], label=name, zorder=3)
        for result, accuracy, place in zip(own, accuracies, places, strict=True):
            offset = {"xytext": (7, 0), "textcoords": "offset points", "va": "center"}
            axes.annotate(result["reached"], (accuracy, place), color=colour, fontsize=8, **offset)
    for place in range(0, len(kinds), 2):
        axes.axhspan(place - 0.5, place + 0.5, color="#f2f2f2", zorder=0)
    axes.set_yticks(range(len(kinds)), kinds)
    axes.set(xlabel="Accuracy %, labelled with the gap in points", ylim=(len(kinds) - 0.5, -0.5))
    axes.set_xlim(right=axes.get_xlim()[1] + 0.5)
    axes.set_title(title, loc="left", fontweight="bold")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    figure.savefig(path, dpi=110)
