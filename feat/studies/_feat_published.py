"""The figures printed in Zhang and Bifet, "FEAT: A Fairness-Enhancing and Concept-Adapting Decision Tree
Classifier" (2020)."""

from typing import Any

# Tables 1 and 4: accuracy and discrimination, in percent.
_SCORES = {
    "adult": {
        "ht": (83.91, 22.59),
        "kamiran": (83.92, 22.61),
        "faht": (81.83, 16.29),
        "faht+": (81.01, 15.62),
        "fei": (75.51, 22.16),
        "hat": (84.7, 22.3),
        "feat-": (83.76, 19.14),
        "feat": (84.01, 15.26),
    },
    "census": {
        "ht": (95.06, 6.84),
        "kamiran": (94.82, 6.59),
        "faht": (94.28, 3.20),
        "faht+": (92.82, 2.61),
        "fei": (81.26, 6.34),
        "hat": (95.64, 6.54),
        "feat-": (94.14, 2.20),
        "feat": (95.03, 1.25),
    },
}
# Table 2: the counts, with the baseline's granted and rejected as rows, and the statistic.
_MCNEMAR = {
    ("adult", "faht+"): (((716, 110), (173, 15_193)), 13.583),
    ("census", "faht+"): (((1_120, 263), (468, 153_924)), 56.93),
    ("adult", "feat"): (((1_127, 80), (153, 14_832)), 22.249),
    ("census", "feat"): (((1_331, 359), (658, 153_427)), 87.32),
}
# Table 3: sensitive with predicted, sensitive with actual, predicted with actual.
_PEARSON = {
    ("adult", "faht"): (-0.16, -0.21, 0.44),
    ("adult", "faht+"): (-0.14, -0.21, 0.41),
    ("adult", "feat-"): (-0.19, -0.21, 0.49),
    ("adult", "feat"): (-0.14, -0.21, 0.50),
    ("census", "faht"): (-0.09, -0.16, 0.56),
    ("census", "faht+"): (-0.07, -0.16, 0.53),
    ("census", "feat-"): (-0.07, -0.16, 0.57),
    ("census", "feat"): (-0.05, -0.16, 0.57),
}
# Section 4.2.
_ADULT_ROOTS = {
    "faht": "age",
    "faht+": "marital-status",
    "feat-": "age",
    "feat": "marital-status",
    "kamiran": "capital-gain",
}
CORRELATIONS = ("sensitive_predicted", "sensitive_actual", "predicted_actual")


def published(dataset: str, method: str) -> dict[str, Any] | None:
    """What the paper says of a method, with rates as fractions. None if the method is not in it."""
    if method not in _SCORES[dataset]:
        return None
    accuracy, discrimination = (round(value / 100, 4) for value in _SCORES[dataset][method])
    figures: dict[str, Any] = {"accuracy": accuracy, "discrimination": discrimination}
    if (dataset, method) in _MCNEMAR:
        figures["mcnemar"] = dict(zip(("table", "statistic"), _MCNEMAR[dataset, method], strict=True))
    if (dataset, method) in _PEARSON:
        figures["pearson"] = dict(zip(CORRELATIONS, _PEARSON[dataset, method], strict=True))
    if dataset == "adult" and method in _ADULT_ROOTS:
        figures["root"] = _ADULT_ROOTS[method]
    return figures
