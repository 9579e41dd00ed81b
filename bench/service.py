"""What a service pays: a call against the size of its batch, a decision's record, and an explanation."""

import functools
import math
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

import feat
from bench import _output
from bench._claims import Claim, claims_table
from bench._output import Table, figure
from bench._timing import without_collector

SIZES = (1, 8, 64, 1_000, 10_000)
TASK: dict[str, Any] = {"sensitive": "sex", "protected": "Female", "positive": ">50K"}
_LEARNED_ROWS = 30_000

Work = Callable[[Any], Any]


def costs(contenders: Sequence[tuple[Work, Sequence[Any]]], n_turns: int) -> list[float]:
    """Each one's CPU microseconds an item, at its best. They take turns, and so share any noise."""
    best = [math.inf] * len(contenders)
    with without_collector():
        for _ in range(n_turns):
            for i, (work, items) in enumerate(contenders):
                start = time.thread_time()
                for item in items:
                    work(item)
                best[i] = min(best[i], (time.thread_time() - start) / len(items) * 1e6)
    return best


def _coded(frame: pd.DataFrame) -> tuple[np.ndarray, list[int]]:
    text = [i for i, name in enumerate(frame) if frame[name].dtype.kind != "f"]
    columns = [frame[name].factorize()[0] if i in text else frame[name] for i, name in enumerate(frame)]
    return np.column_stack(columns).astype(float), text


def _batch_costs(
    rows: list[Any], frame: pd.DataFrame, labels: list[Any], size: int, n_turns: int
) -> dict[str, list[float]]:
    """For each way in, the microseconds of one batch call, and of what it is held against."""
    matrix, categorical = _coded(frame)
    tree, learner, fair = feat.HoeffdingTree(), feat.HoeffdingTree(), feat.FairTree(**TASK, record="decide")
    coded = feat.HoeffdingTree(categorical=categorical)
    for model, X in ((tree, rows), (learner, rows), (fair, rows), (coded, matrix)):
        model.learn_many(X[:_LEARNED_ROWS], labels[:_LEARNED_ROWS])
    spans = [slice(i, i + size) for i in range(_LEARNED_ROWS, _LEARNED_ROWS + max(size, 1000), size)]
    dicts, pairs = [rows[span] for span in spans], [(rows[span], labels[span]) for span in spans]
    numbered = [[dict(enumerate(row)) for row in matrix[span].tolist()] for span in spans]
    frames = [frame[span] for span in spans[:20]]
    tables = [pa.Table.from_pandas(part, preserve_index=False) for part in frames]

    def loop(call: Work) -> Work:
        return lambda batch: [call(x) for x in batch]

    def learn_each(pair: tuple[list[Any], list[Any]]) -> None:
        for x, y in zip(*pair, strict=False):
            learner.learn_one(x, y)

    def whole(call: Work) -> Work:
        return lambda batch: call(batch)  # a frame, as the loop has

    contenders: dict[str, list[tuple[Work, Sequence[Any]]]] = {
        "dicts, predict": [(whole(tree.predict_many), dicts), (loop(tree.predict_one), dicts)],
        "dicts, learn": [(lambda pair: learner.learn_many(*pair), pairs), (learn_each, pairs)],
        "dicts, decide": [(whole(fair.decide_many), dicts), (loop(fair.decide_one), dicts)],
        "array": [
            (whole(coded.predict_many), [matrix[span] for span in spans]),
            (loop(coded.predict_one), numbered),
        ],
        "Arrow": [(whole(tree.predict_many), tables), (lambda table: table.columns, tables)],
        "pandas": [(whole(tree.predict_many), frames), (lambda frame: list(frame.items()), frames)],
    }
    return {name: costs(pair, n_turns) for name, pair in contenders.items()}


def _row_costs(rows: list[Any], labels: list[Any], name: str, n_turns: int) -> list[float]:
    """The microseconds of a decision, of one with its record, and of an explanation with its reasons."""
    model: Any = feat.make(name, **TASK, record="decide")
    model.learn_many(rows[:_LEARNED_ROWS], labels[:_LEARNED_ROWS])
    asked = rows[_LEARNED_ROWS : _LEARNED_ROWS + 500]
    calls: list[Work] = [
        lambda x: model.decide_one(x),
        lambda x: model.decide_one(x, details=True),
        lambda x: model.explain_one(x),
    ]
    return costs([(call, asked) for call in calls], n_turns)


def main(argv: Sequence[str] | None = None) -> int:
    args = _output.make_parser("bench.service", __doc__).parse_args(argv)
    n_turns = 3 if args.quick else 15
    rows, labels = map(list, zip(*feat.datasets.adult(shuffle=0), strict=True))
    frame = pd.DataFrame(rows)
    by_size = {size: _batch_costs(rows, frame, labels, size, n_turns) for size in SIZES}
    by_model = {name: _row_costs(rows, labels, name, n_turns) for name in ("fairtree", "fairforest")}

    def ratio(way: str, size: int) -> float:
        return by_size[size][way][0] / by_size[size][way][1]

    claims = [
        *(
            Claim(
                f"{way}: the worst size, over the loop",
                max(map(functools.partial(ratio, way), SIZES)),
                most=1,
            )
            for way in ("dicts, predict", "dicts, learn", "dicts, decide")
        ),
        Claim("An array of 8 rows, over the loop", ratio("array", 8), most=2),
        *(
            Claim(f"{way}: 8 rows, over taking out the columns", ratio(way, 8), most=1.5)
            for way in ("Arrow", "pandas")
        ),
    ]
    for name, (decision, record, explanation) in by_model.items():
        claims.append(Claim(f"{name}: a record, in decisions", record / decision, most=2))
        claims.append(Claim(f"{name}: an explanation, in decisions", explanation / decision, most=50))
    tables = [
        Table(
            "Microseconds a call, by its rows (and over the loop, or over taking out the columns)",
            ("Way in", *map(figure, SIZES)),
            [
                (way, *(f"{by_size[size][way][0]:,.1f} ({ratio(way, size):.2f}×)" for size in SIZES))
                for way in by_size[1]
            ],
        ),
        Table(
            "Microseconds a row",
            ("Model", "Decision", "With details", "Explanation"),
            [(name, *(figure(cost, ".1f") for cost in found)) for name, found in by_model.items()],
        ),
    ]
    saved = {"batches": by_size, "rows": by_model, "targets": [claim.record() for claim in claims]}
    page = _output.ROOT / "docs" / "embedding.md"
    _output.publish("service", args, [*tables, claims_table(claims)], saved, page=page, docs=tables)
    return int(args.check and not all(claim.met for claim in claims))


if __name__ == "__main__":
    sys.exit(main())
