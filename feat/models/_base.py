"""What every stream model can do."""

import os
from collections.abc import Hashable, Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from feat.data._convert import as_labels, as_table, as_weights
from feat.data._table import Name
from feat.data._task import Task
from feat.models import _compiled, _saving
from feat.models._core import REVIEW_ROW, Core, Outcome
from feat.models._explain.calls import _Explaining
from feat.models._inputs import check_columns, label_array, one_row
from feat_core._bindings import inspection
from feat_core._bindings.dict_rows import NOTICE, UNUSUAL


class StreamModel(_Explaining):
    """A classifier that learns from rows as they arrive. Calls on one model from several threads are safe."""

    _DEFAULTS: ClassVar[Mapping[str, Any]]
    _params: dict[str, Any]
    _core: Core
    _recording = 0  # an index into RECORDING

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("feat.") and not cls.__name__.startswith("_"):
            _saving.KINDS[cls.__name__] = cls

    # One row

    def predict_one(self, x: Mapping[Any, Any]) -> Any:
        """The label for one row, or None before any label is known. The model does not change."""
        label = self._core.encoders[self._recording].predict(x, False)
        return self._ask(one_row(x)).predictions.decoded()[0] if label is UNUSUAL else label

    def predict_proba_one(self, x: Mapping[Any, Any]) -> dict[Any, float]:
        """The probability of each known label. Parity moves decisions, never these."""
        core = self._core
        with core.lock:
            found = core.encoders[0].probabilities(x)
            if found is UNUSUAL:
                return dict(zip(self.classes, self.predict_proba_many(one_row(x))[0].tolist(), strict=True))
            return found

    def learn_one(self, x: Mapping[Any, Any], y: Any, w: float = 1.0) -> None:
        """Learn one row with label `y` and weight `w`. A row with no label, or weight 0, changes nothing."""
        core, recording = self._core, self._recording
        outcome = core.encoders[recording].learn(x, y, w, -1) if core.ready[recording] else UNUSUAL
        if outcome is UNUSUAL:
            self._teach(one_row(x), [y], w)
        elif outcome is NOTICE:
            core.warn_of_full_dictionaries()

    # Many rows

    def predict_many(self, X: Any) -> NDArray[Any]:
        """The label for each row of an array, or of a pandas, Polars or Arrow table."""
        return label_array(self._ask(X).predictions)

    def predict_proba_many(self, X: Any) -> NDArray[np.float64]:
        """One row of probabilities for each row of `X`, with a column for each of `classes`."""
        core = self._core
        table = as_table(X)
        with core.lock:
            check_columns(core, X, table, learning=False, shifting=False)
            outcome = core.run(core.bind(table), recording=0, asks=True, teaches=False, probabilities=True)
        return outcome.probabilities

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Learn the rows in order. A call that is refused learns none of them."""
        self._teach(X, y, w)

    def prequential(self, X: Any, y: Any, w: Any = None) -> NDArray[Any]:
        """Predict each row, then learn it. Returns the predictions."""
        return label_array(self._teach(X, y, w, asks=True).predictions)

    def _ask(self, X: Any, *, issues: bool = False) -> Outcome:
        core = self._core
        table = as_table(X)
        with core.lock:
            check_columns(core, X, table, learning=False, shifting=bool(self._recording))
            source = core.bind(table, recording=self._recording, issues=issues)
            return core.run(source, recording=self._recording, asks=True, teaches=False, issues=issues)

    def _teach(
        self, X: Any, y: Any, w: Any, *, asks: bool = False, granted: NDArray[np.int8] | None = None
    ) -> Outcome:
        core = self._core
        table = as_table(X)
        labels, weights = as_labels(y, len(table)), as_weights(w, len(table))
        with core.lock:
            core.require_task(type(self).__name__, self._recording)
            check_columns(core, X, table, learning=True, shifting=bool(self._recording))
            source = core.bind(table, labels, weights)
            n_before = self.n_rows
            outcome = core.run(
                source, recording=self._recording, asks=asks, teaches=True, issues=asks, granted=granted
            )
            if n_before < REVIEW_ROW <= self.n_rows:
                core.review_task()
            return outcome

    # From compiled code

    def compiled(
        self, columns: Iterable[Any], labels: Iterable[Any], categories: Mapping[Any, Any] | None = None
    ) -> AbstractContextManager[object]:
        """Lock the model for a Cython module's calls to `feat_core.api`. See docs/compiled.md."""
        return _compiled.opened(self, columns, labels, categories or {})

    # What it has learned

    @property
    def task(self) -> Task:
        """`sensitive`, `protected` and `positive`, as given or as taken from a stream."""
        return self._core.task

    @property
    def classes(self) -> list[Hashable]:
        """The labels, in the order in which they were declared or first learned."""
        with self._core.lock:
            return list(self._core.vocabulary.classes.values)

    @property
    def n_rows(self) -> int:
        """How many rows it has learned."""
        return self._read("n_rows")

    @property
    def n_nodes(self) -> int:
        """The nodes that take part in predictions, so not those of alternate subtrees."""
        return self._read("n_nodes")

    @property
    def n_bytes(self) -> int:
        """The memory that `max_bytes` caps."""
        return self._read("n_bytes")

    @property
    def counters(self) -> dict[str, int]:
        """How many splits and drift alarms there have been, and alternates started, promoted and pruned."""
        return self._read("counters")

    @property
    def n_leaves(self) -> int:
        with self._core.lock:
            return inspection.shape(self._core.engine)[0]

    @property
    def depth(self) -> int:
        """The number of tests on the longest path."""
        with self._core.lock:
            return inspection.shape(self._core.engine)[1]

    @property
    def root_feature(self) -> Name | None:
        """The column that the root tests, in a forest's first tree. None while the root is a leaf."""
        with self._core.lock:
            (root,) = inspection.nodes(self._core.engine, 0, False, 1)
            wanted = (root["kind"] != "threshold", root["feature"])
            features = self._core.vocabulary.features.values()
            return next((each.name for each in features if (each.categorical, each.index) == wanted), None)

    def _read(self, name: str) -> Any:
        with self._core.lock:
            return getattr(self._core.engine, name)

    # Parameters, copies and files

    @property
    def name(self) -> str:
        """Its name in `feat.make` and on the command line."""
        raise NotImplementedError

    @property
    def params(self) -> dict[str, Any]:
        """Every parameter, with the defaults filled in."""
        return {name: list(v) if isinstance(v, list) else v for name, v in self._params.items()}

    def clone(self, **changes: Any) -> Self:
        """A model that has learned nothing, with the same parameters but for `changes`."""
        return type(self)(**self._params | changes)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole model to a file for `feat.load`. A failure leaves an earlier file as it was."""
        _saving.save(self, path)

    def __reduce__(self) -> tuple[Any, ...]:
        return _saving.reduced(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(self._shown_arguments())})"

    def _shown_arguments(self) -> list[str]:
        return [f"{name}={value!r}" for name, value in self._params.items() if value != self._DEFAULTS[name]]

    def _recipe(self) -> dict[str, Any]:
        """What `_from_recipe` needs to build this model before it had learned anything."""
        return {"kind": _saving.kind_of(self), "params": self._params}

    @classmethod
    def _from_recipe(cls, recipe: Mapping[str, Any]) -> Self:
        return cls(**recipe["params"])

    def _use_core(self, core: Core) -> None:
        self._core = core
