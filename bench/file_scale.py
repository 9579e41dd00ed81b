"""`feat evaluate` on large CSV files: memory and time against length, and its rate against pyarrow's."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import feat
from bench import _output
from bench._claims import Claim, claims_table
from bench._output import Table, figure

_PASSES = 3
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
options = csv.ReadOptions(use_threads=False)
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


def _run(arguments: list[str], rows: int) -> dict[str, Any]:
    environment = os.environ | {"OMP_NUM_THREADS": "1"}  # which sizes pyarrow's pool
    done = subprocess.run([sys.executable, "-c", *arguments], env=environment, capture_output=True, text=True)
    if done.returncode or (result := json.loads(done.stdout))["rows"] != rows:
        raise SystemExit(f"A run did not read all {rows:,} rows.\n{done.stdout}{done.stderr}")
    return result


def measure(rows: int) -> dict[str, Any]:
    """The whole `feat evaluate` process against pyarrow's parsing alone, best of passes made in turn.

    Both parse on one thread. feat learns on a thread of its own.
    """
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        write_file(path, rows)
        evaluate = [_LAUNCHER, sys.executable, "-c", _FEAT, "evaluate", str(path), *_TASK, "--json"]
        passes = [(_run(evaluate, rows), _run([_PYARROW, str(path)], rows)) for _ in range(_PASSES)]
        return {
            "rows": rows,
            "file_bytes": path.stat().st_size,
            "seconds": min(ours["seconds"] for ours, _ in passes),
            "peak_bytes": max(ours["peak_bytes"] for ours, _ in passes),
            "pyarrow_seconds": min(theirs["seconds"] for _, theirs in passes),
        }


def main(argv: Sequence[str] | None = None) -> int:
    args = _output.make_parser("bench.file_scale", __doc__).parse_args(argv)
    rows = 500_000 if args.quick else 5_000_000
    small, large = measure(rows // 10), measure(rows)
    checked = [
        Claim("Peak memory, for ten times the rows", large["peak_bytes"] / small["peak_bytes"], most=1.3),
        Claim("Time, for ten times the rows", large["seconds"] / small["seconds"], most=11),
        Claim(
            f"Rate over pyarrow's, on {rows:,} rows", large["pyarrow_seconds"] / large["seconds"], least=0.8
        ),
    ]
    lines = [
        (
            figure(run["rows"]),
            figure(run["file_bytes"] / 1e6),
            figure(run["peak_bytes"] / 1e6),
            f"{run['seconds']:.2f}",
            f"{run['pyarrow_seconds']:.2f}",
        )
        for run in (small, large)
    ]
    header = ("Rows", "File, MB", "Peak memory, MB", "Seconds", "pyarrow only parsing it")
    table = Table("`feat evaluate` on a CSV file, with one parser thread", header, lines)
    record = {"results": [small, large], "targets": [claim.record() for claim in checked]}
    page = _output.PAGE.with_name("data.md")
    _output.publish("file_scale", args, [table, claims_table(checked)], record, page, docs=[table])
    return int(args.check and not all(claim.met for claim in checked))


if __name__ == "__main__":
    sys.exit(main())
