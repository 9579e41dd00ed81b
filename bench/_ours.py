"""feat's models, timed through the public API with its input checks."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import feat
from bench._settings import FAMILY_OF, N_TREES
from bench._timing import Effort, Result, accuracy, row_by_row, time_passes
from bench._workloads import Workload

LIBRARY = "feat"
BATCH, DICTS, EVALUATE = "batch", "dicts", "evaluate"
TEXT, OBJECTS, TWO_THREADS = "batch, pandas text", "batch, pandas objects", "batch, 2 threads"

_VARIANTS: dict[str, dict[str, Any]] = {
    "logistic": {"leaf_prediction": "logistic"},
    "no recent": {"recent": False},
}


def make(name: str, work: Workload, n_jobs: int = 1) -> Any:
    """`name` is a preset, which a comma and a variant may follow."""
    preset, _, variant = name.partition(", ")
    params = work.task | work.params | (_VARIANTS[variant] if variant else {})
    if FAMILY_OF[preset] == "forest":
        params |= {"n_models": N_TREES, "n_jobs": n_jobs}
    if preset.startswith("fair") and not work.task.get("sensitive"):
        params["parity"] = None
    return feat.make(preset, seed=0, categorical=work.categorical, **params)


def prepare(name: str, call: str, work: Workload) -> Callable[[Effort], Result]:
    """Puts the rows in the call's form, and gives what times it."""
    one_pass: Callable[[Any], Any]
    if call == DICTS:
        one_pass = partial(row_by_row, rows=work.dicts(), labels=work.labels)
    elif call == EVALUATE:
        one_pass = partial(feat.evaluate, stream=work.stream())
    else:
        X = work.frame(objects=call == OBJECTS) if call in (TEXT, OBJECTS) else work.X
        one_pass = partial(_prequential, X=X, y=work.y)

    def timed(effort: Effort) -> Result:
        fresh = partial(make, name, work, 2 if call == TWO_THREADS else 1)
        passes, model, outcome = time_passes(fresh, one_pass, effort)
        score = outcome.accuracy if call == EVALUATE else accuracy(outcome, work.labels)
        figures = work.n_rows, passes, score, model.n_nodes, model.n_bytes
        return Result(work.name, FAMILY_OF[name.partition(",")[0]], LIBRARY, name, call, *figures)

    return timed


def run(name: str, call: str, work: Workload, effort: Effort) -> Result:
    return prepare(name, call, work)(effort)


def reading_rate(work: Workload) -> float:
    """The limit: rows a second of a vector loop that reads each byte of the batch, and learns nothing."""
    columns = [cells.view(np.uint8) for cells in work.arrays()]
    passes, *_ = time_passes(lambda: columns, lambda held: [cells.max() for cells in held], Effort(3, 0.05))
    return work.n_rows / min(passes)


def _prequential(model: Any, X: Any, y: Any) -> Any:
    return model.prequential(X, y)
