"""Stream models on a fixed table, where the groups may come beside the rows instead of in them."""

from dataclasses import replace
from typing import Any

from feat._errors import InputError
from feat.batch._inputs import sensitive_table
from feat.data._convert import as_table
from feat.data._table import Table
from feat.data._task import Task, find_name


def is_stream_model(learner: Any) -> bool:
    return hasattr(learner, "learn_many") and hasattr(learner, "task")


def task_of(learner: Any) -> Task:
    """The task of a stream model, bare or in its scikit-learn adapter. Other learners have an empty one."""
    candidates: tuple[Any, ...] = (learner, getattr(learner, "model", None))
    return next((model.task for model in candidates if is_stream_model(model)), Task())


def sensitive_inside(task: Task, X: Any) -> Table | None:
    """The task's sensitive columns, if `X` holds them all."""
    if not task.sensitive or hasattr(X, "tocsr"):
        return None
    table = as_table(X)
    names = [name for wanted in task.sensitive if (name := find_name(wanted, table.columns)) is not None]
    if len(names) < len(task.sensitive):
        return None
    return Table({at: table.columns[name] for at, name in enumerate(names)}, len(table))


def untrained(model: Any, sensitive: Table | None, protected: Any, positive: Any) -> Any:
    """A fresh copy of a stream model, with whatever its task lacks filled in."""
    changes: dict[str, Any] = {}
    if model.task.positive is None and positive is not None:
        changes["positive"] = positive
    if sensitive is not None and not model.task.sensitive:
        names = [f"sensitive_features[{at}]" for at in sensitive.columns]
        changes |= {"sensitive": names, "protected": protected, "use_sensitive": False}
    return model.clone(**changes)


def with_sensitive(task: Task, X: Any, sensitive_features: Any) -> Any:
    """`X`, with `sensitive_features` as the columns that the task names."""
    if sensitive_features is None or not task.sensitive:
        return X
    table = as_table(X)
    given = sensitive_table(sensitive_features, len(table)).columns.values()
    if len(given) != len(task.sensitive):
        raise InputError(
            f"sensitive_features has {len(given)} columns, but the model names {task.sensitive}."
        )
    columns = dict(table.columns)
    for wanted, column in zip(task.sensitive, given, strict=True):
        found = find_name(wanted, columns)
        columns[wanted if found is None else found] = column
    # A model checks a dict of columns against those it knows, but trusts a Table.
    return replace(X, columns=columns) if isinstance(X, Table) else columns
