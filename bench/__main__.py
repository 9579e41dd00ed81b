"""Run the benchmarks, each part in a process of its own, and list the targets that were missed."""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from bench import _machine, _options, _output
from bench._output import Table


@dataclass(frozen=True)
class Part:
    module: str
    options: tuple[str, ...] = ()  # those of `_SHARED` that it takes
    timed: bool = True  # so it needs the machine to itself
    usual: bool = True  # so it runs unless others are named


_NARROWING = ("streams", "models", "peers")
_SHARED = (*_NARROWING, "base", "no-chart")
PARTS = {
    "throughput": Part("throughput", _NARROWING),
    "classic": Part("classic", (*_NARROWING, "no-chart")),
    "speedup": Part("speedup", ("streams", "models", "base")),
    "latency": Part("latency", ("models", "peers")),
    "service": Part("service"),
    "parity": Part("parity"),
    "file": Part("file_scale"),
    "evaluation": Part("evaluation"),
    "costs": Part("costs"),
    "recovery": Part("recovery", timed=False),
    "accuracy": Part("accuracy", timed=False),
    "fairness": Part("fairness", timed=False),
    "feat_paper": Part("feat_paper", timed=False),
    "stream_resilience": Part("stream_resilience", timed=False),
    "study": Part("study", usual=False),
    "scaling": Part("scaling", ("models",), usual=False),
    "memory_cap": Part("memory_cap", usual=False),
    "threshold_optimizer": Part("threshold_optimizer", usual=False),
}


@dataclass(frozen=True)
class Outcome:
    name: str
    seconds: float
    status: int
    targets: list[dict[str, Any]]
    missing: list[str]

    @property
    def unmet(self) -> list[dict[str, Any]]:
        return [target for target in self.targets if target["status"] != "met"]


def run(name: str, args: argparse.Namespace) -> Outcome:
    part = PARTS[name]
    command = [sys.executable, "-m", f"bench.{part.module}", "--out", str(args.out)]
    for option in ("quick", "update-docs", *part.options):
        value = getattr(args, option.replace("-", "_"))
        if isinstance(value, list):
            value = ",".join(value) or "none"
        command += [] if not value else [f"--{option}"] if value is True else [f"--{option}", value]
    saved = args.out / f"{part.module}.json"
    saved.unlink(missing_ok=True)  # or an earlier run's verdicts would pass for this one's
    _output.progress(f"== {name}")
    start = time.perf_counter()
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    seconds = time.perf_counter() - start
    saved.with_suffix(".md").write_text(done.stdout, encoding="utf-8")
    print(f"## {name}\n\n{done.stdout}", flush=True)
    record = json.loads(saved.read_text(encoding="utf-8")) if saved.exists() else {}
    return Outcome(name, seconds, done.returncode, record.get("targets", []), list(record.get("missing", ())))


def _summary(outcomes: Sequence[Outcome]) -> list[Table]:
    parts = [
        (
            each.name,
            f"{each.seconds:.0f}",
            f"{len(each.targets) - len(each.unmet)} of {len(each.targets)}" if each.targets else "",
            f"FAILED with status {each.status}" if each.status else "done",
            ", ".join(each.missing),
        )
        for each in outcomes
    ]
    unmet = [(each.name, *_described(target)) for each in outcomes for target in each.unmet]
    return [
        Table("Targets not met", ("Part", "What", "Measured", "Target", "Status"), unmet),
        Table("Parts", ("Part", "Seconds", "Targets met", "Run", "Missing"), parts),
    ]


def _described(target: dict[str, Any]) -> tuple[str, ...]:
    bound = f"≥ {target['least']:g}" if target["most"] is None else f"≤ {target['most']:g}"
    return target["what"], _output.figure(target["value"], ".2f"), bound, target["status"]


def _arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _output.make_parser("bench", __doc__)
    _options.add(parser, *_SHARED)
    extra = ", ".join(name for name, part in PARTS.items() if not part.usual)
    text = f"any of {', '.join(PARTS)} (default: all but {extra}; or those that the options above narrow)"
    parser.add_argument("--parts", type=_options.some_of(PARTS), metavar="A,B", help=text)
    args = _options.parse(parser, argv)
    if args.parts is None:
        given = {option for option in _NARROWING if getattr(args, option) is not None}
        args.parts = [name for name, part in PARTS.items() if part.usual and given <= set(part.options)]
    return args


def main(argv: Sequence[str] | None = None) -> int:
    args = _arguments(argv)
    args.out.mkdir(parents=True, exist_ok=True)
    outcomes = [run(name, args) for name in args.parts if PARTS[name].timed]
    with ThreadPoolExecutor(_machine.usable_cores()) as pool:
        outcomes += pool.map(lambda name: run(name, args), [n for n in args.parts if not PARTS[n].timed])
    _output.show(_summary(outcomes))
    return int(any(each.status or (args.check and each.unmet) for each in outcomes))


if __name__ == "__main__":
    sys.exit(main())
