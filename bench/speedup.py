"""This checkout's rate over an earlier commit's. Two processes take turns on the same rows."""

import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from bench import _builds, _machine, _options, _output
from bench._claims import Claim, claims_table
from bench._ours import BATCH, DICTS, OBJECTS, TEXT, TWO_THREADS
from bench._output import Table, figure, percent
from bench._timing import Effort, Result
from bench._workloads import MAIN

BASE = "f6551f9"
_ACCURACY_MARGIN = 0.5  # points
_TWO_THREADS_GAIN = 1.5
_LONG_PASS = 1.0  # seconds; a pass as long as this is steady, and needs fewer turns


@dataclass(frozen=True)
class Work:
    model: str
    stream: str
    least: float
    call: str = BATCH
    rows: int = sys.maxsize

    def __str__(self) -> str:
        return f"{self.model} on {self.stream}" + f" ({self.call})" * (self.call != BATCH)


_ON_MAIN = {"ht": 2.3, "hat": 2, "feat": 2, "fairtree": 0.6, "fairtree, logistic": 1.4}
WORK = [
    *(Work(model, stream, least) for stream in MAIN for model, least in _ON_MAIN.items()),
    *(Work("fairforest", stream, 1.5, rows=200_000) for stream in MAIN),
    Work("fairforest", "wide", 4, rows=10_000),
    Work("ht", "adult", 2, TEXT),
    Work("ht", "adult", 2, OBJECTS),
    Work("ht", "adult", 1.7, DICTS),
    Work("ht", "big", 2.3),
    Work("ht", "many-class", 2),
    Work("ht", "airlines-no-flight", 1.5),
]


def by_turns(sides: Sequence[Callable[[Effort], Result]], turns: int, effort: Effort) -> list[Result]:
    """Each side's result with the passes of all its turns. A slow spell of the machine falls on all."""
    found = [side(effort) for side in sides]
    for _ in range(min(turns, 2) - 1 if min(found[0].passes) > _LONG_PASS else turns - 1):
        found = [
            replace(earlier, passes=[*earlier.passes, *side(effort).passes])
            for earlier, side in zip(found, sides, strict=True)
        ]
    return found


def claims(work: Work, results: Sequence[Result]) -> Iterator[Claim]:
    """`results` are the old, the new and perhaps the new on two threads, or else none."""
    old, new, *threaded = results or (None, None)
    yield Claim(f"{work}: rate over the base's", new.rate / old.rate if old and new else math.nan, work.least)
    if old and new:
        if work.call == BATCH:
            yield Claim(f"{work}: accuracy gained", 100 * (new.accuracy - old.accuracy), -_ACCURACY_MARGIN)
        for result in filter(None, threaded):
            yield Claim(f"{work}: two threads over one", result.rate / new.rate, _TWO_THREADS_GAIN)


def _table(found: dict[Work, list[Result]]) -> Table:
    rows = [
        (
            str(work),
            figure(new.rows),
            figure(old.rate / 1000),
            figure(new.rate / 1000),
            figure(new.rate / old.rate, ".2f"),
            figure(work.least, "g"),
            f"{percent(old.accuracy)} → {percent(new.accuracy)}",
            f"{figure(old.nodes)} → {figure(new.nodes)}",
        )
        for work, (old, new, *_) in found.items()
    ]
    header = ("Work", "Rows", "Base", "Now", "Ratio", "At least", "Accuracy %", "Nodes")
    return Table("Thousands of rows a second", header, rows)


def main(argv: Sequence[str] | None = None) -> int:
    parser = _output.make_parser("bench.speedup", __doc__)
    _options.add(parser, "streams", "models", "base")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine; leaves out two threads")
    args = _options.parse(parser, argv)
    chosen = [w for w in WORK if _options.wants(args, streams=w.stream, models=w.model)]
    effort = Effort(
        1, 0.03 if args.quick else 0.08, time.process_time if args.cpu_time else time.perf_counter
    )
    threads = _machine.usable_cores() > 1 and not args.cpu_time
    base = args.base or BASE
    found: dict[Work, list[Result]] = {}
    missing: dict[str, str] = {}
    try:
        folder = Path(base) if Path(base).is_dir() else _builds.built(base)
        with _builds.worker(folder) as old, _builds.worker(_output.ROOT) as new:
            for whole in _options.workloads(dict.fromkeys(w.stream for w in chosen), args.quick, missing):
                for work in (w for w in chosen if w.stream == whole.name):
                    _output.progress(str(work))
                    job = work.model, work.call, whole.head(work.rows)
                    found[work] = by_turns([old(*job), new(*job)], 2 if args.quick else 4, effort)
                    if threads and work.model == "fairforest" and work.stream in MAIN:
                        found[work] += by_turns([new(work.model, TWO_THREADS, job[2])], 4, effort)
    except _builds.BuildError as error:
        missing[base] = f"{error} --base takes another commit, or a folder in which one is built."
    checked = [claim for work in chosen for claim in claims(work, found.get(work, []))]
    record = {
        "base": base,
        "results": {str(work): [result.record() for result in each] for work, each in found.items()},
        "targets": [claim.record() for claim in checked],
        "missing": missing,
    }
    tables = [_table(found), claims_table(checked), _output.missing_table(missing)]
    _output.publish("speedup", args, tables, record, docs=[])
    return int(args.check and not all(claim.met for claim in checked))


if __name__ == "__main__":
    sys.exit(main())
