"""AdaBoost on decision stumps, and the same with stumps that also mind their bias."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from feat.batch._inputs import (
    PRIVILEGED,
    PROTECTED,
    Flags,
    Sides,
    TwoClasses,
    as_input_errors,
    check_count,
    check_number,
    find_groups,
    sensitive_table,
    sides_of,
    unmasked,
)
from feat.batch._stumps import Floats, Stumps
from feat.data._convert import check_index

_NEGLIGIBLE = 1e-10  # above the rounding of a sum of weights


class _Boosting(ClassifierMixin, BaseEstimator):
    n_rounds: int
    sample_size: int | None
    random_state: Any

    def decision_function(self, X: Any) -> Floats:
        """The signed confidence in `classes_[1]`: the stumps' weighted vote, from −1 to 1."""
        check_is_fitted(self, "votes_")
        with as_input_errors():
            X = validate_data(self, unmasked(X), dtype=np.float64, reset=False)
        vote, total = np.zeros(len(X)), 0.0
        # One stump at a time, so that rows with the same votes tie exactly.
        for feature, threshold, weight in zip(self.features_, self.thresholds_, self.votes_, strict=True):
            vote += np.where(X[:, feature] > threshold, weight, -weight)
            total += abs(weight)
        return vote / (total or 1.0)

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's label."""
        second = self.decision_function(X) > 0
        return self.classes_[second.astype(np.intp)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def _read(self, X: Any, y: Any) -> tuple[Floats, Flags]:
        check_count("n_rounds", self.n_rounds)
        if self.sample_size is not None:
            check_count("sample_size", self.sample_size)
        check_index(X, y=y)
        with as_input_errors():
            X, y = validate_data(self, unmasked(X), unmasked(y), dtype=np.float64)
            check_classification_targets(y)
        labels = TwoClasses.of(y, len(X), None)
        self.classes_ = labels.classes
        return X, labels.flags(y, len(X))

    def _boost(self, X: Floats, second: Flags, sides: Sides | None = None, bias_weight: float = 0) -> Self:
        stumps, draws = Stumps(X), check_random_state(self.random_state)
        signs = np.where(second, 1.0, -1.0)
        weights = np.full(len(X), 1 / len(X))
        chosen, votes = [], []
        for _ in range(self.n_rounds):
            seen = weights if self.sample_size is None else _resampled(weights, self.sample_size, draws)
            # A stump and its negation have the same size of bias, so the better of the two stands for both.
            cost = 0.5 - np.abs(stumps.passing(seen * signs) - (seen * signs).sum() / 2)
            if sides is not None:
                cost += bias_weight * np.abs(stumps.passing(_bias_shares(seen, sides)))
            best = np.argmax(cost <= cost.min() + _NEGLIGIBLE)
            margins = np.where(X[:, stumps.feature[best]] > stumps.threshold[best], signs, -signs)
            error = np.clip(weights[margins < 0].sum(), _NEGLIGIBLE, 1 - _NEGLIGIBLE)
            vote = np.log((1 - error) / error) / 2  # negative for a negated stump
            chosen.append(best)
            votes.append(vote)
            if abs(margins.sum()) == len(X):
                break
            weights = weights * np.exp(-vote * margins)
            weights /= weights.sum()
        self.features_, self.thresholds_ = stumps.feature[chosen], stumps.threshold[chosen]
        self.votes_ = np.array(votes)
        return self


def _resampled(weights: Floats, size: int, draws: np.random.RandomState) -> Floats:
    return np.bincount(draws.choice(len(weights), size, p=weights), minlength=len(weights)) / size


def _bias_shares(weights: Floats, sides: Sides) -> Floats:
    """What granting each row adds to the weighted bias. Nothing, if a sample holds one group only."""
    privileged, protected = weights * (sides == PRIVILEGED), weights * (sides == PROTECTED)
    if not (privileged.any() and protected.any()):
        return np.zeros(len(weights))
    return privileged / privileged.sum() - protected / protected.sum()


class AdaBoost(_Boosting):
    """Discrete AdaBoost on the decision stumps of least weighted error, for two classes.

    n_rounds: the number of stumps. Boosting ends early at a stump that makes no mistake.
    sample_size: choose each stump on this many rows drawn by weight. None uses all rows and no chance.

    Stump i adds `votes_[i]` where `X[:, features_[i]] > thresholds_[i]`, and subtracts it elsewhere.

    >>> AdaBoost().fit([[1], [2], [3], [4]], ["no", "yes", "yes", "no"]).predict([[2.2], [9]]).tolist()
    ['yes', 'no']
    """

    __module__ = "feat.batch"

    def __init__(
        self, n_rounds: int = 20, *, sample_size: int | None = None, random_state: Any = None
    ) -> None:
        self.n_rounds = n_rounds
        self.sample_size = sample_size
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Boost stumps on a table of finite numbers."""
        return self._boost(*self._read(X, y))


class FairWeakLearning(_Boosting):
    """AdaBoost whose stumps minimise error + `bias_weight` × |bias|, both under the round's weights.

    The vote of fair stumps need not be fair. `protected` is as in `ShiftedDecisionBoundary`, and the
    rest as in `AdaBoost`. Here the first column is the more accurate, but it is the group itself:

    >>> X = [[0, 0], [0, 0], [0, 1], [0, 1], [1, 0], [1, 0], [1, 1], [1, 1]]
    >>> y, sex = [0, 0, 0, 1, 1, 1, 1, 1], ["F"] * 4 + ["M"] * 4
    >>> AdaBoost(1).fit(X, y).predict(X)
    array([0, 0, 0, 0, 1, 1, 1, 1])
    >>> FairWeakLearning(1).fit(X, y, sensitive_features=sex).predict(X)
    array([1, 1, 1, 1, 1, 1, 1, 1])
    """

    __module__ = "feat.batch"
    __metadata_request__fit: ClassVar = {"sensitive_features": True}

    def __init__(
        self,
        n_rounds: int = 20,
        *,
        protected: Any = None,
        bias_weight: float = 1.0,
        sample_size: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_rounds = n_rounds
        self.protected = protected
        self.bias_weight = bias_weight
        self.sample_size = sample_size
        self.random_state = random_state

    def fit(self, X: Any, y: Any, *, sensitive_features: Any = None) -> Self:
        """Boost fair stumps on a table of finite numbers."""
        check_number("bias_weight", self.bias_weight, 0, np.inf)
        check_index(X, sensitive_features=sensitive_features)
        X, second = self._read(X, y)
        sensitive = sensitive_table(sensitive_features, len(X))
        sides = sides_of(find_groups(sensitive, self.protected, second), sensitive)
        return self._boost(X, second, sides, self.bias_weight)

    def predict(self, X: Any, *, sensitive_features: Any = None) -> NDArray[Any]:
        """Each row's label. The groups are not used: they are accepted so that all methods are alike."""
        return super().predict(X)
