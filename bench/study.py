"""Run examples/fair_learners.toml afresh, and make the tables and figures of docs/study.md."""

import contextlib
import csv
import io
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from bench import _output
from bench._output import Table, figure
from feat.cli import main as feat_command

_STUDY = _output.ROOT / "examples" / "fair_learners.toml"
_PAGE = _output.ROOT / "docs" / "study.md"
_FIGURES = {"tradeoff": "study-tradeoff", "ranks-accuracy": "study-ranks"}
_OURS = ("fairtree", "fairforest")
_PLAIN = ("ht", "hat")
# Each metric's title, and 1 if more is better.
_METRICS = {
    "accuracy": ("Accuracy", 1),
    "balanced_accuracy": ("Balanced accuracy", 1),
    "discrimination_size": ("Gap size", -1),
    "worst_window_gap": ("Worst window", -1),
}

Means = dict[str, dict[str, dict[str, float]]]  # by model, stream and metric


def _means(summary: Path) -> Means:
    means: Means = {}
    with summary.open(encoding="utf-8") as file:
        for line in csv.DictReader(file):
            figures = {metric: float(line[metric]) for metric in (*_METRICS, "rows_per_second", "rows")}
            means.setdefault(line["model"], {})[line["source"]] = figures
    return means


def _overview(means: Means) -> Table:
    rows = []
    for model, streams in means.items():
        lines = streams.values()
        rates = (figure(statistics.mean(line[metric] for line in lines), ".2f", 100) for metric in _METRICS)
        seconds = sum(line["rows"] / line["rows_per_second"] for line in lines)
        rows.append((f"`{model}`", *rates, figure(sum(line["rows"] for line in lines) / seconds, scale=1e-3)))
    header = ("Model", *(title for title, _ in _METRICS.values()), "1,000 rows/s")
    return Table("Means over the streams, in percent, and the speed over all their rows", header, rows)


def _by_stream(means: Means, metric: str) -> Table:
    rows = [
        (f"`{model}`", *(figure(line[metric], ".1f", 100) for line in streams.values()))
        for model, streams in means.items()
    ]
    return Table(_METRICS[metric][0], ("Model", *means["fairtree"]), rows)


def defeats(means: Means) -> Table:
    """On each stream, the best of the other fair learners, where it is ahead of FairTree."""
    rivals = [model for model in means if model not in (*_OURS, *_PLAIN)]
    rows = []
    for source, ours in means["fairtree"].items():
        cells = []
        for metric, (_, sign) in _METRICS.items():
            lead, rival = max(
                (sign * (means[model][source][metric] - ours[metric]), model) for model in rivals
            )
            its_gap = f", gap {100 * means[rival][source]['discrimination_size']:.1f}" if sign > 0 else ""
            cells.append(f"`{rival}` by {100 * lead:.2f}{its_gap}" if lead >= 5e-5 else "–")
        rows.append((source, *cells))
    header = ("Stream", *(title for title, _ in _METRICS.values()))
    return Table(
        "Where a rival beats FairTree: the best one, its lead in points, and its own gap", header, rows
    )


def main(argv: Sequence[str] | None = None) -> int:
    args = _output.make_parser("bench.study", __doc__, has_targets=False).parse_args(argv)
    # In a new folder, since kept runs would bring their old timings.
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        started = time.perf_counter()
        shorter = ["--seeds", "2", "--rows", "3000"] if args.quick else []
        if status := feat_command(["compare", str(_STUDY), "--out", folder, *shorter]):
            return status
        seconds = time.perf_counter() - started
        results = shutil.copytree(folder, args.out / "study", ignore=lambda *_: ["runs"], dirs_exist_ok=True)
    means = _means(results / "summary.csv")
    tables = [_overview(means), defeats(means), *(_by_stream(means, metric) for metric in _METRICS)]
    _output.publish("study", args, tables, {"seconds": seconds, "means": means}, _PAGE)
    _output.progress(f"The study took {seconds:.0f} s. Its files are in {results}.")
    for made, kept in _FIGURES.items() if args.update_docs else ():
        shutil.copyfile(results / f"{made}.png", _PAGE.with_name(f"{kept}.png"))
    return 0


if __name__ == "__main__":
    sys.exit(main())
