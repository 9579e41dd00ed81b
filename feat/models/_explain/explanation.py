"""Why one row got its decision."""

import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from feat._json import jsonable
from feat.data._table import Categorical, Name
from feat.data._values import plain
from feat.models._core import Core
from feat.models._dates import with_date_features
from feat.models._explain.structure import Condition, Node, Structure, rounded, spelled
from feat.models._inputs import one_row
from feat_core._bindings import inspection

_LEAST_PROBABILITY = 1e-300


@dataclass(frozen=True)
class Step:
    """One test on a row's path. The branch taken is `feature operator operand`, and the row holds `value`."""

    feature: Name
    operator: str
    operand: Any
    value: Any
    fallback: str | None  # "missing" or "unseen" if the row met no branch, and went down the heaviest
    node: int  # the id, in the exports, of the node that it leads to

    def __str__(self) -> str:
        taken = Condition(self.feature, self.operator, self.operand)
        if self.operator == "==" and not self.fallback:
            return str(taken)
        held = "missing" if self.fallback == "missing" else _shown(self.value)
        held += ", unseen here" if self.fallback == "unseen" else ""
        held += ": took the heaviest branch" if self.fallback else ""
        return f"{taken} (it is {held})"


@dataclass(frozen=True)
class Explanation:
    """What `explain_one` returns. It prints as a short account. docs/explanations.md defines the fields.

    >>> import feat
    >>> model = feat.HoeffdingTree(positive="yes")
    >>> model.learn_many([{"job": "nurse"}, {"job": "clerk"}], ["yes", "no"])
    >>> explanation = model.explain_one({"job": "nurse"})
    >>> explanation.decision, explanation.base, round(explanation.contributions["job"], 3)
    ('yes', 0.5, 0.167)
    """

    __module__ = "feat"

    decision: Any
    unshifted: Any
    label: Any
    score: float
    base: float
    contributions: dict[Name, float]
    paths: list[list[Step]]
    leaves: list[int]
    group: Hashable
    threshold: float | None
    parity_score: float | None

    @property
    def path(self) -> list[Step]:
        """The tests from the root to the leaf, in a forest's first tree."""
        return self.paths[0]

    @property
    def changed_by_parity(self) -> bool:
        return self.decision != self.unshifted

    def to_dict(self) -> dict[str, Any]:
        """Every field in JSON's types, with `contributions` as a list of records."""
        fields = vars(self) | {
            "contributions": [
                {"feature": name, "added": added} for name, added in self.contributions.items()
            ],
            "paths": [[asdict(step) for step in path] for path in self.paths],
            "changed_by_parity": self.changed_by_parity,
        }
        return jsonable(fields)

    def __str__(self) -> str:
        if self.decision is None:
            return "No decision: the model has learned no label yet."
        lines = [f"Decision: {spelled(self.decision)}", *self._parity_lines()]
        lines.append("Path:" if len(self.paths) == 1 else f"Path in the first of {len(self.paths)} trees:")
        lines += [f"  {step}" for step in self.path] or ["  none, as the root is a leaf"]
        lines.append(f"Score for {spelled(self.label)}: {self.score:.3f}")
        lines.append(f"  {self.base:z6.3f}  base")
        lines += [f"  {added:+z.3f}  {spelled(name)}" for name, added in self.contributions.items() if added]
        return "\n".join(lines)

    def _parity_lines(self) -> list[str]:
        if self.threshold is None:
            return []
        whose = "a row with no group" if self.group is None else f"group {spelled(self.group)}"
        certain = "" if 0 <= self.threshold < 1 else ", so the score does not matter"
        effect = (
            f"changed it from {spelled(self.unshifted)}" if self.changed_by_parity else "did not change it"
        )
        return [
            f"Parity {effect}: {self.parity_score:.3f} against a threshold of {self.threshold:.3f} "
            f"for {whose}{certain}"
        ]


def explain(core: Core, x: Any, recording: int) -> Explanation:
    table = with_date_features(one_row(x), core.vocabulary)
    row = {
        name: plain((cells.decoded() if isinstance(cells, Categorical) else cells)[0])
        for name, cells in table.columns.items()
    }
    with core.lock:
        decided, alone = (
            core.run(table, recording=when, probabilities=True, compared=bool(when))
            for when in (recording, 0)
        )
        structure = Structure(core, ())
        leaves, reveals = inspection.follow_row(core.engine, core.encode(table))
        routes = [structure.read(core, tree, leaf) for tree, leaf in enumerate(leaves)]
        paths = [[_step(core, row, n.condition, n.id) for n in route if n.condition] for route in routes]
        group = core.task.groups(table, core.vocabulary.rules).decoded()[0]
        threshold = None if decided.compared is None else float(decided.compared[1, 0])
        positive = core.task.positive

    probabilities = alone.probabilities[0].tolist()
    target = int(alone.predictions.codes[0]) if positive is None else structure.positive
    contributions: dict[Name, float] = {}
    score = 0.0 if structure.classes else math.nan
    if target >= 0:
        score = probabilities[target]
        contributions = _contributions(structure, routes, reveals, target)
    rival = max((p for label, p in enumerate(probabilities) if label != target), default=0.0)
    return Explanation(
        decision=decided.predictions.decoded()[0],
        unshifted=alone.predictions.decoded()[0],
        label=structure.classes[target] if target >= 0 else positive,
        score=score,
        base=score - sum(contributions.values()),
        contributions=contributions,
        paths=paths,
        leaves=[route[-1].id for route in routes],
        group=group,
        threshold=threshold,
        parity_score=score / (score + rival or 1) if recording else None,
    )


def _step(core: Core, row: Mapping[Any, Any], taken: Condition, node: int) -> Step:
    feature, value = core.vocabulary.features[taken.feature], row.get(taken.feature)
    fallback = None
    code = core.vocabulary.find(feature, value) if feature.categorical else -1
    if code > 0:
        value = feature.values[code - 1]
    elif core.vocabulary.rules.is_missing(value, among_numbers=not feature.categorical):
        value, fallback = None, "missing"
    elif not feature.categorical and not isinstance(value, int):
        value = core.vocabulary.rules.number(value)
    if (
        feature.categorical
        and not fallback
        and (value != taken.value if taken.operator == "==" else code < 0)
    ):
        fallback = "unseen"
    return Step(taken.feature, taken.operator, taken.value, value, fallback, node)


def _contributions(
    structure: Structure, routes: list[list[Node]], reveals: list[tuple[bool, int, list[float]]], target: int
) -> dict[Name, float]:
    """What each feature added on the way down, and then at the leaf. The largest comes first."""
    odds = [_log_odds(probabilities, target) for _, _, probabilities in reveals]
    pushes = [after - before for before, after in itertools.pairwise(odds)]
    names = [structure.names[bool(categorical), index] for categorical, index, _ in reveals[1:]]
    added = dict(zip(names, _as_probabilities(odds[0], pushes), strict=True))
    for route in routes:
        for above, below in itertools.pairwise(route):
            assert above.feature is not None
            change = float(below.shares()[target] - above.shares()[target]) / len(routes)
            added[above.feature] = added.get(above.feature, 0.0) + change
    return dict(sorted(added.items(), key=lambda item: -abs(item[1])))


def _as_probabilities(start: float, pushes: Sequence[float]) -> list[float]:
    """Shares out the change in probability that pushes on the log odds make together, whatever their order.

    The rises as a whole and the falls as a whole each get the mean of going first and going last.
    """
    up, down = sum(push for push in pushes if push > 0), sum(push for push in pushes if push < 0)
    neither, raised, lowered, both = (_probability(start + push) for push in (0, up, down, up + down))
    rise, fall = (raised - neither + both - lowered) / 2, (lowered - neither + both - raised) / 2
    return [rise * push / up if push > 0 else fall * push / down if push < 0 else 0.0 for push in pushes]


def _log_odds(probabilities: list[float], target: int) -> float:
    others = sum(probabilities[:target]) + sum(probabilities[target + 1 :])  # 1 − p would round to 0
    return math.log(max(probabilities[target], _LEAST_PROBABILITY)) - math.log(
        max(others, _LEAST_PROBABILITY)
    )


def _probability(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2


def _shown(value: Any) -> str:
    return rounded(value) if isinstance(value, float) else spelled(value)
