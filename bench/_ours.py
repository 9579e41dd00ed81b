"""feat's models, timed through the public API with its input checks."""

from typing import Any

import feat
from bench._settings import FAMILY_OF, N_TREES
from bench._timing import Effort, Result, accuracy, row_by_row, time_passes
from bench._workloads import Workload

LIBRARY = "feat"
BATCH, TEXT, TWO_THREADS, DICTS, EVALUATE = (
    "batch",
    "batch, plain text",
    "batch, 2 threads",
    "dicts",
    "evaluate",
)


def make(name: str, work: Workload, n_jobs: int = 1) -> Any:
    forest = {"n_models": N_TREES, "n_jobs": n_jobs} if FAMILY_OF[name] == "forest" else {}
    return feat.make(name, seed=0, **work.task, **forest)


def run(name: str, call: str, work: Workload, effort: Effort) -> Result:
    rows = work.dicts() if call == DICTS else []
    labels = work.labels

    def one_pass(model: Any) -> Any:
        if call == DICTS:
            return row_by_row(model, rows, labels)
        if call == EVALUATE:
            return feat.evaluate(model, work.stream)
        return model.prequential(work.X_text if call == TEXT else work.X, work.y)

    n_jobs = 2 if call == TWO_THREADS else 1
    passes, model, outcome = time_passes(lambda: make(name, work, n_jobs), one_pass, effort)
    score = outcome.accuracy if call == EVALUATE else accuracy(outcome, labels)
    figures = work.n_rows, passes, score, model.n_nodes, model.n_bytes
    return Result(work.name, FAMILY_OF[name], LIBRARY, name, call, *figures)
