"""Costs that must grow no faster than the job: with groups, with a file's columns, and with a delay."""

import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import feat
from bench import _output
from bench._claims import Claim, claims_table
from bench._timing import Effort, time_passes

_TENFOLD = 15  # the most that ten times the size may cost: linear, with room for the caches


def _seconds(model: Callable[[], Any], run: Callable[[Any], Any]) -> float:
    return min(time_passes(model, run, Effort(1, 0.3, time.process_time))[0])


def _groups(rows: int) -> Iterator[Claim]:
    def learned(name: str, n_groups: int) -> tuple[float, int]:
        random = np.random.default_rng(0)
        y = random.integers(2, size=rows)
        X: dict[str, Any] = {f"x{i}": random.normal(size=rows) + 3 * y * (i == 0) for i in range(10)}
        X["group"] = np.char.add("g", random.integers(n_groups, size=rows).astype(str))
        passes, model, _ = time_passes(
            lambda: feat.make(name, sensitive="group", positive=0),
            lambda model: model.learn_many(X, y),
            Effort(1, 0.3, time.process_time),
        )
        return min(passes), model.n_bytes

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*'group'", feat.FeatWarning)  # that it has many categories
        slower = learned("feat", 1000)[0] / learned("feat", 100)[0]
        larger = learned("faht", 300)[1] / learned("faht", 30)[1]
    yield Claim("feat: time with 1,000 groups over 100", slower, most=_TENFOLD)
    yield Claim("faht: n_bytes with 300 groups over 30", larger, most=_TENFOLD)


def _columns(cells: int, folder: Path) -> Iterator[Claim]:
    def evaluated(n_columns: int, write: Callable[[pa.Table, str], None]) -> float:
        random, rows, path = np.random.default_rng(0), cells // n_columns, str(folder / "rows")
        columns = {f"x{i}": random.normal(size=rows).round(2) for i in range(n_columns)}
        write(pa.table(columns | {"y": random.integers(2, size=rows)}), path)
        return _seconds(feat.HoeffdingTree, lambda model: feat.evaluate(model, feat.Stream(path, target="y")))

    wide = evaluated(1000, pyarrow.csv.write_csv)
    tall, parquet = evaluated(10, pyarrow.csv.write_csv), evaluated(1000, pyarrow.parquet.write_table)
    yield Claim("A CSV of 1,000 columns: time over one of 10 with as many cells", wide / tall, most=5)
    yield Claim("A CSV of 1,000 columns: time over the same Parquet file", wide / parquet, most=5)


def _delay(rows: int) -> Iterator[Claim]:
    def evaluated(delay: int) -> float:
        stream = feat.generators.steady(rows=rows, n_features=5)
        return _seconds(feat.HoeffdingTree, lambda model: feat.evaluate(model, stream, delay=delay))

    yield Claim(
        f"evaluate: time with a delay of {rows // 2:,} over 1,000",
        evaluated(rows // 2) / evaluated(1000),
        most=2,
    )


def main(argv: Sequence[str] | None = None) -> int:
    args = _output.make_parser("bench.costs", __doc__).parse_args(argv)
    unit = 2_000 if args.quick else 10_000
    with tempfile.TemporaryDirectory() as folder:
        checked = [*_groups(2 * unit), *_columns(200 * unit, Path(folder)), *_delay(100 * unit)]
    record = {"targets": [claim.record() for claim in checked]}
    _output.publish("costs", args, [claims_table(checked)], record, docs=[])
    return int(args.check and not all(claim.met for claim in checked))


if __name__ == "__main__":
    sys.exit(main())
