"""The models' parameters: their defaults, their checks, and the numbers that the engine takes."""

import math
import numbers
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from typing import Any, TypedDict

import numpy as np

from feat._errors import InputError
from feat.data._cells import is_missing
from feat.data._spelling import listing, suggestion
from feat.data._task import Task, plain

# The engine numbers these in the same order.
CRITERIA = ("ig", "feig", "feig-mean", "fig", "ig-igs", "ig/igs", "ig+igs")
LEAF_MODELS = ("mc", "nb", "nba", "logistic")
NOTIONS = (None, "statistical", "opportunity")
RECORDING = (None, "learn", "decide")
METHODS = (None, "massaging", "reweighting")

TASK_NAMES = ("sensitive", "protected", "positive")
LEAST_BYTES_PER_TREE = 2000
_FEATURE_RULES = {None: 0, "sqrt": -1, "log2": -2}


class TreeParameters(TypedDict, total=False):
    sensitive: Any
    protected: Any
    positive: Any
    use_sensitive: bool
    categorical: Any
    classes: Any
    criterion: str
    leaf_prediction: str
    adaptive: bool
    grace_period: float
    delta: float
    tau: float
    bound_count: str
    null_merit: str
    swap: str
    binary_split: bool
    remove_poor_attrs: bool
    max_depth: int | None
    max_bytes: int
    learning_rate: float
    seed: int | None


class FairParameters(TreeParameters, total=False):
    parity: str | None
    tolerance: float
    shift: str
    record: str


class ForestParameters(FairParameters, total=False):
    n_models: int
    n_jobs: int
    max_features: int | float | str | None
    lambda_value: float


TREE_DEFAULTS: dict[str, Any] = {
    "sensitive": None,
    "protected": None,
    "positive": None,
    "use_sensitive": True,
    "categorical": None,
    "classes": None,
    "criterion": "ig",
    "leaf_prediction": "nba",
    "adaptive": False,
    "grace_period": 200,
    "delta": 1e-7,
    "tau": 0.05,
    "bound_count": "inherited",
    "null_merit": "zero",
    "swap": "continuous",
    "binary_split": False,
    "remove_poor_attrs": False,
    "max_depth": None,
    "max_bytes": 256 * 2**20,
    "learning_rate": 0.15,
    "seed": 0,
}

_Rule = tuple[str, Callable[[Any], bool]]


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and abs(float(value)) < math.inf


def _one_of(*choices: Any) -> _Rule:
    return f"one of {listing(choices)}", lambda value: isinstance(value, str | None) and value in choices


def _whole(low: int, high: int, *, optional: bool = False) -> _Rule:
    def holds(value: Any) -> bool:
        return optional if value is None else _is_number(value) and value % 1 == 0 and low <= value <= high

    return f"a whole number from {low:,} to {high:,}" + ", or None" * optional, holds


def _above_zero(high: float) -> _Rule:
    return f"a number above 0, up to {high:g}", lambda value: _is_number(value) and 0 < value <= high


def _is_feature_rule(value: Any) -> bool:
    if _is_number(value):
        return 0 < value <= 1 or (value > 1 and value % 1 == 0)
    return isinstance(value, str | None) and value in _FEATURE_RULES


_FLAG: _Rule = ("True or False", lambda value: isinstance(value, bool))
_FRACTION: _Rule = (
    "a fraction from 0 to 1, such as 0.01 for one point",
    lambda v: _is_number(v) and 0 <= v <= 1,
)
_RULES: dict[str, _Rule] = {
    "use_sensitive": _FLAG,
    "criterion": _one_of(*CRITERIA),
    "leaf_prediction": _one_of(*LEAF_MODELS),
    "adaptive": _FLAG,
    "grace_period": _above_zero(1e18),
    "delta": ("a probability above 0 and below 1", lambda value: _is_number(value) and 1e-300 <= value < 1),
    "tau": ("a number from 0 up", lambda value: _is_number(value) and value >= 0),
    "bound_count": _one_of("seen", "inherited"),
    "null_merit": _one_of("zero", "paper"),
    "swap": _one_of("continuous", "paper"),
    "binary_split": _FLAG,
    "remove_poor_attrs": _FLAG,
    "max_depth": _whole(0, 2**31 - 1, optional=True),
    "max_bytes": _whole(LEAST_BYTES_PER_TREE, 2**60),
    "learning_rate": _above_zero(100),
    "seed": _whole(0, 2**64 - 1, optional=True),
    "parity": _one_of(*NOTIONS),
    "notion": _one_of(*NOTIONS[1:]),
    "tolerance": _FRACTION,
    "shift": _one_of("both", "protected"),
    "record": _one_of(*RECORDING[1:]),
    "n_models": _whole(1, 1000),
    "n_jobs": ("a number of threads, or -1 for one a core", lambda v: _whole(-1, 2**20)[1](v) and v != 0),
    "max_features": ("a count, a share of 1, 'sqrt', 'log2' or None", _is_feature_rule),
    "lambda_value": _above_zero(100),
    "method": _one_of(*METHODS[1:]),
    "reset": _FLAG,
    "learn_uncorrected": _FLAG,
    "epsilon": _FRACTION,
    "chunk_size": _whole(2, 10**8),
}


def check_names(owner: str, known: Collection[str], given: Iterable[str]) -> None:
    for name in given:
        if name not in known:
            begun = [other for other in known if other.startswith(name)]
            hint = f"Did you mean {begun[0]!r}?" if len(begun) == 1 else suggestion(name, known)
            raise InputError(f"{owner} has no parameter {name!r}. {hint}")


def checked(owner: str, defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults with the given values over them, each as a plain value that later changes cannot reach."""
    params = dict(defaults)
    for name, value in given.items():
        check_names(owner, defaults, [name])
        params[name] = value = plain(value)
        if isinstance(value, int) and abs(value) > 2**70 and name in _RULES:
            raise InputError(f"{name} is too large.")
        if name in _RULES and not _RULES[name][1](value):
            raise InputError(f"{name} must be {_RULES[name][0]}, not {value!r}.")
    if "sensitive" in params:
        params |= task_of(params).arguments()
    for name in {"categorical", "classes"} & given.keys():
        params[name] = _value_list(name, params[name])
    if params.get("max_bytes", math.inf) < LEAST_BYTES_PER_TREE * params.get("n_models", 1):
        raise InputError(f"max_bytes must be at least {LEAST_BYTES_PER_TREE:,} for each of n_models trees.")
    return params


def room_for_names(params: Mapping[str, Any]) -> int:
    """How many labels, and how many groups, fit in a quarter of `max_bytes`. None can be forgotten later."""
    return int(params["max_bytes"] // (4 * (128 + 16 * params.get("n_models", 1))))


def task_of(params: Mapping[str, Any]) -> Task:
    return Task.of(*(params[name] for name in TASK_NAMES))


def _value_list(name: str, values: Any) -> list[Hashable] | None:
    if values is None:
        return None
    if isinstance(values, set | frozenset):
        values = sorted(values, key=repr)
    single = isinstance(values, str | bytes) or not isinstance(values, Iterable) or np.isscalar(values)
    found = [plain(value) for value in ([values] if single else values)]
    allowed = (str | int) if name == "categorical" else Hashable
    if not all(isinstance(value, allowed) and not is_missing(value) for value in found):
        kind = "column names or positions" if name == "categorical" else "labels"
        raise InputError(f"{name} takes a list of {kind}, not {values!r}.")
    return list(dict.fromkeys(found))


def engine_settings(params: Mapping[str, Any]) -> dict[str, Any]:
    is_forest = "n_models" in params
    features = params.get("max_features")
    if isinstance(features, float) and features == 1:
        features = None  # as a share, 1.0 is all of them
    seed = params["seed"]
    return {
        "criterion": CRITERIA.index(params["criterion"]),
        "leaf_model": LEAF_MODELS.index(params["leaf_prediction"]),
        "watch": params["adaptive"] * (1 + is_forest),
        "grace_period": params["grace_period"],
        "delta": params["delta"],
        "tau": params["tau"],
        "count_inherited": params["bound_count"] == "inherited",
        "paper_null_merit": params["null_merit"] == "paper",
        "swap_at_alarms": params["swap"] == "paper",
        "binary_split": params["binary_split"],
        "remove_poor_features": params["remove_poor_attrs"],
        "max_depth": 2**31 - 1 if params["max_depth"] is None else int(params["max_depth"]),
        "max_bytes": int(params["max_bytes"]),
        "learning_rate": params["learning_rate"],
        "n_trees": int(params.get("n_models", 1)),
        "bagging_rate": params.get("lambda_value", 0),
        "max_features": _FEATURE_RULES.get(features, features),
        "seed": int(np.random.default_rng().integers(2**63) if seed is None else seed),
        "correction": METHODS.index(params.get("method")),
        "chunk_size": int(params.get("chunk_size", 0)),
        "epsilon": params.get("epsilon", 0),
        "reset_at_correction": params.get("reset", False),
        "learn_uncorrected": params.get("learn_uncorrected", True),
    }
