"""The throughput suite's results as tables."""

from collections.abc import Sequence
from typing import Any

from bench import _ours
from bench._output import Table, figure, percent
from bench._suite import Suite
from bench._targets import Target, fastest_peer
from bench._timing import Result


def tables(suite: Suite, targets: Sequence[Target]) -> list[Table]:
    streams = dict.fromkeys(result.stream for result in suite.results)
    return [
        _targets(targets),
        *(_throughput(stream, suite.results) for stream in streams),
        _latency(suite.latency),
        _scaling(suite.scaling),
        Table("Missing", ("What", "Why"), list(suite.missing.items())),
    ]


def _targets(targets: Sequence[Target]) -> Table:
    rows = [
        (t.what, t.stream, t.against, figure(t.ratio, ".2f"), figure(t.least, "g"), t.status) for t in targets
    ]
    return Table("Targets", ("What", "Stream", "Against", "Ratio", "At least", "Status"), rows)


def _throughput(stream: str, results: Sequence[Result]) -> Table:
    rows = []
    for result in (result for result in results if result.stream == stream):
        peer = fastest_peer(result, results) if result.library == _ours.LIBRARY else None
        rows.append(
            (
                result.family,
                f"{result.library} {result.model}",
                result.call,
                figure(result.rows),
                figure(result.rate / 1000, ",.0f" if result.rate >= 100_000 else ".1f"),
                figure(result.rate / peer.rate if peer else None, ".1f"),
                percent(result.accuracy),
                figure(result.nodes),
                figure(result.bytes, scale=1e-3),
            )
        )
    header = ("Family", "Learner", "Call", "Rows", "1,000 rows/s", "× best peer", "Accuracy %", "Nodes", "kB")
    return Table(f"Stream: {stream}", header, rows)


def _latency(records: Sequence[dict[str, Any]]) -> Table:
    rows = [
        (
            f"{r['library']} {r['model']}",
            figure(r["rows"]),
            figure(r["median_us"], ".2f"),
            figure(r["p99_us"], ".2f"),
        )
        for r in records
    ]
    header = ("Learner", "Rows", "Median µs", "99th percentile µs")
    return Table("Latency of predict_one + learn_one on Adult", header, rows)


def _scaling(records: Sequence[dict[str, Any]]) -> Table:
    models = dict.fromkeys(record["model"] for record in records)
    shapes: dict[tuple[str, ...], list[str]] = {}
    for record in records:
        shape = record["axis"], *(figure(record[name]) for name in ("rows", "features", "classes"))
        shapes.setdefault(shape, []).append(figure(record["ns_per_row"]))
    header = ("Varying", "Rows", "Features", "Classes", *models)
    return Table("Nanoseconds a row", header, [(*shape, *costs) for shape, costs in shapes.items()])
