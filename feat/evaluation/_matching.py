"""Checks that a task names things that the stream holds, since a slip would pass for fairness."""

import warnings

from feat._errors import FeatWarning, InputError
from feat.data._spelling import suggestion
from feat.data._stream import Stream
from feat.data._table import Batch, Categorical, Name
from feat.data._task import TWO_GROUPS, Task, find_name
from feat.data._task_check import TaskCheck
from feat.models._base import StreamModel

_PROTECTED = TWO_GROUPS.index("protected")


def measured_task(of_stream: Task, of_model: Task) -> Task:
    """The stream's task, completed from the model's."""
    groups = of_stream if of_stream.sensitive else of_model
    positive = of_model.positive if of_stream.positive is None else of_stream.positive
    if groups.sensitive and positive is None:
        raise InputError("sensitive needs positive too: the label whose rate is compared between groups.")
    return Task(groups.sensitive, groups.protected, positive)


def warn_of_absent_categorical(model: StreamModel, stream: Stream, first: Batch) -> None:
    """A misspelled name would leave a column of codes to be learned as amounts."""
    if stream._all_columns is None:
        return
    names = dict.fromkeys([*first.features.columns, *stream._all_columns])
    for name in model.params.get("categorical") or ():
        if name != stream.target and find_name(name, names) is None:
            message = f"{stream.name} has no column {name!r} (given to the model as categorical)."
            warnings.warn(f"{message} {suggestion(name, names)}", FeatWarning, stacklevel=4)


class Matches:
    """Watches batches until the sensitive columns, the positive label and each protected value are met."""

    def __init__(self, task: Task, stream: Stream) -> None:
        self._task = task
        self._check = TaskCheck(task, stream.target, stream.name)
        self._n_rows = 0
        self._all_met = task.positive is None
        self._names: dict[Name, None] = {}

    def watch(self, batch: Batch, groups: Categorical) -> None:
        self._n_rows += len(batch)
        self._all_met = self._all_met or self._plainly_holds_all(batch.labels, groups)
        if not self._all_met:
            self._check.see(batch)
            self._names |= dict.fromkeys(batch.features.columns)
            self._all_met = self._problem() is None

    def check(self) -> None:
        """Call this once the last batch is watched. One row cannot hold two groups, so it has no gap."""
        if not self._all_met and self._n_rows > 1:
            raise InputError(self._problem())

    def _plainly_holds_all(self, labels: Categorical, groups: Categorical) -> bool:
        """A far cheaper test than the full one, for the usual task of one protected value."""
        protected = self._task.protected
        if protected is None or (isinstance(protected, tuple) and len(protected) > 1):
            return False
        positives = (code for code, label in enumerate(labels.values) if self._task.is_positive(label))
        return _PROTECTED in groups.codes and any(code in labels.codes for code in positives)

    def _problem(self) -> str | None:
        for name in self._task.sensitive:
            if find_name(name, self._names) is None:
                return f"There is no sensitive column {name!r}. {suggestion(name, self._names)}"
        return self._check.mismatch()
