"""The options that narrow a timed benchmark, and the streams and peers that they choose."""

import argparse
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence

from bench._moa import Moa
from bench._output import progress
from bench._peers import PythonPeer, River, Samlb
from bench._settings import FAMILY_OF
from bench._timing import MissingPeerError
from bench._workloads import STREAMS, Workload
from feat import InputError

Peer = Moa | PythonPeer
PEERS: dict[str, Callable[[], Peer]] = {"moa": Moa, "river": River, "samlb": Samlb}
CHOICES: dict[str, Collection[str]] = {"streams": STREAMS, "models": FAMILY_OF, "peers": PEERS}
_QUICK_ROWS = 20_000


def add(parser: argparse.ArgumentParser, *names: str) -> None:
    for name in names:
        if name in CHOICES:
            text = f"any of {', '.join(CHOICES[name])}, or none"
            parser.add_argument(f"--{name}", type=some_of(CHOICES[name]), metavar="A,B", help=text)
    if "base" in names:
        parser.add_argument(
            "--base", help="the commit that speedup measures against, or a folder with it built"
        )
    if "no-chart" in names:
        parser.add_argument("--no-chart", action="store_true", help="do not draw the chart")


def parse(parser: argparse.ArgumentParser, argv: Sequence[str] | None) -> argparse.Namespace:
    args = parser.parse_args(argv)
    for name in CHOICES:
        if args.update_docs and getattr(args, name, None) is not None:
            parser.error(f"--update-docs replaces whole tables, so it does not go with --{name}")
    return args


def some_of(known: Collection[str]) -> Callable[[str], list[str]]:
    def names_in(text: str) -> list[str]:
        names = [] if text == "none" else [name.strip().lower() for name in text.split(",")]
        for name in names:
            if name not in known:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(known)}")
        return [name for name in known if name in names]

    return names_in


def wants(args: argparse.Namespace, **names: str) -> bool:
    """Whether each option was left out, or holds that name. A model's variant goes with its preset."""
    return all(
        getattr(args, option) is None or name.partition(",")[0] in getattr(args, option)
        for option, name in names.items()
    )


def peers(args: argparse.Namespace, missing: dict[str, str]) -> list[Peer]:
    found = []
    for name, peer in PEERS.items():
        if wants(args, peers=name):
            try:
                found.append(peer())
            except MissingPeerError as error:
                note_missing(missing, name, error)
    return found


def workloads(
    names: Iterable[str], quick: bool, missing: dict[str, str], most_rows: Mapping[str, int] | None = None
) -> Iterator[Workload]:
    for name in names:
        rows = _QUICK_ROWS // (10 if name == "wide" else 1) if quick else (most_rows or {}).get(name)
        try:
            work = Workload.named(name, rows)
        except (InputError, OSError) as error:
            note_missing(missing, name, error)
        else:
            yield work


def note_missing(missing: dict[str, str], name: str, error: Exception) -> None:
    missing[name] = str(error)
    progress(f"{name} is missing: {error}")
