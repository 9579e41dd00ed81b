"""Says when rows miss a saved model's groups, since a changed spelling would pass for fairness."""

from collections.abc import Hashable

import numpy as np

from feat.cli._output import notice
from feat.data._spelling import fold, listing
from feat.data._table import Categorical, Table
from feat.data._task import TWO_GROUPS, Below, Task, find_name
from feat.models._base import StreamModel
from feat.models._core import REVIEW_ROW
from feat.models._facts import features_of, parity_of

_MAX_VALUES = 1_000
_PROTECTED = TWO_GROUPS.index("protected")


class GroupWatch:
    """Watches until a row is protected or, where each value is a group, is in one that the model knows."""

    def __init__(self, model: StreamModel, source: str) -> None:
        self._task, self._source = model.task, source
        self._holds_parity = bool(parity_of(model))
        self._known = _known_values(model)
        self._found: dict[tuple[Hashable, ...], None] = {}
        self._n_rows = 0
        self._has_columns = False
        self._settled = not self._task.sensitive

    def see(self, table: Table, groups: Categorical) -> None:
        if self._settled:
            return
        task = self._task
        if task.protected is not None and _PROTECTED in groups.codes:
            self._settled = True
            return
        self._n_rows += len(table)
        self._has_columns |= all(find_name(name, table.columns) is not None for name in task.sensitive)
        cells = Task(task.sensitive).groups(table)
        for code in np.unique(cells.codes[cells.codes >= 0]).tolist():
            value = cells.values[code]
            values = value if isinstance(value, tuple) else (value,)
            if task.protected is None and not self._is_new(values):
                self._settled = True
                return
            if len(self._found) < _MAX_VALUES:
                self._found[values] = None
        if self._n_rows >= REVIEW_ROW:
            self._warn(f"the first {self._n_rows:,} rows of {self._source}")

    def finish(self, is_file: bool) -> None:
        """A pipe may carry one applicant, so a short one is suspect only for values new to the model."""
        if not self._settled and self._n_rows and (is_file or any(map(self._is_new, self._found))):
            self._warn(self._source)

    def _is_new(self, values: tuple[Hashable, ...]) -> bool:
        return any(
            known and fold(value) not in known for value, known in zip(values, self._known, strict=True)
        )

    def _warn(self, where: str) -> None:
        self._settled = True
        task, column = self._task, f"column {listing(self._task.sensitive)}"
        if not self._found:
            if not self._holds_parity:
                notice(f"No row in {where} has a value in {column}, so none has a group.")
            elif self._has_columns:  # a column that is absent was reported at the first row
                notice(f"No row in {where} has a value in {column}, so parity covers none of them.")
            return
        if task.protected is None:
            wanted = "a value that the model knows"
        elif isinstance(task.protected, Below):
            wanted = f"a value below {task.protected.limit}"
        else:
            wanted = f"the protected value {listing(map(_shown, task.protected))}"
        result = "parity is not held" if self._holds_parity else "these rows are in the wrong groups"
        notice(
            f"No row in {where} has {wanted} in {column}. "
            f"The values found are {listing(map(_shown, self._found), 30)}. "
            f"If the model learned them written another way, {result}: write them as it did."
        )


def _shown(values: tuple[Hashable, ...]) -> Hashable:
    return values[0] if len(values) == 1 else values


def _known_values(model: StreamModel) -> list[set[Hashable]]:
    """For each sensitive column, the folded values that the model has met. Empty if it keeps none."""
    task, features = model.task, features_of(model)
    known: list[set[Hashable]] = []
    for name in task.sensitive:
        found = find_name(name, features)
        known.append(set(map(fold, () if found is None else features[found] or ())))
    if task.sensitive and task.protected is None and parity_of(model):
        # The books of parity name the groups even when the columns are not features.
        for group in getattr(model, "groups", ()):
            for values, value in zip(known, group if isinstance(group, tuple) else (group,), strict=False):
                values.add(fold(value))
    return known
