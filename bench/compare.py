"""Compare the speed of two commits, or two saved runs. Other options go on to `python -m bench`."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bench import _builds
from bench._output import ROOT, Table, figure, percent

Run = dict[str, Any]  # what `python -m bench` writes as throughput.json


def comparison(old: Sequence[Run], new: Sequence[Run]) -> Table:
    before, after = _best(old), _best(new)
    rows = []
    for key in (key for key in before if key in after):
        pair = before[key], after[key]
        rates = [result["rows_per_second"] for result in pair]
        rows.append(
            (
                *key[:3],
                *(figure(rate / 1000) for rate in rates),
                figure(rates[1] / rates[0], ".2f"),
                " → ".join(percent(result["accuracy"]) for result in pair),
                " → ".join(figure(result["nodes"]) for result in pair),
                " → ".join(figure(result["bytes"], scale=1e-3) for result in pair),
            )
        )
    header = ("Stream", "Model", "Call", "Old", "New", "New / old", "Accuracy %", "Nodes", "kB")
    return Table("Thousands of rows a second", header, rows)


def _best(runs: Sequence[Run]) -> dict[tuple[Any, ...], dict[str, Any]]:
    best: dict[tuple[Any, ...], dict[str, Any]] = {}
    for result in (result for run in runs for result in run["results"] if result["library"] == "feat"):
        key = result["stream"], result["model"], result["call"], result["rows"]
        best[key] = max(best.get(key, result), result, key=lambda found: found["rows_per_second"])
    return best


def _build(commit: str, folder: Path) -> Path:
    """Install a commit beside a copy of this suite, so that both sides are measured by the same code."""
    try:
        shutil.copytree(_builds.built(commit), folder)
    except _builds.BuildError as error:
        raise SystemExit(str(error)) from error
    shutil.copytree(ROOT / "bench", folder / "bench", ignore=shutil.ignore_patterns("out", "__pycache__"))
    return folder


def _measure(site: Path, options: Sequence[str]) -> Run:
    fixed = ["--peers", "none", "--parts", "throughput", "--out", str(site)]
    _call([sys.executable, "-m", "bench", *options, *fixed], site)
    run = json.loads((site / "throughput.json").read_text(encoding="utf-8"))
    if not Path(run["package"]).resolve().is_relative_to(site.resolve()):
        raise SystemExit(f"The suite imported feat from {run['package']}, not from the commit's build.")
    return run


def _call(command: Sequence[str | Path], folder: Path) -> None:
    if subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=False).returncode:
        raise SystemExit(f"This failed: {' '.join(map(str, command))}")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.compare", description=__doc__)
    parser.add_argument("old", help="a commit, or a throughput.json")
    parser.add_argument("new", help="the same")
    parser.add_argument("--rounds", type=int, default=2, help="turns that each commit takes (default: 2)")
    args, options = parser.parse_known_args(argv)
    sides: list[list[Run]] = [[], []]
    with tempfile.TemporaryDirectory() as folder:
        sites = {}
        for side, name in enumerate((args.old, args.new)):
            if not name.endswith(".json"):
                sites[side] = _build(name, Path(folder, str(side)))
            elif Path(name).is_file():
                sides[side].append(json.loads(Path(name).read_text(encoding="utf-8")))
            else:
                parser.error(f"there is no file {name}")
        # They take turns, so that a slow spell of the machine falls on both.
        for side, site in [*sites.items()] * args.rounds:
            sides[side].append(_measure(site, options))
    table = comparison(*sides)
    if not table.rows:
        raise SystemExit("The two runs have no model on the same rows in common.")
    print(table.markdown())
    return 0


if __name__ == "__main__":
    sys.exit(main())
