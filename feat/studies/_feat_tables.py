"""The FEAT study's records, laid out as the paper's tables."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from feat.reporting._text import TextTable, number, percent
from feat.studies._feat_published import CORRELATIONS

Record = Mapping[str, Any]
Methods = Mapping[str, Record]

_TABLE_1 = ("faht", "faht+", "feat-", "kamiran", "feat")
_TABLE_3 = ("faht", "faht+", "feat-", "feat")
_TABLE_4 = ("ht", "kamiran", "faht", "fei", "hat", "feat", "fairtree")
_PAIRS = (("faht+", "faht"), ("feat", "feat-"), ("feat", "kamiran"))
_COUNTS = ("bound_count=seen", "bound_count=inherited")


def _mean(record: Record, metric: str) -> str:
    return percent(record[metric], record[f"{metric}_std"])


def _paper(record: Record, metric: str) -> str:
    return percent(record["published"][metric]) if record["published"] else ""


def _scores(title: str, methods: Methods, names: Sequence[str], caption: str) -> TextTable:
    columns = ("Method", "Accuracy", "Paper", "Discrimination", "Paper", "Privileged rate", "Protected rate")
    rows = [
        (
            record["method"],
            *(show(record, metric) for metric in ("accuracy", "discrimination") for show in (_mean, _paper)),
            *(percent(record[f"{group}_rate"]) for group in ("privileged", "protected")),
        )
        for record in map(methods.__getitem__, names)
    ]
    return TextTable(title, columns, rows, caption)


def _change(new: Record, old: Record) -> str:
    share = new["discrimination"] / old["discrimination"] - 1 if old["discrimination"] else math.nan
    return "+" * (share > 0) + number(share, ".1%")


def _table_1(dataset: str, methods: Methods) -> TextTable:
    changes = "; ".join(
        f"{new} against {old} {_change(methods[new], methods[old])} "
        f"(paper {_change(methods[new]['published'], methods[old]['published'])})"
        for new, old in _PAIRS
    )
    caption = (
        f"In percent, mean ± standard deviation over {methods['feat']['seeds']} shuffles. Discrimination is "
        f"the privileged rate minus the protected rate. Its relative change with FEIG: {changes}."
    )
    return _scores(f"{dataset}, Table 1: splitting criteria", methods, _TABLE_1, caption)


def _table_2(dataset: str, methods: Methods) -> TextTable:
    rows = []
    for method, record in methods.items():
        if test := record.get("mcnemar"):
            runs = [f"{test[f'runs_granting_{way}']} of {record['seeds']}" for way in ("more", "fewer")]
            for origin, found, tail in (
                ("here", test, runs),
                ("paper", record["published"]["mcnemar"], ["", ""]),
            ):
                counts = [number(count) for row in found["table"] for count in row]
                pair = f"{test['baseline']}, {method}"
                rows.append((pair, origin, *counts, number(found["statistic"], ".3f"), *tail))
    columns = ("Pair", "From", "Both", "First only", "Second only", "Neither", "Chi-squared", "More", "Fewer")
    caption = (
        "Protected rows granted, and the statistic, as means over the shuffles. More and Fewer count the "
        "shuffles in which the second model, with FEIG, grants more or fewer of them at p < 0.05."
    )
    return TextTable(f"{dataset}, Table 2: McNemar's test", columns, rows, caption, n_labels=2)


def _table_3(dataset: str, methods: Methods) -> TextTable:
    rows = []
    for method in _TABLE_3:
        ours, theirs = methods[method]["pearson"], methods[method]["published"]["pearson"]
        cells = [(number(ours[name], ".3f"), number(theirs[name], ".2f")) for name in CORRELATIONS]
        rows.append((method, *(cell for pair in cells for cell in pair)))
    columns = (
        "Method",
        "Sensitive, predicted",
        "Paper",
        "Sensitive, actual",
        "Paper",
        "Predicted, actual",
        "Paper",
    )
    return TextTable(f"{dataset}, Table 3: Pearson's correlations", columns, rows)


def _table_4(dataset: str, methods: Methods) -> TextTable:
    majority = percent(methods["feat"]["majority_accuracy"])
    caption = f"fairtree is not in the paper. Granting nothing is {majority}% accurate, with no gap."
    return _scores(f"{dataset}, Table 4: baselines", methods, _TABLE_4, caption)


def _same_counts(dataset: str, methods: Methods) -> TextTable:
    metrics = ("accuracy", "discrimination")
    rows = [
        (method, *(_mean(record["variants"][count], metric) for count in _COUNTS for metric in metrics))
        for method, record in methods.items()
        if _COUNTS[0] in record["variants"]
    ]
    columns = (
        "Method",
        "Seen: accuracy",
        "Seen: discrimination",
        "Inherited: accuracy",
        "Inherited: discrimination",
    )
    caption = (
        "n is the rows seen at the leaf, as in the paper's Algorithm 1, or those and the weight inherited "
        "from the split, as in MOA."
    )
    return TextTable(f"{dataset}, Table 4 with every tree counting n the same way", columns, rows, caption)


def _roots(dataset: str, methods: Methods) -> TextTable:
    rows = [
        (
            method,
            ", ".join(f"{root['feature'] or 'no split'} ({root['runs']})" for root in record["roots"]),
            (record["published"] or {}).get("root", ""),
        )
        for method, record in methods.items()
    ]
    columns = ("Method", "Root (shuffles)", "Paper")
    return TextTable(f"{dataset}, root attributes", columns, rows, n_labels=len(columns))


def _readings(dataset: str, methods: Methods) -> TextTable:
    rows = []
    for method, record in methods.items():
        others = {name: found for name, found in record["variants"].items() if name not in _COUNTS}
        for name, found in ({"default": record} | others).items() if others else ():
            scores = _mean(found, "accuracy"), _mean(found, "discrimination")
            rows.append((method, name, *scores, number(found["nodes"])))
    columns = ("Method", "Reading", "Accuracy", "Discrimination", "Nodes")
    return TextTable(f"{dataset}, other readings of the paper", columns, rows, n_labels=2)


def study_tables(records: Sequence[Record]) -> list[TextTable]:
    by_dataset: dict[str, dict[str, Record]] = {}
    for record in records:
        by_dataset.setdefault(record["dataset"], {})[record["method"]] = record
    layouts = (_table_1, _table_2, _table_3, _table_4, _same_counts, _roots, _readings)
    return [layout(dataset, methods) for dataset, methods in by_dataset.items() for layout in layouts]
