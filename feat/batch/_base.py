"""What the methods that wrap another classifier share."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from feat._errors import InputError
from feat.batch._inputs import (
    Coding,
    Flags,
    Sides,
    TwoClasses,
    count_rows,
    find_groups,
    sensitive_table,
    sides_of,
)
from feat.batch._learners import fit_copy, is_fitted
from feat.batch._paper_learners import paper_learner
from feat.batch._streams import is_stream_model, sensitive_inside, task_of
from feat.data._convert import check_index
from feat.data._table import Table


@dataclass(frozen=True)
class Rows:
    """The labels and groups of the rows given to `fit`."""

    positive: Flags
    sensitive: Table
    sides: Sides


class Wrapper(ClassifierMixin, BaseEstimator):
    __metadata_request__fit: ClassVar = {"sensitive_features": True}
    __metadata_request__predict: ClassVar = {"sensitive_features": True}
    __metadata_request__score: ClassVar = {"sensitive_features": True}

    estimator: Any
    protected: Any
    positive: Any
    _coding: Coding | None = None  # older pickles have none

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, sensitive_features: Any = None) -> float:
        """The accuracy of `predict`."""
        check_index(X, y=y, sample_weight=sample_weight)
        predictions = self.predict(X, sensitive_features=sensitive_features)
        truth = self._labels.flags(y, len(predictions))
        return float(accuracy_score(truth, predictions == self.positive_, sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "estimator_")

    def __sklearn_clone__(self) -> Self:
        """`prefit=True` keeps its trained classifier. Otherwise stream models start again, as others do."""
        params = self.get_params(deep=False)
        learner = params.pop("estimator")
        if params.get("prefit") is not True:
            learner = learner.clone() if is_stream_model(learner) else clone(learner, safe=False)
        copy = type(self)(learner, **clone(params, safe=False))
        if hasattr(self, "_metadata_request"):
            copy._metadata_request = clone(self._metadata_request, safe=False)
        return copy

    def _read(self, X: Any, y: Any, sensitive_features: Any) -> Rows:
        """Settle the positive label and the protected group, by default as a stream model has them."""
        self.__dict__.pop("estimator_", None)  # a fit that fails must not leave half of two models
        check_index(X, y=y, sensitive_features=sensitive_features)
        task, n_rows = task_of(self.estimator), count_rows(X)
        self._labels = TwoClasses.of(y, n_rows, task.positive if self.positive is None else self.positive)
        positive = self._labels.flags(y, n_rows)
        sensitive = self._sensitive(X, sensitive_features)
        protected = task.arguments()["protected"] if self.protected is None else self.protected
        self._groups = find_groups(sensitive, protected, positive)
        self._coding = Coding.of(self._groups, sensitive)
        self.classes_, self.positive_ = self._labels.classes, self._labels.positive
        self.protected_ = self._groups.arguments()["protected"]
        return Rows(positive, sensitive, sides_of(self._groups, sensitive))

    def _sensitive(self, X: Any, sensitive_features: Any) -> Table:
        inside = sensitive_inside(task_of(self.estimator), X) if sensitive_features is None else None
        return sensitive_table(sensitive_features, count_rows(X)) if inside is None else inside

    def _groups_at_prediction(self, X: Any, sensitive_features: Any) -> tuple[Table, Sides]:
        check_is_fitted(self)
        check_index(X, sensitive_features=sensitive_features)
        sensitive = self._sensitive(X, sensitive_features)
        sides = sides_of(self._groups, sensitive)
        if self._coding is not None:
            self._coding.check(self._groups, sensitive, sides)
        return sensitive, sides

    def _is_trained(self, prefit: bool | str) -> bool:
        if not isinstance(prefit, bool | np.bool_) and prefit != "auto":
            raise InputError(f"prefit takes True, False or 'auto', not {prefit!r}.")
        trained = self.estimator is not None and is_fitted(self.estimator)
        if prefit != "auto" and prefit and not trained:
            raise InputError("prefit=True needs a trained classifier. Train it first, or drop prefit.")
        return trained and bool(prefit)

    def _train(self, X: Any, positive: Flags, sensitive: Table) -> Any:
        learner = paper_learner("lr") if self.estimator is None else self.estimator
        return fit_copy(learner, X, self._labels.labels(positive), sensitive, self.protected_, self.positive_)
