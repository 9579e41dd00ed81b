"""Whether parity on a stream helps the right people: resilience to random bias, beside random relabelling."""

import sys
from collections.abc import Sequence

from bench import _output
from feat.studies._loading import load_datasets
from feat.studies._sdb_streams import stream_records, stream_table

_DATASETS = ("adult", "german", "singles")


def main(argv: Sequence[str] | None = None) -> int:
    args = _output.make_parser("bench.stream_resilience", __doc__, has_targets=False).parse_args(argv)
    notes: list[str] = []
    streams = load_datasets(["adult"] if args.quick else None, _DATASETS, notes)
    for note in notes:
        _output.progress(note)
    seeds = 2 if args.quick else 10
    records = [record for name, stream in streams.items() for record in stream_records(name, stream, seeds)]
    text = stream_table(records)
    table = _output.Table(
        f"{text.title}, mean ± standard deviation of {seeds} shuffles", text.columns, text.rows
    )
    shown = [row[1:] for row in table.rows if row[0] == "adult" and row[1] not in ("ht+rr", "feat+rr")]
    adult = _output.Table(f"Adult, in percent, over {seeds} shuffles", table.header[1:], shown)
    page = _output.PAGE.with_name("sdb-paper.md")
    _output.publish("stream_resilience", args, [table], {"results": records}, page, docs=[adult])
    return 0


if __name__ == "__main__":
    sys.exit(main())
