"""Parity by chance: the two naive methods that a fair one should beat."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from feat.batch._base import Wrapper
from feat.batch._inputs import PRIVILEGED, PROTECTED, Flags, Sides, bias_of, count_rows, sensitive_table
from feat.batch._learners import predict_with
from feat.data._table import Table
from feat.data._task import TWO_GROUPS


def _promotion(positive: Flags, sides: Sides) -> tuple[str, float]:
    """The group that is behind, and the share of its negatives that would close the gap."""
    bias = bias_of(positive, sides)
    behind = PROTECTED if bias >= 0 else PRIVILEGED
    share = abs(bias) / (1 - positive[sides == behind].mean()) if bias else 0.0
    return TWO_GROUPS[behind], min(float(share), 1.0)


class RandomRelabeling(Wrapper):
    """Turns negative decisions of the group that is behind into positive ones, at random.

    The probability, `flip_probability_`, gives zero bias in expectation on the rows given to `fit`.
    `promoted_` is "protected" or "privileged". The parameters are those of `ShiftedDecisionBoundary`.

    >>> X, y = [[1], [2], [3], [6], [4], [7], [8], [9]], [0, 0, 0, 1, 0, 1, 1, 1]
    >>> model = RandomRelabeling(protected="F").fit(X, y, sensitive_features=["F"] * 4 + ["M"] * 4)
    >>> model.promoted_, round(model.flip_probability_, 3)
    ('protected', 0.667)
    """

    __module__ = "feat.batch"
    __metadata_request__predict_proba: ClassVar = {"sensitive_features": True}

    def __init__(
        self,
        estimator: Any = None,
        *,
        protected: Any = None,
        positive: Any = None,
        prefit: bool | str = "auto",
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.protected = protected
        self.positive = positive
        self.prefit = prefit
        self.random_state = random_state

    def fit(self, X: Any, y: Any, *, sensitive_features: Any = None) -> Self:
        """Train the classifier if need be, and find the probability."""
        trained = self._is_trained(self.prefit)
        rows = self._read(X, y, sensitive_features)
        learner = self.estimator if trained else self._train(X, rows.positive, rows.sensitive)
        granted = self._granted(learner, X, rows.sensitive)
        self.promoted_, self.flip_probability_ = _promotion(granted, rows.sides)
        # One generator for all calls: seeding each call would give every lone row the same draw.
        self._draws = np.random.RandomState(check_random_state(self.random_state).randint(2**31))
        self.estimator_ = learner
        return self

    def predict_proba(self, X: Any, *, sensitive_features: Any = None) -> NDArray[np.float64]:
        """The chance that `predict` gives each row each label, in the order of `classes_`."""
        chance = self._chance(X, sensitive_features)
        return np.column_stack([1 - chance, chance] if self._labels.positive_at else [chance, 1 - chance])

    def predict(self, X: Any, *, sensitive_features: Any = None, random_state: Any = None) -> NDArray[Any]:
        """Each row's label. Every call draws afresh, unless it is given a `random_state`."""
        chance = self._chance(X, sensitive_features)
        draws = self._draws if random_state is None else check_random_state(random_state)
        return self._labels.labels(draws.random_sample(len(chance)) < chance)

    def _chance(self, X: Any, sensitive_features: Any) -> NDArray[np.float64]:
        sensitive, sides = self._groups_at_prediction(X, sensitive_features)
        flip = (sides == TWO_GROUPS.index(self.promoted_)) * self.flip_probability_
        return np.where(self._granted(self.estimator_, X, sensitive), 1.0, flip)

    def _granted(self, learner: Any, X: Any, sensitive: Table) -> Flags:
        return self._labels.flags(predict_with(learner, X, sensitive), len(sensitive))


class RandomMassaging(Wrapper):
    """Trains on labels in which negatives of the group that is behind became positive, at random.

    `labels_`, the labels trained on, have zero bias in expectation. The predictions need not.
    The other attributes and the parameters are those of `RandomRelabeling`.

    >>> X, y = [[1], [2], [3], [6], [4], [7], [8], [9]], [0, 0, 0, 1, 0, 1, 1, 1]
    >>> model = RandomMassaging(protected="F", random_state=0)
    >>> model.fit(X, y, sensitive_features=["F"] * 4 + ["M"] * 4).labels_
    array([1, 0, 1, 1, 0, 1, 1, 1])
    """

    __module__ = "feat.batch"

    def __init__(
        self, estimator: Any = None, *, protected: Any = None, positive: Any = None, random_state: Any = None
    ) -> None:
        self.estimator = estimator
        self.protected = protected
        self.positive = positive
        self.random_state = random_state

    def fit(self, X: Any, y: Any, *, sensitive_features: Any = None) -> Self:
        """Massage the labels, and train a copy of the classifier on them."""
        rows = self._read(X, y, sensitive_features)
        self.promoted_, self.flip_probability_ = _promotion(rows.positive, rows.sides)
        lucky = check_random_state(self.random_state).random_sample(len(rows.sides)) < self.flip_probability_
        massaged = rows.positive | (lucky & (rows.sides == TWO_GROUPS.index(self.promoted_)))
        self.labels_ = self._labels.labels(massaged)
        self.estimator_ = self._train(X, massaged, rows.sensitive)
        return self

    def predict(self, X: Any, *, sensitive_features: Any = None) -> NDArray[Any]:
        """The trained classifier's labels. The groups matter only if that classifier asks for them."""
        check_is_fitted(self)
        n_rows = count_rows(X)
        sensitive = None if sensitive_features is None else sensitive_table(sensitive_features, n_rows)
        return self._labels.labels(self._labels.flags(predict_with(self.estimator_, X, sensitive), n_rows))
