"""What `evaluate` costs beside a bare `prequential`, and generating beside learning."""

import functools
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import feat
from bench import _output
from bench._claims import Claim, claims_table
from bench._output import Table, figure
from bench._timing import without_collector
from bench._workloads import Workload

_PAGE = _output.ROOT / "docs" / "evaluation.md"
_STREAMS = ("adult", "numeric")
_MODELS = ("ht", "hat", "fairtree")
_GENERATORS: dict[str, dict[str, Any]] = {
    "sea": {"noise": 0.1},
    "agrawal": {"classification_function": 3},
    "hyperplane": {"mag_change": 0.001},
    "random_rbf": {"change_speed": 0.0001},
    "led": {"noise_percentage": 0.1, "irrelevant_features": True},
    "sine": {},
    "stagger": {},
}


def _best_seconds(calls: Sequence[Callable[[], Any]], turns: int) -> list[float]:
    """By turns, in the CPU time of all threads, since generators work on one of their own."""
    best = [float("inf")] * len(calls)
    for _ in range(turns):
        for i, call in enumerate(calls):
            with without_collector():
                started = time.process_time()
                call()
                best[i] = min(best[i], time.process_time() - started)
    return best


def _evaluation(workload: Workload, model: str, turns: int) -> dict[str, Any]:
    make, stream = functools.partial(feat.make, model, **workload.task), workload.stream()
    bare, scored, unscored = _best_seconds(
        [
            lambda: make().prequential(workload.X, workload.y),
            lambda: feat.evaluate(make(), stream).accuracy,
            lambda: feat.evaluate(make(), stream, scores=False).accuracy,
        ],
        turns,
    )
    return {"stream": workload.name, "model": model, "scored": bare / scored, "unscored": bare / unscored}


def _generation(name: str, n_rows: int, turns: int) -> dict[str, Any]:
    stream = getattr(feat.generators, name)(rows=n_rows, **_GENERATORS[name])
    held = stream.in_memory()
    making, learning = _best_seconds(
        [lambda: sum(map(len, stream.batches())), lambda: feat.evaluate(feat.HoeffdingTree(), held)], turns
    )
    return {"generator": name, "rows_per_second": n_rows / making, "over_evaluating": learning / making}


def main(argv: Sequence[str] | None = None) -> int:
    args = _output.make_parser("bench.evaluation", __doc__).parse_args(argv)
    n_rows, turns = (131_072, 3) if args.quick else (500_000, 7)
    workloads = [Workload.named(name, n_rows) for name in _STREAMS]
    shares = [_evaluation(workload, model, turns) for workload in workloads for model in _MODELS]
    generators = [_generation(name, n_rows, 3) for name in _GENERATORS]
    claims = [
        Claim(f"evaluate over prequential: {s['model']}, {s['stream']}", s["scored"], least=0.8)
        for s in shares
    ]
    slowest = min(generator["over_evaluating"] for generator in generators)
    claims.append(Claim("The slowest generator over evaluating ht on its rows", slowest, least=1))
    kept = Table(
        "The share of prequential's rate that evaluate keeps, with scores / without",
        ("Stream", *(f"`{model}`" for model in _MODELS)),
        [
            (name, *(f"{s['scored']:.2f} / {s['unscored']:.2f}" for s in shares if s["stream"] == name))
            for name in _STREAMS
        ],
    )
    made = Table(
        "Generators",
        ("Generator", "1,000 rows/s", "Over evaluating ht"),
        [
            (g["generator"], figure(g["rows_per_second"], scale=1e-3), figure(g["over_evaluating"], ".1f"))
            for g in generators
        ],
    )
    record = {"shares": shares, "generators": generators, "targets": [claim.record() for claim in claims]}
    _output.publish("evaluation", args, [kept, made, claims_table(claims)], record, _PAGE, docs=[kept])
    return int(args.check and not all(claim.met for claim in claims))


if __name__ == "__main__":
    sys.exit(main())
