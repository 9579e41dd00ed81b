"""Rows a second beside MOA's, river's and samlb's learners of the same kind, with equal settings."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import feat
from bench import _machine, _options, _ours, _output
from bench._claims import claims_table
from bench._output import Table, figure, percent
from bench._settings import FAMILIES, Settings
from bench._targets import fastest_peer, targets
from bench._timing import Effort, MissingPeerError, Result
from bench._workloads import MAIN, Workload

STREAMS = (*MAIN, "wide", "many-class", "big")
_FAMILIES = ("plain", "adaptive", "forest")
_MORE_CALLS = {"ht": (_ours.TEXT, _ours.DICTS), "feat": (_ours.EVALUATE,)}

# The peers' forests, and river's adaptive tree, which is Python, would take an hour over whole streams.
_ROWS = {"numeric": 300_000, "wide": 10_000, "many-class": 30_000, "big": 1_000_000}
_FOREST_ROWS = {"wide": 1_000, "many-class": 3_000}
_OTHER_FOREST_ROWS = 20_000
_PYTHON_TREE_SHARE = 4  # of a forest's rows


def measure(
    whole: Workload,
    models: Sequence[str],
    peers: Sequence[_options.Peer],
    quick: bool,
    missing: dict[str, str],
) -> Iterator[Result]:
    forest_rows = _FOREST_ROWS.get(whole.name, _OTHER_FOREST_ROWS) // (10 if quick else 1)
    effort = Effort(1, 0.1 if quick else 0.5)
    for family in _FAMILIES[: 1 if whole.name == "big" else None]:
        work = whole.head(forest_rows) if family == "forest" else whole
        chosen = [model for model in FAMILIES[family] if model in models]
        ours = [_ours.prepare(model, call, work) for model in chosen for call in _calls(model, work)]
        # Our passes are short. Half come before the peers' and half after, as a machine's speed drifts.
        before = [timed(Effort(1, effort.seconds / 4)) for timed in ours]
        theirs = []
        for peer in peers if chosen else ():
            slow = (peer.name, family) == ("river", "adaptive")
            rows = work.head(forest_rows // _PYTHON_TREE_SHARE) if slow else work
            try:
                theirs.append(peer.run(family, rows, Settings.of(family, work), effort))
            except MissingPeerError as error:
                _options.note_missing(missing, f"{peer.name} ({family}, {work.name})", error)
        for first, timed in zip(before, ours, strict=True):
            yield replace(first, passes=[*first.passes, *timed(Effort(1, effort.seconds / 4)).passes])
        yield from theirs


def _calls(model: str, work: Workload) -> tuple[str, ...]:
    return _ours.BATCH, *(_MORE_CALLS.get(model, ()) if work.name in MAIN else ())


def _times_the_peer(result: Result, results: Sequence[Result]) -> float | None:
    peer = fastest_peer(result, results) if result.library == _ours.LIBRARY else None
    return result.rate / peer.rate if peer else None


def _stream_table(stream: str, results: Sequence[Result], limit: float) -> Table:
    rows = [
        (
            result.family,
            f"{result.library} {result.model}",
            result.call,
            figure(result.rows),
            figure(result.rate / 1000, ",.0f" if result.rate >= 100_000 else ".1f"),
            figure(_times_the_peer(result, results), ".1f"),
            percent(result.accuracy),
            figure(result.nodes),
            figure(result.bytes, scale=1e-3),
        )
        for result in results
        if result.stream == stream
    ]
    header = ("Family", "Learner", "Call", "Rows", "1,000 rows/s", "× best peer", "Accuracy %", "Nodes", "kB")
    return Table(
        f"{stream}: only reading it runs at {limit / 1000:,.0f} thousand rows a second", header, rows
    )


def _millions(rate: float) -> str:
    return figure(rate, ",.0f" if rate >= 1e8 else ".1f" if rate >= 1e6 else "#.2g", 1e-6)


def summary(results: Sequence[Result], limits: dict[str, float]) -> Table:
    """A line for each of our models and calls, and a column for each stream of `limits`."""
    cells: dict[str, dict[str, str]] = {}
    for result in results:
        if result.library == _ours.LIBRARY and result.call != _ours.EVALUATE:
            call = result.call.removeprefix(_ours.BATCH).removeprefix(", ")
            ratio = _times_the_peer(result, results)
            times = "–" if ratio is None else f"{ratio:.{int(ratio < 10)}f}×"
            line = cells.setdefault(f"`{result.model}`{', ' * bool(call)}{call}", {})
            line[result.stream] = f"{_millions(result.rate)} ({times}, {figure(result.nodes)})"
    rows = [(name, *(line.get(stream, "") for stream in limits)) for name, line in cells.items()]
    rows.append(("Only reading the rows", *map(_millions, limits.values())))
    return Table("Millions of rows a second (times the fastest peer, nodes)", ("Model", *limits), rows)


def main(argv: Sequence[str] | None = None) -> int:
    parser = _output.make_parser("bench.throughput", __doc__)
    _options.add(parser, "streams", "models", "peers")
    args = _options.parse(parser, argv)
    streams = args.streams if args.streams is not None else MAIN if args.quick else STREAMS
    models = [model for model in feat.MODEL_NAMES if _options.wants(args, models=model)]
    missing: dict[str, str] = {}
    peers = _options.peers(args, missing)
    results, limits = [], {}
    for work in _options.workloads(streams, args.quick, missing, _ROWS):
        limits[work.name] = _ours.reading_rate(work)
        for result in measure(work, models, peers, args.quick, missing):
            _output.progress(str(result))
            results.append(result)

    found = targets(results)
    record = {
        "machine": _machine.describe({peer.name: peer.version for peer in peers}),
        "package": str(Path(feat.__file__).parent),
        "targets": [claim.record() for claim in found],
        "results": [result.record() for result in results],
        "reading_rows_per_second": limits,
        "missing": missing,
    }
    tables = [_stream_table(stream, results, limit) for stream, limit in limits.items()]
    tables += [claims_table(found), _output.missing_table(missing)]
    _output.publish("throughput", args, tables, record, docs=[summary(results, limits)])
    if args.update_docs:
        main_table = summary(results, {stream: limits[stream] for stream in MAIN})
        _output.write_block("throughput", main_table.markdown(), _output.README)
    return int(args.check and not (found and all(claim.met for claim in found)))


if __name__ == "__main__":
    sys.exit(main())
