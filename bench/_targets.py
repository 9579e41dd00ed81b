"""The speed targets, each a ratio between two results of one run over the same rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from bench import _ours
from bench._peers import RUST
from bench._timing import Result
from bench._workloads import MAIN

PEERS = ("MOA", "river", "samlb")


@dataclass(frozen=True)
class Target:
    what: str
    stream: str
    against: str
    least: float
    ratio: float | None
    absent: tuple[str, ...] = ()  # peers that did not run, and might have been faster

    @property
    def status(self) -> str:
        if self.ratio is None:
            return "not measured"
        if self.ratio < self.least:
            return "MISSED"
        return f"unproven without {', '.join(self.absent)}" if self.absent else "met"


def targets(results: Sequence[Result]) -> list[Target]:
    ours = [result for result in results if result.library == _ours.LIBRARY and result.stream in MAIN]
    found = [target for result in ours for target in _targets_of(result, results)]
    order = list(dict.fromkeys(target.what for target in found))
    return sorted(found, key=lambda target: order.index(target.what))


def fastest(result: Result, results: Sequence[Result], where: Callable[[Result], bool]) -> Result | None:
    """The fastest that meets `where`, among learners of the same family on the same rows."""
    terms = result.stream, result.family, result.rows
    alike = [other for other in results if (other.stream, other.family, other.rows) == terms]
    return max(filter(where, alike), key=lambda other: other.rate, default=None)


def fastest_peer(result: Result, results: Sequence[Result]) -> Result | None:
    return fastest(result, results, lambda other: other.library != _ours.LIBRARY)


def _targets_of(result: Result, results: Sequence[Result]) -> Iterator[Target]:
    def against(other: Result | None, name: str, least: float, absent: tuple[str, ...] = ()) -> Target:
        ratio = None if other is None else result.rate / other.rate
        return Target(f"{result.model}, {result.call}", result.stream, name, least, ratio, absent)

    if result.call == _ours.BATCH:
        ran = {
            other.library
            for other in results
            if (other.stream, other.family) == (result.stream, result.family)
        }
        peer = fastest_peer(result, results)
        name = f"{peer.library} {peer.model}" if peer else "the fastest peer"
        yield against(peer, name, 20, tuple(library for library in PEERS if library not in ran))
    elif result.call == _ours.DICTS:
        if result.family == "plain":
            rust = fastest(result, results, lambda other: other.call == RUST)
            yield against(rust, "river's Rust tree", 2 if result.stream == "adult" else 1)
    elif result.call != _ours.TEXT:
        bare = fastest(
            result, results, lambda other: (other.model, other.call) == (result.model, _ours.BATCH)
        )
        if result.call == _ours.TWO_THREADS:
            yield against(bare, "one thread", 1.6)
        else:
            yield against(bare, "bare prequential", 0.8)
