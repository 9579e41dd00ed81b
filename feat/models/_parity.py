"""Parity around any stream model."""

import copy
from collections.abc import Mapping
from typing import Any, Self

from feat._errors import InputError
from feat.models import _saving
from feat.models._base import StreamModel
from feat.models._core import Core
from feat.models._parameters import check_names, checked
from feat.models._parity_calls import _Deciding


class Parity(_Deciding):
    """Gives each group its own threshold on `model`'s score, and moves it to keep the groups' rates level.

    `notion` is "statistical" or "opportunity". `tolerance` is the gap allowed. `shift` is "both" or
    "protected". `record` is "learn" or "decide". docs/parity.md explains them. Other keywords, such as
    the task, go to a fresh copy of the model.

    The wrapper trains `model` itself, whose own predictions stay unshifted. A model that already has
    books is copied first.

    >>> import feat
    >>> report = feat.evaluate(feat.Parity(feat.FEAT()), feat.datasets.adult(shuffle=0))
    >>> abs(report.discrimination) < 0.005
    True
    """

    _DEFAULTS = {"notion": "statistical", "tolerance": 0.0, "shift": "both", "record": "learn"}  # noqa: RUF012

    def __init__(
        self,
        model: StreamModel,
        notion: str = "statistical",
        tolerance: float = 0.0,
        shift: str = "both",
        record: str = "learn",
        **changes: Any,
    ) -> None:
        if not isinstance(model, StreamModel):
            raise InputError(f"Parity wraps one of feat's stream models, such as feat.FEAT(), not {model!r}.")
        options = {"notion": notion, "tolerance": tolerance, "shift": shift, "record": record}
        self._params = checked("Parity", self._DEFAULTS, options)
        model = model.model if isinstance(model, Parity) else model
        check_names("Parity", model.params | self._params, changes)
        if changes and model.n_rows:
            raise InputError(f"The model has learned already, so Parity cannot change its {min(changes)}.")
        model = model.clone(**changes) if changes else model
        with model._core.lock:
            self._model = model if model._core.parity is None else copy.deepcopy(model)
            self._model._recording = 0
            self._core = self._model._core
            self._start_parity(notion, self._params)

    @property
    def model(self) -> StreamModel:
        """The model that scores the rows."""
        return self._model

    @property
    def name(self) -> str:
        return f"{self._model.name}+parity"

    @property
    def params(self) -> dict[str, Any]:
        return self._model.params | self._params

    def clone(self, **changes: Any) -> Self:
        check_names("Parity", self.params, changes)
        own = {name: changes.pop(name, value) for name, value in self._params.items()}
        return type(self)(self._model.clone(**changes), **own)

    def _shown_arguments(self) -> list[str]:
        return [repr(self._model), *super()._shown_arguments()]

    def _recipe(self) -> dict[str, Any]:
        return super()._recipe() | {"model": self._model._recipe()}

    @classmethod
    def _from_recipe(cls, recipe: Mapping[str, Any]) -> Self:
        return cls(_saving.build(recipe["model"]), **recipe["params"])

    def _use_core(self, core: Core) -> None:
        self._core = self._model._core = core
