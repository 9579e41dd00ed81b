"""The trees of the FEAT paper and its baselines: presets of one engine."""

from typing import Unpack

from feat.models._base import StreamModel
from feat.models._core import Core
from feat.models._parameters import TREE_DEFAULTS, TreeParameters, checked


class _Preset(StreamModel):
    _NAME: str

    def __init__(self, **params: Unpack[TreeParameters]) -> None:
        self._params = checked(type(self).__name__, self._DEFAULTS, params)
        self._core = Core(self._params).start()

    @property
    def name(self) -> str:
        return self._NAME


class HoeffdingTree(_Preset):
    """The very fast decision tree of Domingos and Hulten (2000). docs/models.md lists the parameters.

    >>> model = HoeffdingTree()
    >>> model.learn_one({"income": 52.0, "job": "nurse"}, "yes")
    >>> model.predict_one({"income": 40.0})
    'yes'
    """

    _NAME = "ht"
    _DEFAULTS = TREE_DEFAULTS


class HoeffdingAdaptiveTree(_Preset):
    """A Hoeffding tree that replaces a subtree when its error rises (Bifet and Gavaldà 2009).

    >>> import numpy as np
    >>> X = np.random.default_rng(0).random((10_000, 2))
    >>> y = (X[:, 0] > 0.5) == (np.arange(10_000) < 5_000)  # the rule flips halfway
    >>> model = HoeffdingAdaptiveTree()
    >>> model.learn_many(X, y)
    >>> model.predict_many([[0.9, 0.5]])
    array([False])
    """

    _NAME = "hat"
    _DEFAULTS = TREE_DEFAULTS | {"adaptive": True}


class FAHT(_Preset):
    """The fairness-aware Hoeffding tree of Zhang and Ntoutsi (2019). `criterion="feig"` gives FAHT+.

    >>> model = FAHT(sensitive="sex", protected="F", positive="yes")
    >>> model.learn_one({"sex": "F", "income": 52.0}, "yes")
    >>> model.n_rows
    1
    """

    _DEFAULTS = TREE_DEFAULTS | {"criterion": "fig"}

    @property
    def name(self) -> str:
        return "faht+" if self._params["criterion"] == "feig" else "faht"


class FEAT(_Preset):
    """The fairness-enhancing and concept-adapting tree of Zhang and Bifet (2020).

    It lowers discrimination but does not control it. `FairTree` does.

    >>> model = FEAT(sensitive="sex", protected="F", positive="yes")
    >>> model.prequential([{"sex": "F", "income": 52.0}, {"sex": "M", "income": 61.0}], ["yes", "no"])
    array([None, 'yes'], dtype=object)
    """

    _DEFAULTS = TREE_DEFAULTS | {"criterion": "feig", "adaptive": True, "bound_count": "seen"}

    @property
    def name(self) -> str:
        criterion = self._params["criterion"]
        return "kamiran" if criterion.endswith("igs") else "feat-" if criterion == "fig" else "feat"
