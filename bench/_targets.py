"""The speed targets, each a ratio between two results of one run over the same rows."""

import math
from collections.abc import Callable, Iterator, Sequence

from bench import _ours
from bench._claims import Claim
from bench._peers import RUST
from bench._timing import Result
from bench._workloads import MAIN

PEERS = ("MOA", "river", "samlb")
_TIMES_THE_PEER = {"ht": 30, "hat": 30, "feat": 30}


def targets(results: Sequence[Result]) -> list[Claim]:
    ours = [result for result in results if result.library == _ours.LIBRARY and result.stream in MAIN]
    return [claim for result in ours for claim in _targets_of(result, results)]


def fastest(result: Result, results: Sequence[Result], where: Callable[[Result], bool]) -> Result | None:
    """The fastest that meets `where`, among learners of the same family on the same rows."""
    terms = result.stream, result.family, result.rows
    alike = [other for other in results if (other.stream, other.family, other.rows) == terms]
    return max(filter(where, alike), key=lambda other: other.rate, default=None)


def fastest_peer(result: Result, results: Sequence[Result]) -> Result | None:
    return fastest(result, results, lambda other: other.library != _ours.LIBRARY)


def _targets_of(result: Result, results: Sequence[Result]) -> Iterator[Claim]:
    def against(other: Result | None, name: str, least: float, absent: tuple[str, ...] = ()) -> Claim:
        ratio = math.nan if other is None else result.rate / other.rate
        return Claim(
            f"{result.model}, {result.call}, on {result.stream}: over {name}", ratio, least, absent=absent
        )

    if result.call == _ours.BATCH and result.model in _TIMES_THE_PEER:
        ran = {
            other.library
            for other in results
            if (other.stream, other.family) == (result.stream, result.family)
        }
        peer = fastest_peer(result, results)
        name = f"{peer.library} {peer.model}" if peer else "the fastest peer"
        absent = tuple(library for library in PEERS if library not in ran)
        yield against(peer, name, _TIMES_THE_PEER[result.model], absent)
    elif result.call == _ours.DICTS:
        if result.family == "plain":
            rust = fastest(result, results, lambda other: other.call == RUST)
            yield against(rust, "river's Rust tree", 2 if result.stream == "adult" else 1)
    elif result.call == _ours.EVALUATE:
        bare = fastest(
            result, results, lambda other: (other.model, other.call) == (result.model, _ours.BATCH)
        )
        yield against(bare, "bare prequential", 0.8)
