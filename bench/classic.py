"""Accuracy against speed on Elec2, Weather, Covertype and Airlines, with each library's own defaults."""

import math
import shutil
import sys
from collections.abc import Iterator, Sequence

import numpy as np

import feat
from bench import _chart, _machine, _options, _ours, _output
from bench._claims import Claim, claims_table
from bench._output import Table, figure, percent
from bench._timing import Effort, MissingPeerError, Result
from bench._workloads import CLASSIC, Workload

_OURS = ("ht", "hat", "efdt", "fairtree", "fairtree, no recent", "fairforest")
_KINDS = {"MOA": ("plain", "adaptive", "efdt", "forest", "patches")}
_OTHERS_KINDS = ("plain", "adaptive", "forest")
_STAND_INS = {"ht": "plain", "hat": "adaptive", "efdt": "efdt"}  # our trees that people use in place of MOA's
_EFDT_TIMES_MOA = 15

# The peers' forests need many minutes for the two long streams, so there all meet on the first rows.
_FIRST_ROWS = {"covertype": 20_000, "airlines": 10_000}
_QUICK_ROWS = 2_000


def measure(
    work: Workload,
    models: Sequence[str],
    peers: Sequence[tuple[_options.Peer, str]],
    effort: Effort,
    missing: dict[str, str],
) -> Iterator[Result]:
    for model in models:
        try:
            yield _ours.run(model, _ours.BATCH, work, effort)
        except feat.InputError as error:  # as from an earlier commit, which lacks a variant
            _options.note_missing(missing, model, error)
    for peer, kind in peers:
        try:
            yield peer.run(kind, work, None, effort)
        except MissingPeerError as error:
            _options.note_missing(missing, f"{peer.name} ({kind}, {work.name})", error)


def stand_ins(results: Sequence[Result]) -> Iterator[tuple[Result, Result | None]]:
    """Each of our plain trees, with MOA's of its kind on the same rows."""
    moa = {(r.stream, r.family, r.rows): r for r in results if r.library == "MOA"}
    for result in results:
        if result.library == _ours.LIBRARY and result.model in _STAND_INS:
            yield result, moa.get((result.stream, result.family, result.rows))


def claims(results: Sequence[Result]) -> Iterator[Claim]:
    for ours, moa in stand_ins(results):
        name = f"{ours.model} on {ours.stream}"
        yield Claim(
            f"{name}: accuracy less MOA's", 100 * (ours.accuracy - moa.accuracy) if moa else math.nan, -1
        )
        if ours.model == "efdt":
            yield Claim(
                f"{name}: rate over MOA's", ours.rate / moa.rate if moa else math.nan, _EFDT_TIMES_MOA
            )


def _grid(title: str, cells: dict[str, dict[str, str]]) -> Table:
    streams = list(dict.fromkeys(stream for line in cells.values() for stream in line))
    rows = [(name, *(line.get(stream, "") for stream in streams)) for name, line in cells.items()]
    return Table(title, ("Learner", *streams), rows)


def _beside_moa(results: Sequence[Result]) -> Table:
    cells: dict[str, dict[str, str]] = {}
    for ours, moa in stand_ins(results):
        if moa:
            text = f"{ours.accuracy:.1%} / {moa.accuracy:.1%} ({ours.rate / moa.rate:.0f}×, {ours.nodes:,})"
            cells.setdefault(f"`{ours.model}`", {})[ours.stream] = text.replace("%", "")
    return _grid("Whole streams: our accuracy / MOA's, in percent (times its rate, our nodes)", cells)


def _everybody(results: Sequence[Result], last_label: dict[str, float]) -> Table:
    cells: dict[str, dict[str, str]] = {}
    for r in results:
        line = cells.setdefault(f"{r.library} {r.model}", {})
        line[r.stream] = f"{percent(r.accuracy)} ({figure(r.rate / 1000, ',.1f')})"
    cells["Repeat the last label"] = {stream: percent(share) for stream, share in last_label.items()}
    return _grid("The figure's rows: accuracy in percent (thousands of rows a second)", cells)


def main(argv: Sequence[str] | None = None) -> int:
    parser = _output.make_parser("bench.classic", __doc__)
    _options.add(parser, "streams", "models", "peers", "no-chart")
    parser.add_argument("--whole", action="store_true", help="give the forests every row: many times as long")
    args = _options.parse(parser, argv)
    missing: dict[str, str] = {}
    libraries = _options.peers(args, missing)
    peers = [(peer, kind) for peer in libraries for kind in _KINDS.get(peer.name, _OTHERS_KINDS)]
    models = [m for m in _OURS if m.partition(",")[0] in feat.MODEL_NAMES and _options.wants(args, models=m)]
    trees = [model for model in models if model in _STAND_INS]
    moa_trees = [(peer, kind) for peer, kind in peers if peer.name == "MOA" and kind in _STAND_INS.values()]
    effort = Effort(1, 0.05 if args.quick else 0.3)

    shown: list[Result] = []
    on_whole: list[Result] = []
    last_label, lengths = {}, {}
    streams = [stream for stream in CLASSIC if _options.wants(args, streams=stream)]
    for whole in _options.workloads(streams, False, missing):
        _output.progress(whole.name)
        first = _QUICK_ROWS if args.quick else _FIRST_ROWS.get(whole.name, whole.n_rows)
        work = whole if args.whole else whole.head(first)
        found = list(measure(work, models, peers, effort, missing))
        shown += found
        on_whole += (
            found if work is whole or args.quick else measure(whole, trees, moa_trees, effort, missing)
        )
        last_label[work.name] = float(np.sum(np.diff(work.coded_labels) == 0) / work.n_rows)
        lengths[work.name] = whole.n_rows

    checked = list(claims(on_whole))
    record = {
        "machine": _machine.describe({peer.name: peer.version for peer in libraries}),
        "results": [result.record() for result in shown],
        "whole_streams": [result.record() for result in on_whole],
        "last_label": last_label,
        "targets": [claim.record() for claim in checked],
        "missing": missing,
    }
    tables = [_everybody(shown, last_label), _beside_moa(on_whole), claims_table(checked)]
    _output.publish("classic", args, [*tables, _output.missing_table(missing)], record, docs=[tables[1]])
    if shown and not args.no_chart:
        path = args.out / "classic.png"
        _chart.draw(shown, last_label, lengths, path)
        _output.progress(f"Wrote {path}")
        if args.update_docs:
            shutil.copyfile(path, _output.PAGE.with_name(path.name))
    return int(args.check and not all(claim.met for claim in checked))


if __name__ == "__main__":
    sys.exit(main())
