"""Checks that a stream's labels and groups fit its task, made as the rows pass."""

from collections.abc import Hashable

import numpy as np

from feat._errors import InputError
from feat.data._spelling import listing, suggestion
from feat.data._table import Batch, Categorical, Name, Table
from feat.data._task import Below, Task, find_name
from feat.data._values import is_same
from feat_core._bindings.vocabulary import MAX_CLASSES, MAX_GROUPS

_MAX_FRACTIONS = 20  # half stars are classes; more fractional labels than this are measurements
_MAX_LISTED = 1_000
_FIRST_ROWS = 1_024  # they usually hold every protected value, and spare a pass over the rest


class TaskCheck:
    """Refuses too many classes or groups at once, and tells at the end which task values matched no row."""

    def __init__(self, task: Task, target: Name | None, source: str) -> None:
        self._task = task
        self._labels_name = "the labels" if target is None else f"column {target!r}"
        self._source = source
        self._n_rows = 0
        self._labels: dict[Hashable, None] = {}
        self._groups: dict[Hashable, None] = {}
        self._columns: dict[Name, None] = {}
        self._unmatched: dict[Hashable, Hashable] = {}
        if isinstance(task.protected, Below):
            self._unmatched = {task.protected: task.protected}
        elif task.protected:
            given = (values[0] if len(values) == 1 else values for values in task.protected)
            self._unmatched = {value: value for value in given}

    def see(self, batch: Batch) -> None:
        self._n_rows += len(batch)
        if not all(label in self._labels for label in batch.labels.values):
            self._labels.update(dict.fromkeys(_used(batch.labels)))
            self._refuse_measurements()
        if not self._groups:
            self._columns.update(dict.fromkeys(batch.features.columns))
        if self._unmatched and len(batch) > _FIRST_ROWS:
            self._see_groups(batch.features[:_FIRST_ROWS])
        if self._task.sensitive and (self._unmatched or self._task.protected is None):
            self._see_groups(batch.features)

    def mismatch(self) -> str | None:
        """What is wrong with the task, given all the rows."""
        task = self._task
        if self._n_rows == 0:
            return None
        if task.positive is not None and not any(map(task.is_positive, self._labels)):
            return self._no_match(f"the positive label {task.positive!r}", self._labels_name, self._labels)
        for name in () if self._groups else task.sensitive:
            if find_name(name, self._columns) is None:
                return f"There is no sensitive column {name!r}. {suggestion(name, self._columns)}"
        if not self._unmatched:
            return None
        wanted = f"the protected value {listing(self._unmatched.values())}"
        if isinstance(task.protected, Below):
            wanted = f"a value below {task.protected.limit}"
        return self._no_match(wanted, f"column {listing(task.sensitive)}", self._groups)

    def _no_match(self, wanted: str, where: str, found: dict[Hashable, None]) -> str:
        values = f"The values found are {listing(found, 30)}." if found else "Every value there is missing."
        return f"No row of {self._source} has {wanted} in {where}. {values}"

    def _refuse_measurements(self) -> None:
        n_labels = len(self._labels)
        n_fractions = sum(isinstance(label, float) and not label.is_integer() for label in self._labels)
        hardly_repeat = n_labels >= 8 and n_labels > 0.9 * self._n_rows
        if n_fractions > _MAX_FRACTIONS or (n_fractions and hardly_repeat):
            problem = "look continuous"
        elif n_labels > MAX_CLASSES:
            problem = f"number more than {MAX_CLASSES:,}, the limit on classes, and may be continuous or ids"
        else:
            return
        raise InputError(
            f"{self._source}: the values of {self._labels_name} ({listing(list(self._labels)[:4])}, ...) "
            f"{problem}. feat predicts classes: choose another --target, or put the values into bands."
        )

    def _see_groups(self, features: Table) -> None:
        task = self._task
        values = _used(Task(task.sensitive).groups(features))
        if task.protected is None or len(self._groups) < _MAX_LISTED:
            self._groups.update(dict.fromkeys(values))
        if isinstance(task.protected, Below):
            if any(task.group_of((value,)) == "protected" for value in values):
                self._unmatched.clear()
        elif task.protected:
            for wanted in list(self._unmatched):
                if any(is_same(value, wanted) for value in values):
                    del self._unmatched[wanted]
        elif len(self._groups) > MAX_GROUPS:
            raise InputError(
                f"{self._source}: column {listing(task.sensitive)} makes more than {MAX_GROUPS:,} groups, "
                "which is the limit. Make two with --protected or --protected-below, or use another column."
            )


def _used(column: Categorical) -> list[Hashable]:
    used = np.zeros(len(column.values) + 1, bool)
    used[column.codes] = True
    return [column.values[code] for code in np.flatnonzero(used[:-1]).tolist()]
