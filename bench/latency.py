"""The time to predict and then learn one dict of Adult, beside river's and samlb's."""

import sys
from collections.abc import Sequence

import feat
from bench import _machine, _options, _ours, _output
from bench._output import Table, figure
from bench._peers import PythonPeer
from bench._settings import FAMILIES, Settings
from bench._timing import row_latency
from bench._workloads import Workload


def main(argv: Sequence[str] | None = None) -> int:
    parser = _output.make_parser("bench.latency", __doc__, has_targets=False)
    _options.add(parser, "models", "peers")
    args = _options.parse(parser, argv)
    args.peers = [name for name in ("river", "samlb") if _options.wants(args, peers=name)]
    missing: dict[str, str] = {}
    peers = [peer for peer in _options.peers(args, missing) if isinstance(peer, PythonPeer)]
    work = Workload.named("adult", 2_000 if args.quick else 20_000)
    rows, found = work.dicts(), {}
    for family in ("plain", "adaptive", "forest"):
        models = [m for m in FAMILIES[family] if m in feat.MODEL_NAMES and _options.wants(args, models=m)]
        for name in models:
            found[f"`{name}`"] = row_latency(_ours.make(name, work), rows, work.labels)
        for peer in peers if models else ():
            model = peer.make(family, Settings.of(family, work), work)
            name = f"{peer.name} {type(model).__name__.removesuffix('Classifier')}"
            found[name] = row_latency(model, work.coded_dicts, work.coded_labels)
    lines = [(name, *(figure(time, ".1f") for time in times.values())) for name, times in found.items()]
    table = Table(
        "`predict_one` + `learn_one`, in microseconds", ("Learner", "Median", "99th percentile"), lines
    )
    machine = _machine.describe({peer.name: peer.version for peer in peers})
    record = {"machine": machine, "rows": work.n_rows, "results": found, "missing": missing}
    _output.publish("latency", args, [table, _output.missing_table(missing)], record)
    return 0


if __name__ == "__main__":
    sys.exit(main())
