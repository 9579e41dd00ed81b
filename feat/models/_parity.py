"""Parity around any stream model."""

import copy
from typing import Any, Self

from feat._errors import InputError
from feat.models._base import StreamModel
from feat.models._core import Core
from feat.models._parameters import check_names, checked, estimator, under_one_name
from feat.models._parity_calls import Notion, Record, Shift, _Deciding


@estimator
class Parity(_Deciding):
    """Gives each group its own threshold on `model`'s score, and moves it to keep the groups' rates level.

    `parity` is "statistical" or "opportunity". `tolerance` is the gap allowed. `shift` is "both" or
    "protected". `record` is "learn" or "decide". docs/parity.md explains them. Other keywords, such as
    the task, go to a fresh copy of the model.

    The wrapper trains `model` itself, whose own predictions stay unshifted. A model that already has
    books is copied first.

    >>> import feat
    >>> report = feat.evaluate(feat.Parity(feat.FEAT()), feat.datasets.adult(shuffle=0))
    >>> abs(report.discrimination) < 0.005
    True
    """

    def __init__(
        self,
        model: StreamModel,
        parity: Notion = _Deciding.parity,  # type: ignore[assignment]
        tolerance: float = _Deciding.tolerance,
        shift: Shift = _Deciding.shift,
        record: Record = _Deciding.record,
        **changes: Any,
    ) -> None:
        if not isinstance(model, StreamModel):
            raise InputError(f"Parity wraps one of feat's stream models, such as feat.FEAT(), not {model!r}.")
        options = {"parity": parity, "tolerance": tolerance, "shift": shift, "record": record}
        self._params = checked(self, options | self._own(changes))
        model = model.model if isinstance(model, Parity) else model
        check_names("Parity", model.params | self._params, changes)
        if changes and model.n_rows:
            raise InputError(f"The model has learned already, so Parity cannot change its {min(changes)}.")
        model = model.clone(**changes) if changes else model
        with model._core.lock:
            self._model = model if model._core.parity is None else copy.deepcopy(model)
            self._model._recording = 0
            self._core = self._model._core
            self._start_parity()

    @property
    def model(self) -> StreamModel:
        """The model that scores the rows."""
        return self._model

    @property
    def name(self) -> str:
        return f"{self._model.name}+parity"

    @property
    def params(self) -> dict[str, Any]:
        return self._model.params | self._params | {"notion": self._params["parity"]}

    def clone(self, **changes: Any) -> Self:
        check_names("Parity", self.params, changes)
        changes = under_one_name(changes, self._params["parity"])
        own = self._params | self._own(changes)
        return type(self)(self._model.clone(**changes), **own)

    def _shown_arguments(self) -> list[str]:
        return [repr(self._model), *super()._shown_arguments()]

    def _recipe(self) -> dict[str, Any]:
        return super()._recipe() | {"model": self._model._recipe()}

    def _own(self, changes: dict[str, Any]) -> dict[str, Any]:
        """Takes the options of parity out of `changes`, which leaves the model's."""
        return {name: changes.pop(name) for name in self._PARAMETERS if name in changes}

    def _use_core(self, core: Core) -> None:
        self._core = self._model._core = core
