"""A hundred million drifting rows under a memory cap of 8 MB: size, process memory and speed by tenths."""

import mmap
import resource
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

import feat
import feat.generators
from bench import _output
from bench._claims import Claim, claims_table
from bench._output import Table, figure, percent

MODELS = ("hat", "fairtree")


@dataclass
class Tenth:
    """Sizes are the highest seen, looking after every batch."""

    rows: int = 0
    correct: int = 0
    seconds: float = 0
    nodes: int = 0
    model_bytes: int = 0
    process_bytes: int = 0


def measure(name: str, rows: int, cap: int) -> list[Tenth]:
    # One concept a tenth, so that the tenths are alike, and long enough for the tree to reach the cap.
    period = rows // 10
    stream = feat.generators.abrupt(rows=rows, period=period, n_features=20)
    model = feat.make(name, max_bytes=cap, seed=0, **stream.task.arguments())
    tenths = [Tenth() for _ in range(10)]
    for batch in stream.batches():
        tenth = tenths[model.n_rows // period]
        labels = batch.labels.mapped(batch.labels.values, -1, np.int64)
        start = time.perf_counter()
        predictions = model.prequential(batch.features, labels)
        tenth.seconds += time.perf_counter() - start
        tenth.rows += len(batch)
        tenth.correct += int(np.sum(predictions == labels))
        tenth.nodes = max(tenth.nodes, model.n_nodes)
        tenth.model_bytes = max(tenth.model_bytes, model.n_bytes)
        tenth.process_bytes = max(tenth.process_bytes, _process_bytes())
    return tenths


def claims(name: str, tenths: Sequence[Tenth], cap: int) -> list[Claim]:
    share = 100 * max(tenth.model_bytes for tenth in tenths) / cap
    early, late = (max(tenth.process_bytes for tenth in part) for part in (tenths[:2], tenths[2:]))
    second, last = (tenth.seconds / tenth.rows for tenth in (tenths[1], tenths[-1]))
    return [
        Claim(f"{name}: highest n_bytes, % of the cap", share, most=100),
        Claim(f"{name}: the same, to show that the cap was reached", share, least=80),
        Claim(f"{name}: growth of the process after the second tenth, %", 100 * (late / early - 1), most=5),
        Claim(f"{name}: time of the last tenth over the second's", last / second, most=2),
    ]


def _process_bytes() -> int:
    """Resident memory now on Linux, and its peak so far on macOS."""
    statm = Path("/proc/self/statm")
    if statm.exists():
        return int(statm.read_text().split()[1]) * mmap.PAGESIZE
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _table(name: str, tenths: Sequence[Tenth], cap: int) -> Table:
    rows = [
        (
            str(number),
            figure(tenth.rows / tenth.seconds / 1000),
            percent(tenth.correct / tenth.rows),
            figure(tenth.nodes),
            figure(tenth.model_bytes),
            figure(tenth.process_bytes, ".1f", 1e-6),
        )
        for number, tenth in enumerate(tenths, 1)
    ]
    title = f"{name}: {sum(tenth.rows for tenth in tenths):,} rows under {cap:,} bytes"
    return Table(title, ("Tenth", "1,000 rows/s", "Accuracy %", "Nodes", "n_bytes", "Process MB"), rows)


def main(argv: Sequence[str] | None = None) -> int:
    parser = _output.make_parser("bench.memory_cap", __doc__)
    parser.add_argument("--models", nargs="+", default=MODELS, choices=feat.MODEL_NAMES, metavar="NAME")
    args = parser.parse_args(argv)
    rows, cap = (5_000_000, 400_000) if args.quick else (100_000_000, 8_000_000)
    found = {}
    for name in args.models:
        _output.progress(name)
        found[name] = measure(name, rows, cap)
    checked = [claim for name, tenths in found.items() for claim in claims(name, tenths, cap)]
    tables = [claims_table(checked), *(_table(name, tenths, cap) for name, tenths in found.items())]
    results = {name: list(map(asdict, tenths)) for name, tenths in found.items()}
    record = {"max_bytes": cap, "results": results, "targets": [claim.record() for claim in checked]}
    ends = [(name, *table.rows[i]) for name, table in zip(found, tables[1:], strict=True) for i in (1, -1)]
    summary = Table("The second tenth and the last", ("Model", *tables[1].header), ends)
    _output.publish("memory_cap", args, tables, record, docs=[summary])
    return int(args.check and not all(claim.met for claim in checked))


if __name__ == "__main__":
    sys.exit(main())
