"""Checks that a task names things that the stream holds, since a slip would pass for fairness."""

import itertools
from collections.abc import Hashable, Iterable
from typing import Any

from feat._errors import InputError
from feat.data._spelling import fold, listing, suggestion
from feat.data._table import Batch, Categorical, Name
from feat.data._task import TWO_GROUPS, Below, Task, find_name

_SHOWN = 12


def measured_task(of_stream: Task, of_model: Task) -> Task:
    """The stream's task, completed from the model's."""
    groups = of_stream if of_stream.sensitive else of_model
    positive = of_model.positive if of_stream.positive is None else of_stream.positive
    if groups.sensitive and positive is None:
        raise InputError("sensitive needs positive too: the label whose rate is compared between groups.")
    return Task(groups.sensitive, groups.protected, positive)


def _sample(found: dict[Any, None], values: Iterable[Any]) -> None:
    for value in values:
        if len(found) > _SHOWN:
            return
        found[value] = None


def _found(values: dict[Any, None]) -> str:
    if not values:
        return "Every value is missing."
    shown = listing(itertools.islice(values, _SHOWN))
    return f"The values found are {shown}{' and others' if len(values) > _SHOWN else ''}."


class Matches:
    """Watches batches until the positive label and every protected value have been met."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._n_rows = 0
        self._lacks_positive = task.positive is not None
        self._absent_columns = list(task.sensitive)
        wanted = [task.protected] if isinstance(task.protected, Below) else task.protected or []
        self._unmet: list[Any] = list(wanted)
        self._n_wanted = len(self._unmet)
        self._labels: dict[Hashable, None] = {}
        self._names: dict[Name, None] = {}
        self._values: dict[Hashable, None] = {}

    def watch(self, batch: Batch, groups: Categorical) -> None:
        self._n_rows += len(batch)
        if self._lacks_positive:
            self._lacks_positive = not any(map(self._task.is_positive, batch.labels.values))
            _sample(self._labels, batch.labels.values)
        columns = batch.features.columns
        if self._absent_columns:
            self._absent_columns = [name for name in self._absent_columns if find_name(name, columns) is None]
            self._names = dict.fromkeys(columns)
        if self._n_wanted == len(self._unmet) == 1 and (groups.codes == TWO_GROUPS.index("protected")).any():
            self._unmet = []
        if self._unmet:
            values = Task(self._task.sensitive).groups(batch.features).values
            _sample(self._values, values)
            met = {fold(value if isinstance(value, tuple) else (value,)) for value in values}
            self._unmet = [value for value in self._unmet if fold(value) not in met]

    def check(self) -> None:
        """Call this when the last batch has been watched."""
        if self._n_rows and self._absent_columns:
            name = self._absent_columns[0]
            raise InputError(f"The sensitive column {name!r} is not there. {suggestion(name, self._names)}")
        if self._n_rows < 2:  # too few to hold both labels or both groups, and no gap is reported
            return
        if self._lacks_positive:
            raise InputError(f"positive={self._task.positive!r} matches no row. {_found(self._labels)}")
        if self._unmet:
            value = self._unmet[0]
            value = value[0] if isinstance(value, tuple) and len(value) == 1 else value
            where = listing(self._task.sensitive)
            raise InputError(f"protected={value!r} matches no row of {where}. {_found(self._values)}")
