"""Checks that a stream's labels and groups fit its task, made as the rows pass."""

from collections.abc import Collection, Hashable, Iterable, Sequence

import numpy as np

from feat._errors import InputError
from feat.data._spelling import listing, suggestion
from feat.data._table import Batch, Categorical, Name, Table
from feat.data._task import Below, Task, find_name
from feat.data._values import USUAL, is_same
from feat_core._bindings.vocabulary import MAX_CLASSES, MAX_GROUPS

_MAX_FRACTIONS = 20  # half stars are classes; more fractional labels than this are measurements
_MAX_LISTED = 1_000
_FIRST_ROWS = 1_024  # they usually hold every label and group, and spare a pass over the rest


class TaskCheck:
    """Refuses too many classes or groups at once, and tells at the end which task values matched no row."""

    def __init__(self, task: Task, target: Name | None = None, source: str = "the data") -> None:
        self._task = task
        self._labels_name = "the labels" if target is None else f"column {target!r}"
        self._source = source
        self._labels: dict[Hashable, None] = {}
        self._columns: dict[Name, None] = {}
        self.n_rows = 0
        self.groups: dict[Hashable, None] = {}  # the sensitive values found, or the first of very many
        self.unmatched = _protected(task)
        self.any_matched = False

    def see(self, batch: Batch) -> None:
        self.see_features(batch.features)
        if not all(label in self._labels for label in batch.labels.values):
            self._labels.update(dict.fromkeys(used_values(batch.labels)))
            self._refuse_measurements()

    def see_features(self, features: Table) -> None:
        task = self._task
        self.n_rows += len(features)
        if not self.groups:
            self._columns.update(dict.fromkeys(features.columns))
        for wanted in [wanted for wanted in self.unmatched if has_blank(wanted)]:
            if "protected" in used_values(Task.of(task.sensitive, [wanted]).groups(features)):
                self.see_groups([wanted])
        if self.unmatched and len(features) > _FIRST_ROWS:
            self.see_groups(used_values(Task(task.sensitive).groups(features[:_FIRST_ROWS])))
        if task.sensitive and (self.unmatched or task.protected is None):
            self.see_groups(used_values(Task(task.sensitive).groups(features)))

    def see_groups(self, values: list[Hashable]) -> None:
        task = self._task
        if task.protected is None or len(self.groups) < _MAX_LISTED:
            self.groups.update(dict.fromkeys(values))
        for wanted in list(self.unmatched):
            if isinstance(wanted, Below):
                is_met = any(task.group_of((value,)) == "protected" for value in values)
            else:
                is_met = any(is_same(value, wanted) for value in values)
            if is_met:
                self.unmatched.remove(wanted)
                self.any_matched = True
        if task.protected is None and len(self.groups) > MAX_GROUPS:
            raise InputError(
                f"{self._source}: column {listing(task.sensitive)} makes more than {MAX_GROUPS:,} groups, "
                "which is the limit. Make two with --protected or --protected-below, or use another column."
            )

    def mismatch(self) -> str | None:
        """What is wrong with the task, given all the rows."""
        task = self._task
        if self.n_rows == 0:
            return None
        if task.positive is not None and not any(map(task.is_positive, self._labels)):
            return self._no_match(f"the positive label {task.positive!r}", self._labels_name, self._labels)
        for name in () if self.groups else task.sensitive:
            if find_name(name, self._columns) is None:
                return f"There is no sensitive column {name!r}. {suggestion(name, self._columns)}"
        if not self.unmatched:
            return None
        column = f"column {listing(task.sensitive)}"
        return self._no_match(wanted_groups(task, self.unmatched), column, self.groups)

    def _no_match(self, wanted: str, where: str, found: dict[Hashable, None]) -> str:
        values = f"The values found are {listing(found, 30)}." if found else "Every value there is missing."
        return f"No row of {self._source} has {wanted} in {where}. {values}"

    def _refuse_measurements(self) -> None:
        if continuous_labels(self._labels, self.n_rows):
            problem = "look continuous"
        elif len(self._labels) > MAX_CLASSES:
            problem = f"number more than {MAX_CLASSES:,}, the limit on classes, and may be continuous or ids"
        else:
            return
        raise InputError(
            f"{self._source}: the values of {self._labels_name} ({listing(list(self._labels)[:4])}, ...) "
            f"{problem}. feat predicts classes: choose another --target, or put the values into bands."
        )


def has_blank(wanted: Hashable) -> bool:
    """Whether a protected value is one that would be missing, had the task not named it."""
    return any(map(USUAL.is_missing, wanted if isinstance(wanted, tuple) else [wanted]))


def wanted_groups(task: Task, values: Sequence[Hashable] | None = None) -> str:
    """The protected values, or some of them, in the words of a message."""
    if isinstance(task.protected, Below):
        return f"a value below {task.protected.limit}"
    return f"the protected value {listing(values or _protected(task))}"


def continuous_labels(labels: Collection[Hashable], n_rows: int) -> bool:
    n_fractions = _count_fractions(labels)
    hardly_repeat = len(labels) >= 8 and len(labels) > 0.9 * n_rows
    return n_fractions > _MAX_FRACTIONS or (n_fractions > 0 and hardly_repeat)


def amounts_as_labels(labels: Collection[Hashable], n_rows: int) -> str | None:
    """A warning, if the labels are whole numbers that hardly repeat and lie too far apart to be codes."""
    numbers = [label for label in labels if isinstance(label, int | float)]
    if len(numbers) < max(100, n_rows / 2) or max(numbers) - min(numbers) < 2 * MAX_CLASSES:
        return None
    return (
        f"{n_rows:,} rows have {len(labels):,} labels ({listing(numbers[:4])}, ...), which look "
        "continuous, but feat predicts classes. Put them into bands or, if each is a class, declare them "
        "with classes=."
    )


def continuous_groups(task: Task, groups: Collection[Hashable], n_rows: int) -> str | None:
    """A warning, if each value is a group and the values are measurements or ids."""
    hardly_repeat = n_rows >= 200 and len(groups) > (0.95 if n_rows < 2000 else 0.5) * n_rows
    parts = {part for group in groups for part in (group if isinstance(group, tuple) else [group])}
    if task.protected is not None or not (hardly_repeat or _count_fractions(parts) > _MAX_FRACTIONS):
        return None
    return (
        f"Column {listing(task.sensitive)} makes {len(groups):,} groups of {n_rows:,} rows, so it looks "
        "continuous, and the groups' rates mean little. Make two with protected=feat.Below(limit) "
        "(--protected-below), or put the values into bands."
    )


def used_values(column: Categorical) -> list[Hashable]:
    used = np.zeros(len(column.values) + 1, bool)
    used[column.codes[:_FIRST_ROWS]] = True
    if not used[:-1].all():
        used[column.codes[_FIRST_ROWS:]] = True
    return [column.values[code] for code in np.flatnonzero(used[:-1]).tolist()]


def _protected(task: Task) -> list[Hashable]:
    if not isinstance(task.protected, tuple):
        return [task.protected] if task.protected else []
    return list(dict.fromkeys(values[0] if len(values) == 1 else values for values in task.protected))


def _count_fractions(values: Iterable[Hashable]) -> int:
    return sum(isinstance(value, float) and not value.is_integer() for value in values)
