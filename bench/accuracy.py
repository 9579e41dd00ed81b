"""The accuracy of the default learner, with and without its fast expert, beside what it must beat."""

import math
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import feat
from bench import _output
from bench._claims import Claim, claims_table
from bench._output import Table, figure

_DELAY = 200
_QUICK_ROWS = 5_000
_REPEAT, _LOGISTIC, _STEADY, _TREE, _FOREST = _COLUMNS = (
    "Last label",
    "Logistic leaves",
    "`recent=False`",
    "`FairTree`",
    "`FairForest`",
)
_MODELS: dict[str, Callable[[], Any]] = {
    _LOGISTIC: lambda: feat.FairTree(parity=None, leaf_prediction="logistic"),
    _STEADY: lambda: feat.FairTree(parity=None, recent=False),
    _TREE: lambda: feat.FairTree(parity=None),
    _FOREST: lambda: feat.FairForest(parity=None),
}

Found = dict[tuple[str, int], dict[str, float]]  # percent, by stream and delay, and then by column


def _stream(X: NDArray[Any], y: NDArray[Any]) -> feat.Stream:
    return feat.Stream({f"x{j}": column for j, column in enumerate(X.T)} | {"y": y.astype(int)}, target="y")


def weak_features() -> feat.Stream:
    """Each of 500 normal columns is shifted by a tenth in one class."""
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 10_000)
    return _stream(rng.normal(size=(len(y), 500)) + y[:, None] / 10, y)


def nested_rule(n_phases: int) -> feat.Stream:
    """Two tests pick one of three rules, and 5% of labels are wrong. Each phase moves it to other columns."""
    rng = np.random.default_rng(0)
    X = rng.random((40_000, 10))
    shifts = 3 * (np.arange(len(X)) * n_phases // len(X))
    a, b, c, d, e, f = (X[np.arange(len(X)), (j - shifts) % 10] for j in range(6))
    y = np.select([a > 0.6, d > 0.3], [b > c, e > 0.7], b * f < 0.3)
    return _stream(X, y ^ (rng.random(len(X)) < 0.05))


def postcodes() -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Each of 30,000 has its own rate of positive labels."""
    rng = np.random.default_rng(0)
    codes = rng.integers(30_000, size=300_000)
    return codes, rng.logistic(size=len(codes)) < rng.normal(scale=1.5, size=30_000)[codes]


def running_mean_accuracy(codes: NDArray[np.int64], y: NDArray[np.bool_]) -> float:
    """Of predicting the commoner label among the earlier rows of the same postcode."""
    leads, n_right = [0] * (int(codes.max()) + 1), 0
    for code, label in zip(codes.tolist(), y.tolist(), strict=True):
        n_right += (leads[code] > 0) == label
        leads[code] += 1 if label else -1
    return 100 * n_right / len(y)


def _postcode_stream() -> feat.Stream:
    codes, y = postcodes()
    return feat.Stream({"postcode": codes, "y": y}, target="y", categorical=["postcode"])


# Each stream, with the least that FairTree must reach.
_CLASSIC: dict[str, tuple[Callable[[], feat.Stream], float]] = {
    "Elec2": (feat.datasets.elec2, 93.5),
    "Weather": (feat.datasets.weather, 79.7),
    "Covertype": (lambda: feat.datasets.covertype().head(100_000), 94.0),
    "Airlines": (lambda: feat.datasets.airlines().head(200_000), 70.0),
}
_STREAMS: dict[str, tuple[Callable[[], feat.Stream], float | None]] = {
    **_CLASSIC,
    "500 weak features": (weak_features, 83),
    "Nested rule": (lambda: nested_rule(1), 89),
    "Nested rule, moving": (lambda: nested_rule(4), 85),
    "30,000 postcodes": (_postcode_stream, None),
    "`interactions`": (lambda: feat.generators.interactions(seed=0, rows=100_000), None),
    "`random_rbf`": (lambda: feat.generators.random_rbf(seed=0, rows=50_000), None),
}


def measure(stream: feat.Stream, delay: int) -> dict[str, float]:
    labels = np.asarray(stream.to_arrow()[stream.target].to_pylist())
    found = {_REPEAT: float(np.sum(labels[delay + 1 :] == labels[: -delay - 1]) / len(labels))}
    with warnings.catch_warnings():  # that logistic leaves keep few postcodes, and that classes come late
        warnings.simplefilter("ignore", feat.FeatWarning)
        for name, make in _MODELS.items():
            found[name] = feat.evaluate(make(), stream, delay=delay, scores=False).accuracy
    return {name: 100 * value for name, value in found.items()}


def claims(found: Found, running_mean: float) -> Iterator[Claim]:
    def value(stream: str, column: str, delay: int = 0) -> float:
        return found.get((stream, delay), {}).get(column, math.nan)

    for name, (_, least) in _STREAMS.items():
        if least is not None:
            yield Claim(f"{name}: FairTree", value(name, _TREE), least)
        lead = value(name, _FOREST) - value(name, _TREE)
        yield Claim(f"{name}: the forest's lead", lead, 1 if name.startswith("`") else -0.1)
    for name in _CLASSIC:
        lead = value(name, _TREE, _DELAY) - value(name, _LOGISTIC, _DELAY)
        yield Claim(f"{name}, labels late: lead over logistic leaves", lead, 0)
    lead = value("30,000 postcodes", _TREE) - running_mean
    yield Claim("30,000 postcodes: lead over a running mean for each", lead, -0.5)


def _table(title: str, found: Found, delay: int) -> Table:
    rows = [
        (name, *(figure(each[column], ".1f") for column in _COLUMNS))
        for (name, its_delay), each in found.items()
        if its_delay == delay
    ]
    return Table(title, ("Stream", *_COLUMNS), rows)


def main(argv: Sequence[str] | None = None) -> int:
    args = _output.make_parser("bench.accuracy", __doc__).parse_args(argv)
    n_rows = _QUICK_ROWS if args.quick else sys.maxsize
    found: Found = {}
    missing = {}
    for name, (open_stream, _) in _STREAMS.items():
        _output.progress(name)
        try:
            stream = open_stream().head(n_rows).in_memory()
        except (feat.InputError, OSError) as error:
            missing[name] = str(error)
            continue
        for delay in (0, _DELAY) if name in _CLASSIC else (0,):
            found[name, delay] = measure(stream, delay)
    codes, labels = postcodes()
    checked = list(claims(found, running_mean_accuracy(codes[:n_rows], labels[:n_rows])))
    docs = [
        _table("Test-then-train accuracy in percent, without parity", found, 0),
        _table(f"With each label {_DELAY} rows late", found, _DELAY),
    ]
    record = {
        "results": [{"stream": name, "delay": delay, **each} for (name, delay), each in found.items()],
        "targets": [claim.record() for claim in checked],
        "missing": missing,
    }
    tables = [*docs, claims_table(checked), _output.missing_table(missing)]
    _output.publish("accuracy", args, tables, record, page=_output.ROOT / "docs" / "mixture.md", docs=docs)
    return int(args.check and not all(claim.met for claim in checked))


if __name__ == "__main__":
    sys.exit(main())
