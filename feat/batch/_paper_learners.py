"""The paper's three learners."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils.validation import check_is_fitted, validate_data

from feat._errors import InputError
from feat.batch._boosting import AdaBoost
from feat.batch._inputs import as_input_errors, unmasked


class NumberScaler(TransformerMixin, BaseEstimator):
    """Leaves 0/1 columns alone: standardised, a rare category would swamp a kernel's distances."""

    def fit(self, X: Any, y: Any = None) -> "NumberScaler":
        X = self._numbers(X, reset=True)
        binary, spread = ((X == 0) | (X == 1)).all(axis=0), X.std(axis=0)
        self.mean_ = np.where(binary, 0, X.mean(axis=0))
        self.scale_ = np.where(binary | (X[0] == X).all(axis=0), 1, spread)
        return self

    def transform(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self)
        return (self._numbers(X, reset=False) - self.mean_) / self.scale_

    def _numbers(self, X: Any, reset: bool) -> NDArray[np.float64]:
        with as_input_errors():
            return validate_data(self, unmasked(X), dtype=np.float64, reset=reset)


def paper_learner(name: str, random_state: int | None = None) -> Any:
    """One of the paper's learners, unfitted: "lr", "svm" or "adaboost".

    The first two standardise every column that is not 0/1. The SVM has C = 1 and a Gaussian kernel
    with γ = 0.1. AdaBoost has 20 stumps, each fitted on 500 rows drawn by weight.

    >>> paper_learner("adaboost", random_state=0)
    AdaBoost(random_state=0, sample_size=500)
    """
    if name == "lr":
        return make_pipeline(NumberScaler(), LogisticRegression(max_iter=1000))
    if name == "svm":
        return make_pipeline(NumberScaler(), SVC(gamma=0.1))
    if name == "adaboost":
        return AdaBoost(sample_size=500, random_state=random_state)
    raise InputError(f"The paper's learners are 'lr', 'svm' and 'adaboost', not {name!r}.")
