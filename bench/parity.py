"""Each kind of parity: what it reaches, what it costs, and how it fares across workers."""

import functools
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

import feat
from bench import _output, _parity_price
from bench._claims import Claim, claims_table
from bench._output import Table, figure, percent
from bench._parity_workers import decide_apart

KINDS: dict[str, dict[str, Any]] = {
    "none": {"parity": None},
    "statistical": {},
    "horizon=5000": {"horizon": 5000},
    "ratio=0.8": {"ratio": 0.8},
    "budget=0.1": {"budget": 0.1},
    "blind": {"blind": True},
    "opportunity": {"parity": "opportunity"},
    "odds": {"parity": "odds"},
}
_TASK: dict[str, Any] = {"sensitive": "sex", "protected": "Female", "positive": ">50K"}
_LEARNED = 30_000  # rows, before a table is predicted or fairlearn is tested
_WINDOW, _DELAY = 5_000, 3_000
_N_WORKERS, _HISTORY = 16, 10_000
_DOCS = _output.ROOT / "docs"

Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Adult:
    X: Any
    y: Any
    deserving: Flags
    women: Flags

    @staticmethod
    def shuffled(seed: int) -> "Adult":
        table = feat.datasets.adult(shuffle=seed).to_arrow()
        income, sex = (np.array(table[name].to_pylist()) for name in ("income", "sex"))
        return Adult(table.drop_columns("income"), table["income"], income == ">50K", sex == "Female")

    def figures(self, granted: Flags) -> dict[str, float]:
        """Counted here from the decisions, which are those of the last rows, and not read from any books."""
        deserving, women = self.deserving[-len(granted) :], self.women[-len(granted) :]

        def gap(among: Any) -> float:
            return abs(granted[among & ~women].mean() - granted[among & women].mean())

        return {
            "accuracy": (granted == deserving).mean(),
            "granted": granted.mean(),
            "ratio": granted[women].mean() / granted[~women].mean(),
            "gap": gap(True),
            "true_positive_gap": gap(deserving),
            "false_positive_gap": gap(~deserving),
        }

    def prequential(self, kind: str) -> Flags:
        return feat.FairTree(**_TASK, **KINDS[kind]).prequential(self.X, self.y) == ">50K"

    def late(self, kind: str) -> Flags:
        stream = feat.Stream(self.X.append_column("income", self.y), target="income", **_TASK)
        report = feat.evaluate(feat.FairTree(**KINDS[kind]), stream, delay=_DELAY, predictions=True)
        assert report.predictions is not None
        return report.predictions["prediction"] == ">50K"

    def as_table(self, fits: bool) -> Flags:
        model = feat.FairTree(**_TASK)
        model.learn_many(self.X[:_LEARNED], self.y[:_LEARNED])
        if fits:
            model.fit_thresholds(self.X[:_LEARNED])
        return model.predict_many(self.X[_LEARNED:]) == ">50K"


def _mean(runs: Sequence[dict[str, float]]) -> dict[str, float]:
    return {name: float(np.mean([run[name] for run in runs])) for name in runs[0]}


def measure_kinds(shuffles: Sequence[Adult]) -> dict[str, dict[str, float]]:
    found = {kind: _mean([data.figures(data.prequential(kind)) for data in shuffles]) for kind in KINDS}
    for kind in ("opportunity", "odds"):
        found[f"{kind}, labels {_DELAY:,} rows late"] = _mean(
            [data.figures(data.late(kind)) for data in shuffles]
        )
    for name, fits in (("predict_many", False), ("fit_thresholds", True)):
        found[name] = _mean([data.figures(data.as_table(fits)) for data in shuffles])
    return found


def measure_horizon() -> dict[str, dict[str, float]]:
    bank, found = feat.datasets.bank().in_memory(), {}
    for kind in ("statistical", "horizon=5000"):
        report = feat.evaluate(feat.FairTree(**KINDS[kind]), bank, window=_WINDOW)
        whole = report.windows["discrimination"][1 : report.rows // _WINDOW]
        found[kind] = {"accuracy": report.accuracy, "worst_window": float(np.abs(whole).max())}
    return found


def _coded(table: pa.Table) -> pa.Table:
    columns = [column.combine_chunks() for column in table.columns]
    coded = [each.dictionary_encode() if pa.types.is_string(each.type) else each for each in columns]
    return pa.table(coded, table.column_names)


def measure_speed(data: Adult, n_turns: int) -> dict[str, float]:
    """Rows a second of CPU time, the best of turns that alternate. Categories come already coded."""
    X, y = _coded(data.X), data.y.combine_chunks().dictionary_encode()
    scores = np.random.default_rng(0).beta(0.5, 1.5, len(X))

    def fair(kind: str) -> None:
        feat.FairTree(**_TASK, **KINDS[kind]).prequential(X, y)

    calls: dict[str, Callable[[], Any]] = {
        **{kind: functools.partial(fair, kind) for kind in KINDS},
        "plain tree": lambda: feat.HoeffdingTree().prequential(X, y),
        "gate": lambda: feat.Gate(protected=True).decide_many(scores, data.women),
    }
    best = dict.fromkeys(calls, np.inf)
    for _ in range(n_turns):
        for name, call in calls.items():
            start = time.thread_time()
            call()
            best[name] = min(best[name], time.thread_time() - start)
    return {name: len(X) / seconds for name, seconds in best.items()}


def measure_workers(data: Adult) -> dict[str, dict[str, float]]:
    """The scorer learns the first rows. The rest are dealt in turn, or by group to half the workers."""
    model = feat.FairTree(**_TASK, record="decide")
    model.learn_many(data.X[:_HISTORY], data.y[:_HISTORY])
    X, women = data.X[_HISTORY:].combine_chunks(), data.women[_HISTORY:]
    turn = np.arange(len(X)) % _N_WORKERS
    apart = np.where(turn < _N_WORKERS // 2, turn, np.where(women, 8 + turn % 3, 11 + np.arange(len(X)) % 5))
    runs = {
        "In turn, never merging": (turn, None),
        "In turn, merging every 1,000 decisions of each": (turn, 1000),
        "In turn, merging every 1,000 decisions of all": (turn, 1000 // _N_WORKERS),
        "Half see one group only, never merging": (apart, None),
        "Half see one group only, merging every 1,000 of each": (apart, 1000),
        "Half see one group only, merging every 1,000 of all": (apart, 1000 // _N_WORKERS),
    }
    found = {}
    for name, (worker, every) in runs.items():
        shares = [np.flatnonzero(worker == each) for each in range(_N_WORKERS)]
        found[name] = data.figures(decide_apart(model, X, shares, every) == ">50K")
    return found


def measure_price(data: Adult) -> list[dict[str, Any]]:
    """All are judged on the rows after the first 30,000, where only FairTree goes on learning."""
    decisions = {("feat", kind): data.prequential(kind)[_LEARNED:] for kind in KINDS}
    decisions["feat", "fit_thresholds"] = data.as_table(fits=True)
    decisions |= _parity_price.fairlearn_decisions(data.X.to_pandas(), data.deserving, data.women, _LEARNED)
    results = []
    for (method, kind), granted in decisions.items():
        found = data.figures(granted)
        results.append({"method": method, "kind": kind, "reached": _reached(kind, found), **found})
    return results


def _reached(kind: str, found: dict[str, float]) -> str:
    gaps = {"opportunity": ["true_positive_gap"], "odds": ["true_positive_gap", "false_positive_gap"]}
    if kind == "ratio=0.8":
        return f"ratio {found['ratio']:.3f}"
    words = " and ".join(percent(found[name]) for name in gaps.get(kind.partition(",")[0], ["gap"]))
    return f"{words}, granting {percent(found['granted'])}%" if kind == "budget=0.1" else words


def claims_of(
    kinds: dict[str, Any], bank: dict[str, Any], speed: dict[str, float], workers: dict[str, Any]
) -> list[Claim]:
    def points(kind: str, name: str, **bound: Any) -> Claim:
        return Claim(f"Adult, {kind}: {name.replace('_', ' ')} %", 100 * kinds[kind][name], **bound)

    least = {"ratio=0.8": 85.2, "budget=0.1": 83.2, "blind": 84.2, "odds": 85.2, "fit_thresholds": 84.7}
    lost = bank["statistical"]["accuracy"] - bank["horizon=5000"]["accuracy"]
    return [
        Claim("Bank, horizon=5000: worst window %", 100 * bank["horizon=5000"]["worst_window"], most=1),
        Claim("Bank, horizon=5000: accuracy lost %", 100 * lost, most=0.3),
        *(points(kind, "accuracy", least=accuracy) for kind, accuracy in least.items()),
        *(points("ratio=0.8", "ratio", **bound) for bound in ({"least": 79}, {"most": 81})),
        *(points("budget=0.1", "granted", **bound) for bound in ({"least": 9.8}, {"most": 10.2})),
        points("budget=0.1", "gap", most=0.3),
        points("blind", "gap", most=0.5),
        points("odds", "true_positive_gap", most=1),
        points("odds", "false_positive_gap", most=1),
        points("fit_thresholds", "gap", most=1),
        *(
            Claim(
                f"{kind}: speed over FairTree's",
                speed[kind] / speed["statistical"],
                0.5 if kind == "blind" else 0.9,
            )
            for kind in list(KINDS)[2:]
        ),
        Claim("The gate's speed over the plain tree's", speed["gate"] / speed["plain tree"], least=1),
        *(
            Claim(f"{name}: gap %", 100 * run["gap"], most=0.5)
            for name, run in workers.items()
            if "never" not in name
        ),
    ]


def main(argv: Sequence[str] | None = None) -> int:
    parser = _output.make_parser("bench.parity", __doc__)
    parser.add_argument("--figure", action="store_true", help="also run fairlearn, and draw parity.png")
    args = parser.parse_args(argv)
    shuffles = [Adult.shuffled(seed) for seed in range(2 if args.quick else 10)]
    kinds, bank = measure_kinds(shuffles), measure_horizon()
    speed, workers = measure_speed(shuffles[0], 5 if args.quick else 25), measure_workers(shuffles[0])
    record: dict[str, Any] = {"kinds": kinds, "bank": bank, "speed": speed, "workers": workers}
    if args.figure:
        record["price"] = measure_price(shuffles[0])
        args.out.mkdir(parents=True, exist_ok=True)
        title = f"What each kind of parity costs, on Adult's last {len(shuffles[0].X) - _LEARNED:,} rows"
        _parity_price.draw(record["price"], title, (_DOCS if args.update_docs else args.out) / "parity.png")
    docs = [
        Table(
            f"FairTree on Adult, mean of {len(shuffles)} shuffles",
            ("Kind", "Accuracy %", "Gap in points", "Speed"),
            [
                (
                    kind,
                    percent(found["accuracy"]),
                    _reached(kind, found),
                    figure(speed.get(kind, np.nan) / speed["statistical"], ".2f"),
                )
                for kind, found in kinds.items()
            ],
        ),
        Table(
            "FairTree on Bank in date order, without duration",
            ("Kind", "Accuracy %", "Worst gap in 5,000 rows"),
            [
                (kind, percent(found["accuracy"]), percent(found["worst_window"]))
                for kind, found in bank.items()
            ],
        ),
        Table(
            f"{_N_WORKERS} worker processes on Adult",
            ("Rows are dealt", "Accuracy %", "Gap in points"),
            [(name, percent(found["accuracy"]), percent(found["gap"])) for name, found in workers.items()],
        ),
    ]
    claims = claims_of(kinds, bank, speed, workers)
    record["targets"] = [claim.record() for claim in claims]
    _output.publish("parity", args, [*docs, claims_table(claims)], record, _DOCS / "parity-results.md", docs)
    return int(args.check and not all(claim.met for claim in claims))


if __name__ == "__main__":
    sys.exit(main())
