"""What the throughput suite runs, and in which order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from bench import _machine, _ours
from bench._moa import Moa
from bench._output import progress
from bench._peers import PythonPeer, River, Samlb
from bench._settings import FAMILIES, FAMILY_OF, Settings
from bench._timing import Effort, MissingPeerError, Result, row_latency
from bench._workloads import MAIN, Workload, numeric
from feat import InputError

Peer = Moa | PythonPeer
PEERS: dict[str, Callable[[], Peer]] = {"moa": Moa, "river": River, "samlb": Samlb}

# The peers' forests, and river's adaptive tree, which is Python, would take an hour over whole streams.
_FOREST_ROWS = {"wide": 2_000, "many-class": 5_000}
_OTHER_FOREST_ROWS = 30_000
_PYTHON_TREE_ROWS = {"wide": 500, "many-class": 2_000}
_OTHER_PYTHON_TREE_ROWS = 10_000

_ROUNDS = 3
_SCALING_BASE = {"rows": 100_000, "features": 20, "classes": 2}
_SCALING_STEPS = {"rows": (100_000, 300_000, 1_000_000), "features": (10, 30, 100), "classes": (2, 6, 20)}


@dataclass
class Suite:
    models: Sequence[str]
    quick: bool
    peers: list[Peer] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    latency: list[dict[str, Any]] = field(default_factory=list)
    scaling: list[dict[str, Any]] = field(default_factory=list)
    missing: dict[str, str] = field(default_factory=dict)

    def find_peers(self, names: Sequence[str]) -> None:
        for name in names:
            try:
                self.peers.append(PEERS[name]())
            except MissingPeerError as error:
                self._note_missing(name, error)

    def run_throughput(self, stream: str) -> None:
        try:
            whole = Workload.named(stream)
        except (InputError, OSError) as error:
            self._note_missing(stream, error)
            return
        if self.quick:
            whole = whole.head(max(whole.n_rows // 10, min(whole.n_rows, 500_000 // whole.X.num_columns)))
        # A shared machine's speed drifts over seconds, so every learner gets turns that are far apart.
        n_rounds = _ROUNDS if stream in MAIN and not self.quick else 1
        for family, members in list(FAMILIES.items()) * n_rounds:
            if models := [model for model in members if model in self.models]:
                limit = self._shortened(_FOREST_ROWS.get(stream, _OTHER_FOREST_ROWS))
                self._run_family(family, models, whole.head(limit) if family == "forest" else whole)

    def run_latency(self) -> None:
        progress("latency")
        whole = Workload.named("adult")
        whole = whole.head(self._shortened(whole.n_rows))
        for family, members in FAMILIES.items():
            work = whole if family == "plain" else whole.head(_OTHER_PYTHON_TREE_ROWS)
            if models := [model for model in members if model in self.models]:
                rows = work.dicts()
                for name in models:
                    self._add_latency(_ours.LIBRARY, name, _ours.make(name, work), rows, work.labels)
                for peer in self.peers:
                    if isinstance(peer, PythonPeer):
                        model = peer.make(family, Settings.of(family, work.X.num_columns))
                        name = type(model).__name__.removesuffix("Classifier")
                        self._add_latency(peer.name, name, model, work.coded_dicts, work.coded_labels)

    def run_scaling(self) -> None:
        for axis, steps in _SCALING_STEPS.items():
            progress(f"cost against {axis}")
            for step in steps:
                shape = _SCALING_BASE | {axis: step}
                shape["rows"] = self._shortened(shape["rows"])
                work = Workload(axis, numeric(shape["rows"], shape["features"], shape["classes"]))
                for model in self.models:
                    effort = Effort(1 if FAMILY_OF[model] == "forest" else 2, 0.1)
                    result = _ours.run(model, _ours.BATCH, work, effort)
                    self.scaling.append(
                        {"axis": axis, "model": model, "ns_per_row": 1e9 / result.rate} | shape
                    )

    def _run_family(self, family: str, models: Sequence[str], work: Workload) -> None:
        effort = Effort(2, 0.2) if self.quick else Effort(3, 1) if work.name in MAIN else Effort(2, 0.5)
        for model in models:
            for call in _calls(model, work.name):
                self._add(_ours.run(model, call, work, effort))
        settings = Settings.of(family, work.X.num_columns)
        for peer in self.peers:
            rows = work
            if (peer.name, family) == ("river", "adaptive"):
                rows = work.head(self._shortened(_PYTHON_TREE_ROWS.get(work.name, _OTHER_PYTHON_TREE_ROWS)))
            try:
                self._add(peer.run(family, rows, settings, effort))
            except MissingPeerError as error:
                self._note_missing(f"{peer.name} ({family}, {work.name})", error)

    def _shortened(self, rows: int) -> int:
        return rows // 10 if self.quick else rows

    def _add(self, result: Result) -> None:
        for position, earlier in enumerate(self.results):
            if _identity(earlier) == _identity(result):
                self.results[position] = replace(result, passes=[*earlier.passes, *result.passes])
                break
        else:
            self.results.append(result)
        progress(
            f"{result.stream}: {result.library} {result.model} ({result.call}) {result.rate:,.0f} rows/s"
        )

    def _add_latency(self, library: str, name: str, model: Any, rows: list[Any], labels: list[Any]) -> None:
        self.latency.append(
            {"library": library, "model": name, "rows": len(rows)} | row_latency(model, rows, labels)
        )

    def _note_missing(self, name: str, error: Exception) -> None:
        self.missing[name] = str(error)
        progress(f"{name} is missing: {error}")


def _identity(result: Result) -> tuple[str, ...]:
    return result.stream, result.library, result.model, result.call


def _calls(model: str, stream: str) -> list[str]:
    calls = [_ours.BATCH]
    if stream in MAIN:
        if model == "ht":
            calls += [_ours.TEXT, _ours.DICTS]
        if model == "feat":
            calls.append(_ours.EVALUATE)
        if model == "fairforest" and _machine.usable_cores() > 1:
            calls.append(_ours.TWO_THREADS)
    return calls
