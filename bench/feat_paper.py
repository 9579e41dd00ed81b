"""Time the FEAT paper's study, and make the tables of docs/feat-paper.md and the figure docs/tradeoff.png."""

import math
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from scipy.optimize import brentq

import feat
from bench import _output
from bench._claims import Claim, claims_table
from feat.studies import feat_paper

_PAGE = _output.ROOT / "docs" / "feat-paper.md"
_DRAWN = ("ht", "hat", "kamiran", "faht", "faht+", "feat-", "feat", "fei", "fairtree", "fairforest")
_TARGET_SECONDS = 120
_ROUNDING = 0.005  # the paper prints correlations to two places


def implied_gap(protected_rate: float, protected_share: float, correlation: float) -> float:
    """The discrimination at which being protected and being granted have this correlation."""

    def excess(gap: float) -> float:
        granted = protected_rate + (1 - protected_share) * gap
        return (
            gap * math.sqrt(protected_share * (1 - protected_share) / (granted * (1 - granted))) + correlation
        )

    return brentq(excess, 0, 0.5)


def _implied_gaps(records: Sequence[dict[str, Any]]) -> _output.Table:
    papers = {(record["dataset"], record["method"]): record["published"] for record in records}
    rows = []
    for record in records:
        if "mcnemar" not in record:
            continue
        (both, first), (second, neither) = record["published"]["mcnemar"]["table"]
        n_protected = both + first + second + neither
        for method, granted in (
            (record["mcnemar"]["baseline"], both + first),
            (record["method"], both + second),
        ):
            paper, rate = papers[record["dataset"], method], granted / n_protected
            correlation = paper["pearson"]["sensitive_predicted"]
            low, high = (
                implied_gap(rate, n_protected / record["rows"], correlation + slack)
                for slack in (_ROUNDING, -_ROUNDING)
            )
            ranges = (f"{100 * (low + base):.1f} to {100 * (high + base):.1f}" for base in (0, rate))
            rows.append((record["dataset"], method, _output.percent(paper["discrimination"]), *ranges))
    header = ("Data", "Method", "Published discrimination", "Implied gap", "Implied privileged rate")
    return _output.Table("What the paper's Tables 2 and 3 imply", header, rows)


def _measured(tables: Sequence[_output.Table]) -> _output.Table:
    """The paper's Tables 4 and 1 as one, with each method once."""
    parts = [t for t in tables if t.title.endswith(("Table 4: baselines", "Table 1: splitting criteria"))]
    rows = {(data := t.title.partition(",")[0], row[0]): (data, *row[:6]) for t in parts for row in t.rows}
    return _output.Table("Tables 1 and 4", ("Data", *parts[0].header[:6]), list(rows.values()))


def main(argv: Sequence[str] | None = None) -> int:
    args = _output.make_parser("bench.feat_paper", __doc__).parse_args(argv)
    seeds = 2 if args.quick else 10
    started = time.perf_counter()
    study = feat_paper.run(["adult"] if args.quick else None, seeds)
    seconds = time.perf_counter() - started
    for note in study.notes:
        _output.progress(note)
    whole = not args.quick and not study.notes
    if args.update_docs and not whole:
        raise SystemExit("The docs need both data sets.")

    claim = Claim("Seconds for the whole study", seconds if whole else math.nan, most=_TARGET_SECONDS)
    tables = [_output.Table(table.title, table.columns, table.rows) for table in study.tables()]
    implied = _implied_gaps(study.records())
    docs = [_measured(tables), replace(implied, rows=[r for r in implied.rows if r[1] in ("faht", "feat")])]
    record = {"seconds": seconds, "records": study.records(), "targets": [claim.record()]}
    _output.publish("feat_paper", args, [*tables, implied, claims_table([claim])], record, _PAGE, docs)

    figure = feat.compare(_DRAWN, feat.datasets.adult(), seeds=seeds).plot()
    figure.savefig((_PAGE.parent if args.update_docs else args.out) / "tradeoff.png", dpi=130)
    return int(args.check and not claim.met)


if __name__ == "__main__":
    sys.exit(main())
