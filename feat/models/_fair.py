"""The models that hold parity by default."""

from typing import Unpack

from feat.models._core import Core
from feat.models._parameters import TREE_DEFAULTS, FairParameters, ForestParameters, checked
from feat.models._parity_calls import _Deciding

_FAIR_DEFAULTS = TREE_DEFAULTS | {
    "leaf_prediction": "logistic",
    "adaptive": True,
    "bound_count": "seen",
    "binary_split": True,  # a branch for each category leaves each leaf too few rows for its weights
    "parity": "statistical",
    "tolerance": 0.0,
    "shift": "both",
    "record": "learn",
}


class _Fair(_Deciding):
    def _build(self, params: FairParameters) -> None:
        self._params = checked(type(self).__name__, self._DEFAULTS, params)
        self._core = Core(self._params).start()
        self._start_parity(self._params["parity"], self._params)

    @property
    def name(self) -> str:
        return type(self).__name__.lower()


class FairTree(_Fair):
    """An adaptive tree with logistic leaves, whose decisions keep the groups' rates level.

    `parity` is "statistical", "opportunity" or None. The other parity options are `Parity`'s.

    >>> import feat
    >>> report = feat.evaluate(feat.FairTree(), feat.datasets.adult(shuffle=0))
    >>> report.accuracy > 0.84 and abs(report.discrimination) < 0.003
    True
    """

    _DEFAULTS = _FAIR_DEFAULTS

    def __init__(self, **params: Unpack[FairParameters]) -> None:
        self._build(params)


class FairForest(_Fair):
    """An adaptive random forest, with parity on its vote.

    Each of `n_models` trees learns a row with a Poisson weight of mean `lambda_value`, and each leaf may
    split on `max_features` of the columns. `n_jobs` threads give the same result as one.

    >>> import feat
    >>> report = feat.evaluate(feat.FairForest(n_jobs=2), feat.datasets.adult(shuffle=0))
    >>> report.accuracy > 0.84 and abs(report.discrimination) < 0.003
    True
    """

    _DEFAULTS = _FAIR_DEFAULTS | {
        "learning_rate": 0.2,  # the vote averages out the noise of larger steps
        "grace_period": 400,  # in weight, so about 200 rows
        "n_models": 10,
        "n_jobs": 1,
        "max_features": "sqrt",
        "lambda_value": 2.0,
    }

    def __init__(self, **params: Unpack[ForestParameters]) -> None:
        self._build(params)
