"""The models that hold parity by default."""

import os
from dataclasses import replace
from typing import Literal

from feat.models._parameters import FEATURE_RULES, estimator
from feat.models._parity_calls import _Deciding
from feat.models._settings import Settings
from feat.models._trees import BoundCount, LeafPrediction, _Tree
from feat_core._bindings.options import WATCHES


@estimator
class _Fair(_Deciding, _Tree):
    leaf_prediction: LeafPrediction = "logistic"
    adaptive: bool = True
    bound_count: BoundCount = "seen"
    binary_split: bool = True  # a branch for each category leaves each leaf too few rows for its weights

    def _start(self) -> None:
        super()._start()
        self._start_parity()


@estimator
class FairTree(_Fair):
    """An adaptive tree with logistic leaves, whose decisions keep the groups' rates level.

    `parity` is "statistical", "opportunity", "odds" or None. The other parity options are `Parity`'s.

    >>> import feat
    >>> report = feat.evaluate(feat.FairTree(), feat.datasets.adult(shuffle=0))
    >>> report.accuracy > 0.84 and abs(report.discrimination) < 0.003
    True
    """

    _NAME = "fairtree"


@estimator
class FairForest(_Fair):
    """An adaptive random forest, with parity on its vote.

    Each of `n_models` trees learns a row with a Poisson weight of mean `lambda_value`, and each leaf may
    split on `max_features` of the columns. `n_jobs` threads give the same result as one.

    >>> import feat
    >>> report = feat.evaluate(feat.FairForest(n_jobs=2), feat.datasets.adult(shuffle=0))
    >>> report.accuracy > 0.84 and abs(report.discrimination) < 0.003
    True
    """

    _NAME = "fairforest"

    learning_rate: float = 0.2  # the vote averages out the noise of larger steps
    grace_period: float = 400  # in weight, so about 200 rows
    n_models: int = 10
    n_jobs: int = 1
    max_features: int | float | Literal["sqrt", "log2"] | None = "sqrt"
    lambda_value: float = 2.0

    def _settings(self) -> Settings:
        params = self._params
        features, n_jobs = params["max_features"], int(params["n_jobs"])
        if isinstance(features, float) and features == 1:
            features = None  # as a share, 1.0 is all of them
        settings = (
            super()
            ._settings()
            .with_engine(
                watch=WATCHES["root" if params["adaptive"] else None],
                n_trees=int(params["n_models"]),
                bagging_rate=params["lambda_value"],
                max_features=FEATURE_RULES.get(features, features),
            )
        )
        return replace(settings, n_threads=n_jobs if n_jobs > 0 else os.cpu_count() or 1)
