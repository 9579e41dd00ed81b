"""Accuracy and the gap between groups, test-then-train from the first row, against their targets."""

import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import feat
import feat.datasets
import feat.generators
from bench import _output
from bench._claims import Claim, claims_table
from bench._output import Table, figure

_WINDOW = 5_000
_AFTER_CHANGE = slice(1_000, 5_000)

Figures = dict[str, float]  # in percent or points, but for counts


def _adult_by_race_and_sex(seed: int) -> feat.Stream:
    adult = feat.datasets.adult(shuffle=seed)
    return feat.Stream(adult.to_arrow(), target=adult.target, positive=">50K", sensitive=["race", "sex"])


def _adult_then_inverted(seed: int) -> feat.Stream:
    adult = feat.datasets.adult(shuffle=seed)
    table = adult.to_arrow()
    labels = table[adult.target].cast(pa.string())
    features = table.drop_columns([adult.target])
    inverted = pc.if_else(pc.equal(labels, ">50K"), "<=50K", ">50K")
    both = pa.concat_tables(features.append_column(adult.target, half) for half in (labels, inverted))
    return feat.Stream(both, target=adult.target, **adult.task.arguments())


_MODELS: dict[str, Callable[[int], Any]] = {
    "ht": lambda seed: feat.make("ht", seed=seed),
    "hat": lambda seed: feat.make("hat", seed=seed),
    "feat": lambda seed: feat.make("feat", seed=seed),
    "feat, parity": lambda seed: feat.Parity(feat.make("feat", seed=seed)),
    "fairtree": lambda seed: feat.make("fairtree", seed=seed),
    "fairtree, no parity": lambda seed: feat.make("fairtree", seed=seed, parity=None),
    "fairtree, tolerance 0.05": lambda seed: feat.make("fairtree", seed=seed, tolerance=0.05),
    "fairtree, opportunity": lambda seed: feat.make("fairtree", seed=seed, parity="opportunity"),
    "fairtree, one leaf": lambda seed: feat.make("fairtree", seed=seed, max_depth=0),
    "fairforest": lambda seed: feat.make("fairforest", seed=seed),
}

# Each stream, with its number of runs and its models.
_STREAMS: dict[str, tuple[Callable[[int], feat.Stream], int, Sequence[str]]] = {
    "Adult": (
        lambda seed: feat.datasets.adult(shuffle=seed),
        10,
        [name for name in _MODELS if name != "fairtree, one leaf"],
    ),
    "Adult, race × sex": (_adult_by_race_and_sex, 10, ["fairtree"]),
    "Census": (lambda seed: feat.datasets.census(shuffle=seed), 3, ["ht", "feat", "fairtree", "fairforest"]),
    "Bank": (lambda seed: feat.datasets.bank(), 1, ["fairtree"]),
    "Adult, inverted": (_adult_then_inverted, 10, ["ht", "hat", "feat", "fairtree"]),
    "interactions": (
        lambda seed: feat.generators.interactions(seed=seed, rows=200_000),
        3,
        ["fairtree, one leaf", "fairtree", "fairforest"],
    ),
}


def measure(stream: str, model: str, rows: feat.Stream, seed: int) -> Figures:
    changes = stream == "Adult, inverted"
    report = feat.evaluate(_MODELS[model](seed), rows, window=_WINDOW, predictions=changes)
    gap = "equal_opportunity" if model.endswith("opportunity") else "discrimination"
    fractions = {
        "accuracy": report.accuracy,
        "balanced_accuracy": report.balanced_accuracy,
        "majority_accuracy": report.majority_accuracy,
        "gap": abs(getattr(report, gap)),
        "window_gap": np.abs(report.windows[gap]).mean(),
    }
    if report.predictions is not None:
        right = report.predictions["label"] == report.predictions["prediction"]
        fractions["accuracy_after_change"] = right[report.rows // 2 :][_AFTER_CHANGE].mean()
    return {name: 100 * float(value) for name, value in fractions.items()} | {"nodes": report.nodes or 0}


def summarise(runs: Sequence[Figures]) -> Figures:
    means = {name: float(np.mean([run[name] for run in runs])) for name in runs[0]}
    return means | {"worst_gap": float(np.max([run["gap"] for run in runs])), "runs": len(runs)}


def claims(found: dict[tuple[str, str], Figures]) -> list[Claim]:
    def value(stream: str, model: str, name: str) -> float:
        return found.get((stream, model), {}).get(name, math.nan)

    def bound(stream: str, model: str, name: str, **limit: Any) -> Claim:
        return Claim(f"{stream}; {model}: {name.replace('_', ' ')}", value(stream, model, name), **limit)

    def lead(stream: str, name: str, high: str, low: str, least: float) -> Claim:
        difference = value(stream, high, name) - value(stream, low, name)
        return Claim(f"{stream}; {name} of {high} − {low}", difference, least=least)

    accuracy = functools.partial(bound, name="accuracy")
    gap = functools.partial(bound, name="gap")
    after_change = functools.partial(bound, "Adult, inverted", name="accuracy_after_change")
    return [
        accuracy("Adult", "fairtree", least=84.7),
        bound("Adult", "fairtree", "worst_gap", most=0.3),
        bound("Adult", "fairtree", "window_gap", most=1.0),
        accuracy("Adult", "fairtree, no parity", least=86.0),
        accuracy("Adult", "fairtree, tolerance 0.05", least=84.9),
        gap("Adult", "fairtree, tolerance 0.05", most=5.3),
        accuracy("Adult", "fairtree, opportunity", least=85.8),
        gap("Adult", "fairtree, opportunity", most=1.0),
        accuracy("Adult, race × sex", "fairtree", least=83.7),
        gap("Adult, race × sex", "fairtree", most=2.0),
        accuracy("Adult", "feat, parity", least=79.3),
        gap("Adult", "feat, parity", most=0.5),
        accuracy("Census", "fairtree", least=94.7),
        gap("Census", "fairtree", most=0.1),
        accuracy("Bank", "fairtree", least=89.2),
        gap("Bank", "fairtree", most=0.3),
        after_change("fairtree", least=81),
        gap("Adult, inverted", "fairtree", most=0.3),
        lead("Adult", "accuracy", "fairforest", "fairtree", -0.1),
        lead("Census", "accuracy", "fairforest", "fairtree", -0.1),
        lead("interactions", "accuracy", "fairforest", "fairtree", 1),
        lead("interactions", "accuracy", "fairtree", "fairtree, one leaf", 1),
        accuracy("Adult", "ht", least=83.8),
        accuracy("Adult", "feat", least=81.3),
        lead("Adult", "gap", "ht", "feat", 3),
        accuracy("Census", "ht", least=94.3),
        accuracy("Census", "feat", least=94.3),
        lead("Census", "gap", "ht", "feat", 0.01),
        after_change("hat", least=79),
        after_change("feat", least=79),
    ]


def _figures_table(found: dict[tuple[str, str], Figures]) -> Table:
    columns = {
        "Accuracy": "accuracy",
        "Balanced": "balanced_accuracy",
        "Majority": "majority_accuracy",
        "Gap": "gap",
        "Worst gap": "worst_gap",
        "Window gap": "window_gap",
        "After change": "accuracy_after_change",
    }
    rows = [
        (
            *key,
            figure(f["runs"]),
            *(figure(f.get(name), ".2f") for name in columns.values()),
            figure(f["nodes"]),
        )
        for key, f in found.items()
    ]
    return Table("Accuracy in percent, gaps in points", ("Stream", "Model", "Runs", *columns, "Nodes"), rows)


def _headline(found: dict[tuple[str, str], Figures]) -> Table:
    names = {
        "ht": "`ht`, a plain Hoeffding tree",
        "feat": "`feat`",
        "fairtree": "`fairtree`",
        "fairtree, no parity": "`fairtree` without parity",
    }
    rows = [
        (name, f"{found['Adult', model]['accuracy']:.1f}%", f"{found['Adult', model]['gap']:.2f}")
        for model, name in names.items()
    ]
    return Table(
        "Adult, test-then-train, the mean of 10 shuffles", ("Model", "Accuracy", "Gap, points"), rows
    )


def _for_the_docs(table: Table) -> Table:
    kept = [
        table.header.index(name) for name in ("Stream", "Model", "Accuracy", "Gap", "Worst gap", "Window gap")
    ]
    header, *rows = ([row[i] for i in kept] for row in (table.header, *table.rows) if row[1] != "hat")
    return Table(table.title, header, rows)


def main(argv: Sequence[str] | None = None) -> int:
    args = _output.make_parser("bench.fairness", __doc__).parse_args(argv)
    runs: dict[tuple[str, str], list[Figures]] = {}
    missing = {}
    for stream, (open_stream, n_runs, models) in _STREAMS.items():
        _output.progress(stream)
        for seed in range(1 if args.quick else n_runs):
            try:
                rows = open_stream(seed).in_memory()
            except (feat.InputError, OSError) as error:
                missing[stream] = str(error)
                break
            for model in models:
                runs.setdefault((stream, model), []).append(measure(stream, model, rows, seed))
    found = {key: summarise(each) for key, each in runs.items()}
    checked = claims(found)
    tables = [
        _figures_table(found),
        claims_table(checked),
        _output.missing_table(missing),
    ]
    results = [{"stream": s, "model": m, **found[s, m], "each_run": runs[s, m]} for s, m in found]
    record = {"results": results, "targets": [claim.record() for claim in checked], "missing": missing}
    _output.publish("fairness", args, tables, record, docs=[_for_the_docs(tables[0])])
    if args.update_docs:
        _output.write_block("fairness", _headline(found).markdown(), _output.README)
    return int(args.check and not all(claim.met for claim in checked))


if __name__ == "__main__":
    sys.exit(main())
