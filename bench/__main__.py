"""Time feat beside MOA, river and samlb, and check the speed targets."""

import argparse
import shutil
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import feat
from bench import _chart, _machine, _output, _tables
from bench._settings import FAMILY_OF
from bench._suite import PEERS, Suite
from bench._targets import Target, targets
from bench._workloads import MAIN, STREAMS

_PARTS = ("throughput", "latency", "scaling", "file")
_FILE_ROWS, _QUICK_FILE_ROWS = 5_000_000, 500_000


def main(argv: Sequence[str] | None = None) -> int:
    args = _arguments(argv)
    suite = Suite(args.models, args.quick)
    if {"throughput", "latency"} & set(args.parts):
        suite.find_peers(args.peers)
    if "throughput" in args.parts:
        for stream in args.streams:
            suite.run_throughput(stream)
    if "latency" in args.parts:
        suite.run_latency()
    if "scaling" in args.parts:
        suite.run_scaling()
    found = targets(suite.results)
    file = _measure_file(args.quick) if "file" in args.parts else None
    if file:
        ratio = file["feat_rows_per_second"] / file["pyarrow_rows_per_second"]
        found.append(Target("feat evaluate", f"CSV, {file['rows']:,} rows", "pyarrow parsing it", 0.5, ratio))

    machine = _machine.describe()
    machine["versions"] |= {peer.name: peer.version for peer in suite.peers}
    record = {
        "machine": machine,
        "package": str(Path(feat.__file__).parent),
        "targets": [asdict(target) | {"status": target.status} for target in found],
        "results": [result.record() for result in suite.results],
        "latency": suite.latency,
        "scaling": suite.scaling,
        "file": file,
        "missing": suite.missing,
    }
    _output.publish("throughput", args, _tables.tables(suite, found), record)
    if suite.results and not args.no_chart:
        _write_chart(suite, _machine.sentence(machine), args)
    return int(args.check and not (found and all(target.status == "met" for target in found)))


def _measure_file(quick: bool) -> dict[str, Any]:
    from bench import file_scale

    _output.progress("a large CSV file")
    return file_scale.measure(_QUICK_FILE_ROWS if quick else _FILE_ROWS)


def _write_chart(suite: Suite, caption: str, args: argparse.Namespace) -> None:
    path = args.out / "throughput.png"
    try:
        _chart.draw(suite.results, caption, path)
    except ImportError as error:
        _output.progress(f"No chart. {error}")
        return
    _output.progress(f"Wrote {path}")
    if args.update_docs:
        shutil.copyfile(path, _output.PAGE.with_name(path.name))


def _arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _output.make_parser("bench", __doc__)
    choices: dict[str, Collection[str]] = {
        "streams": STREAMS,
        "models": FAMILY_OF,
        "peers": PEERS,
        "parts": _PARTS,
    }
    for name, known in choices.items():
        text = f"any of {','.join(known)}, or none (default: all)"
        parser.add_argument(f"--{name}", type=_some_of(known), default=list(known), metavar="A,B", help=text)
    parser.add_argument("--no-chart", action="store_true", help="do not draw the chart")
    parser.set_defaults(streams=None)
    args = parser.parse_args(argv)
    if args.streams is None:
        args.streams = list(MAIN if args.quick else STREAMS)
    if args.update_docs and any(getattr(args, name) != list(known) for name, known in choices.items()):
        parser.error("--update-docs replaces all the figures, so it needs the whole suite")
    return args


def _some_of(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = [] if text == "none" else [name.strip().lower() for name in text.split(",")]
        for name in names:
            if name not in known:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(known)}")
        return [name for name in known if name in names]

    return parse


if __name__ == "__main__":
    sys.exit(main())
