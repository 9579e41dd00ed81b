"""The calls of a model that holds parity: issuing decisions, and reading its books."""

import math
from collections.abc import Hashable, Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from feat._errors import InputError
from feat.data._convert import as_labels, as_table
from feat.models._base import StreamModel
from feat.models._inputs import label_array, one_row
from feat.models._parameters import estimator
from feat_core._bindings.dict_rows import NOTICE, UNUSUAL
from feat_core._bindings.options import RECORDING

Notion = Literal["statistical", "opportunity"]
Shift = Literal["both", "protected"]
Record = Literal["learn", "decide"]

_FEW_DECISIONS = 1024
_NOT_GIVEN: Any = ...  # None is a decision too: the one issued before any label was known


@estimator
class _Deciding(StreamModel):
    parity: Notion | None = "statistical"
    tolerance: float = 0.0
    shift: Shift = "both"
    record: Record = "learn"

    def _start_parity(self) -> None:
        options = self._params
        if options["parity"] is not None:
            self._recording = RECORDING[options["record"]]
            self._core.set_parity(
                {"notion": options["parity"], "tolerance": options["tolerance"], "shift": options["shift"]}
            )

    def decide_one(self, x: Mapping[Any, Any]) -> Any:
        """Issue a decision, and enter it in the books. It needs `record="decide"`."""
        core = self._core
        with core.lock:
            self._check_deciding()
            label = self._calls.predict(x, True)
            if label is UNUSUAL:
                return self._predict(one_row(x), self._recording, issues=True).predictions.decoded()[0]
            if core.may_idle and self._recording:
                core.warn_of_idle_shift()
            return label

    def decide_many(self, X: Any) -> NDArray[Any]:
        """`decide_one` for each row in turn, so that each decision moves the thresholds for the next."""
        self._check_deciding()
        labels = self._calls.predict_many(X, True)
        if labels is UNUSUAL:
            return label_array(self._predict(X, self._recording, issues=True).predictions)
        self._core.give_notices(self._recording)
        return labels

    def learn_one(self, x: Mapping[Any, Any], y: Any, w: float = 1.0, *, decision: Any = _NOT_GIVEN) -> None:
        """Learn one row. Equal opportunity with `record="decide"` needs the `decision` that it was given."""
        core, recording = self._core, self._recording
        granted = -1 if decision is _NOT_GIVEN else self._was_granted(decision)
        outcome = self._calls.learn(x, y, w, granted)
        if outcome is UNUSUAL:
            self._learn(one_row(x), [y], w, granted=np.array([granted], np.int8))
        elif outcome is NOTICE:
            core.warn_of_full_dictionaries()
        elif core.may_idle and recording:
            core.warn_of_idle_shift()

    def learn_many(self, X: Any, y: Any, w: Any = None, *, decision: Any = None) -> None:
        """Learn the rows in order. `decision` has one entry a row, as `decide_many` returned them."""
        granted = None
        listed = decision.tolist() if type(decision) is np.ndarray and decision.ndim == 1 else decision
        if decision is None or (type(listed) is list and len(listed) <= _FEW_DECISIONS):
            grants = None if decision is None else [self._was_granted(each) for each in listed]
            if self._calls.learn_many(X, y, w, grants, False) is not UNUSUAL:
                self._core.give_notices(self._recording)
                return
        if decision is not None:
            n_rows = len(as_table(X))
            if not hasattr(decision, "__len__") or isinstance(decision, str) or len(decision) != n_rows:
                raise InputError(f"decision must have one entry for each of the {n_rows:,} rows of X.")
            issued = as_labels(decision, n_rows)
            granted = issued.mapped([self._was_granted(value) for value in issued.values], 0, np.int8)
        self._learn(X, y, w, granted=granted)

    @property
    def groups(self) -> dict[Hashable, dict[str, float]]:
        """Each group's books: `rows` recorded, how many were `granted`, their `rate`, and its `threshold`.

        Under equal opportunity the books hold the rows whose label was positive.
        """
        with self._core.lock:
            return self._core.keeper.groups() if self._recording else {}

    @property
    def thresholds(self) -> dict[Hashable, float]:
        """The score above which each group's next row is granted. 0.5 is no shift."""
        return {group: books["threshold"] for group, books in self.groups.items()}

    @property
    def gap(self) -> float:
        """The discrimination in the books. It is NaN while a group is empty."""
        rates = [books["rate"] for books in self.groups.values()]
        if self.task.protected is not None and rates:
            return rates[0] - rates[1]
        rates = [rate for rate in rates if not math.isnan(rate)]
        return max(rates) - min(rates) if len(rates) > 1 else math.nan

    def _check_deciding(self) -> None:
        if self._recording == RECORDING["learn"]:
            raise InputError(
                "This model records a decision when it learns the row, so deciding would count it twice. "
                "Build it with record='decide', or call predict_one or predict_many."
            )
        if self._recording and not self._calls.ready:
            self._core.require_task(type(self).__name__, self._recording)

    def _was_granted(self, decision: Any) -> int:
        if self._recording == RECORDING["learn"]:
            raise InputError("decision= needs record='decide'. This model records its own when it learns.")
        positive = self.task.positive
        if isinstance(decision, Hashable) and positive is not None and decision == positive:
            return 1
        vocabulary = self._core.vocabulary
        with self._core.lock:
            known = isinstance(decision, Hashable) and vocabulary.find(vocabulary.classes, decision) > 0
        if not (known or vocabulary.rules.is_missing(decision) or self.task.is_positive(decision)):
            raise InputError(f"decision must be a label that decide_one returned, not {decision!r}.")
        return int(self.task.is_positive(decision))
