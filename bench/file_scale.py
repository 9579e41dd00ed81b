"""`feat evaluate` on large CSV files: memory and time against length, and its rate against pyarrow's."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import feat
from bench import _output
from bench._output import Table, figure, verdict

_PASSES = 3
_MAX_MEMORY_RATIO, _MAX_TIME_RATIO, _MIN_RATE_RATIO = 1.3, 11, 0.5
_TASK = ["--target", "income", "--positive", ">50K", "--sensitive", "sex", "--protected", "Female"]

# A process starts with its parent's peak memory as its own, so a small process starts the measured one.
_LAUNCHER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
output = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, check=True).stdout
seconds = time.perf_counter() - start
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps({"seconds": seconds, "peak_bytes": peak, "rows": json.loads(output)["rows"]}))
"""
_FEAT = "import sys, feat.cli; sys.exit(feat.cli.main(sys.argv[1:]))"
# The faster of pyarrow's two readers, without start-up.
_PYARROW = """
import json, sys, time
from pyarrow import csv
options = csv.ReadOptions(use_threads=sys.argv[2] == "threads")
times = [time.perf_counter()]
rows = sum(map(len, csv.open_csv(sys.argv[1], options)))
times.append(time.perf_counter())
table = csv.read_csv(sys.argv[1], options)
times.append(time.perf_counter())
print(json.dumps({"seconds": min(times[1] - times[0], times[2] - times[1]), "rows": rows}))
"""


def write_file(path: Path, rows: int) -> None:
    """Adult's rows, drawn with replacement: 5 numeric columns, 9 of text, and `?` for missing."""
    table = feat.datasets.adult().to_arrow()
    lines = [
        ",".join("?" if v is None else str(v).removesuffix(".0") for v in r.values())
        for r in table.to_pylist()
    ]
    random = np.random.default_rng(0)
    with open(path, "w", encoding="ascii", newline="") as file:
        file.write(",".join(table.column_names) + "\n")
        for start in range(0, rows, 100_000):
            drawn = random.integers(len(lines), size=min(100_000, rows - start)).tolist()
            file.write("\n".join(lines[index] for index in drawn) + "\n")


def _run(arguments: list[str], rows: int, threads: bool) -> dict[str, Any]:
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    environment |= {} if threads else {"OMP_NUM_THREADS": "1"}  # which sizes pyarrow's pool
    done = subprocess.run([sys.executable, "-c", *arguments], env=environment, capture_output=True, text=True)
    if done.returncode or (result := json.loads(done.stdout))["rows"] != rows:
        raise SystemExit(f"A run did not read all {rows:,} rows.\n{done.stdout}{done.stderr}")
    return result


def _evaluate(path: Path, rows: int, threads: bool) -> dict[str, Any]:
    return _run(
        [_LAUNCHER, sys.executable, "-c", _FEAT, "evaluate", str(path), *_TASK, "--json"], rows, threads
    )


def measure(rows: int, threads: bool = False) -> dict[str, Any]:
    """The whole `feat evaluate` process against pyarrow's parsing alone, best of passes made in turn.

    Both parse on one thread, or with `threads` on all. feat always learns on a thread of its own.
    """
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        write_file(path, rows)
        parse = [_PYARROW, str(path), "threads" if threads else "one"]
        passes = [(_evaluate(path, rows, threads), _run(parse, rows, threads)) for _ in range(_PASSES)]
    return {
        "rows": rows,
        "threads": threads,
        "feat_rows_per_second": rows / min(ours["seconds"] for ours, _ in passes),
        "pyarrow_rows_per_second": rows / min(theirs["seconds"] for _, theirs in passes),
    }


def measure_cost(rows: int) -> dict[str, Any]:
    """The least time and the greatest peak memory of several runs of `feat evaluate`."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        write_file(path, rows)
        passes = [_evaluate(path, rows, threads=True) for _ in range(_PASSES)]
        return {
            "rows": rows,
            "file_bytes": path.stat().st_size,
            "seconds": min(run["seconds"] for run in passes),
            "peak_bytes": max(run["peak_bytes"] for run in passes),
        }


def main() -> int:
    args = _output.make_parser("bench.file_scale", __doc__).parse_args()
    unit = 100_000 if args.quick else 1_000_000
    _output.progress(f"{unit:,} and {10 * unit:,} rows")
    small, large = measure_cost(unit), measure_cost(10 * unit)
    _output.progress(f"{5 * unit:,} rows, beside pyarrow")
    rates = [measure(5 * unit, threads) for threads in (False, True)]

    memory, time = (large[key] / small[key] for key in ("peak_bytes", "seconds"))
    shares = [rate["feat_rows_per_second"] / rate["pyarrow_rows_per_second"] for rate in rates]
    met = [memory <= _MAX_MEMORY_RATIO, time <= _MAX_TIME_RATIO, shares[0] >= _MIN_RATE_RATIO]
    costs = [
        [
            figure(run["rows"]),
            figure(run["file_bytes"] / 1e6),
            f"{run['seconds']:.2f}",
            figure(run["peak_bytes"] / 1e6),
        ]
        for run in (small, large)
    ]
    speeds = [
        [
            name,
            figure(rate["feat_rows_per_second"] / 1e3),
            figure(rate["pyarrow_rows_per_second"] / 1e3),
            f"{share:.2f}",
        ]
        for name, rate, share in zip(("one", "all"), rates, shares, strict=True)
    ]
    targets = [
        ["peak memory, ten times the rows", f"{memory:.2f}", f"at most {_MAX_MEMORY_RATIO}", verdict(met[0])],
        ["time, ten times the rows", f"{time:.2f}", f"at most {_MAX_TIME_RATIO}", verdict(met[1])],
        [
            "rate against pyarrow, one parser thread",
            f"{shares[0]:.2f}",
            f"at least {_MIN_RATE_RATIO}",
            verdict(met[2]),
        ],
    ]
    tables = [
        Table("feat evaluate on a CSV file", ["rows", "file, MB", "seconds", "peak memory, MB"], costs),
        Table(
            f"Thousands of rows a second, on {5 * unit:,} rows",
            ["parser threads", "feat", "pyarrow", "ratio"],
            speeds,
        ),
        Table("Targets", ["ratio", "measured", "target", "verdict"], targets),
    ]
    record = {"costs": [small, large], "rates": rates}
    _output.publish("file_scale", args, tables, record, page=_output.PAGE.with_name("data.md"))
    return int(args.check and not all(met))


if __name__ == "__main__":
    sys.exit(main())
