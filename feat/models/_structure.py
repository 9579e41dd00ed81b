"""A copy of a model's trees with real names, in which each node counts the rows of its whole subtree."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feat.data._table import Name
from feat.models._core import Core
from feat_core import _inspection

_LONGEST_TEXT = 80


@dataclass(frozen=True, slots=True)
class Condition:
    """What a row meets to go down one branch."""

    feature: Name
    operator: str  # one of <=, >, == and !=
    value: Any

    def __str__(self) -> str:
        value = rounded(self.value) if self.operator in ("<=", ">") else spelled(self.value)
        return f"{spelled(self.feature)} {self.operator} {value}"


@dataclass(eq=False, slots=True)
class Node:
    id: int  # its place in its tree's list, so it is the same after saving and loading
    parent: int | None
    depth: int
    condition: Condition | None
    takes_missing: bool
    feature: Name | None  # the one that it tests
    predicts_by: str | None  # at a leaf
    counts: NDArray[np.float64]  # for each class
    inherited: NDArray[np.float64]  # the estimate for each class that it was given when its parent split
    cells: NDArray[np.float64]  # for each group, the other labels and the positive one
    children: list[int] = field(default_factory=list)

    def shares(self) -> NDArray[np.float64]:
        """Each class's share, which is what a majority leaf predicts."""
        weights = self.counts + self.inherited
        total = weights.sum()
        return weights / total if total > 0 else np.full(len(weights), 1 / max(len(weights), 1))


class Structure:
    """The caller holds the model's lock while this is made. It refers to nothing in the model afterwards."""

    def __init__(self, core: Core, indices: Sequence[int] | None = None) -> None:
        self.classes: list[Hashable] = list(core.vocabulary.classes.values)
        self.groups: list[Hashable] = list(core.vocabulary.groups.values)
        self.positive: int = core.engine.positive
        self.has_protected = core.task.protected is not None
        self.n_trees = count_trees(core)
        self.names = {(each.categorical, each.index): each.name for each in core.vocabulary.features.values()}
        self.trees: dict[int, list[Node]] = {}
        self.by_engine_id: dict[int, dict[int, Node]] = {}
        for index in range(self.n_trees) if indices is None else indices:
            self.by_engine_id[index] = self._read_tree(core, index)
            self.trees[index] = list(self.by_engine_id[index].values())

    def majority(self, node: Node) -> Hashable:
        return self.classes[int(node.shares().argmax())] if self.classes else None

    def sides(self, cells: NDArray[np.float64]) -> tuple[int, int] | None:
        """The two groups whose rates discrimination compares, or None where it is undefined."""
        sizes = cells.sum(axis=1)
        present = np.flatnonzero(sizes > 0)
        if self.positive < 0 or len(present) < 2:
            return None
        if self.has_protected:
            return 0, 1
        by_rate = present[np.argsort(cells[present, 1] / sizes[present], kind="stable")]
        return int(by_rate[-1]), int(by_rate[0])

    def discrimination(self, cells: NDArray[np.float64]) -> float:
        sides = self.sides(cells)
        return math.nan if sides is None else gap_between(cells, sides)

    def _read_tree(self, core: Core, index: int) -> dict[int, Node]:
        found = {raw["id"]: raw for raw in _inspection.nodes(core.engine, index, False)}
        nodes: dict[int, Node] = {}
        for key, raw in found.items():
            above, is_leaf = found.get(raw["parent"]), raw["kind"] == "leaf"
            parent, seen = nodes.get(raw["parent"]), np.array(raw["seen"])
            node = nodes[key] = Node(
                id=len(nodes),
                parent=None if parent is None else parent.id,
                depth=0 if parent is None else parent.depth + 1,
                condition=None if above is None else self._condition(core, above, raw["branch"]),
                takes_missing=above is not None and above["heaviest"] == key,
                feature=None if is_leaf else self._tested(raw),
                predicts_by=_predicts_by(raw, core.params["leaf_prediction"]) if is_leaf else None,
                counts=seen,
                inherited=np.maximum(np.array(raw["prior"]) - seen, 0),
                cells=self._cells(raw),
            )
            if parent is not None:
                parent.children.append(node.id)
        ordered = list(nodes.values())
        for node in reversed(ordered):
            if node.parent is not None:
                ordered[node.parent].counts += node.counts
                ordered[node.parent].cells += node.cells
        return nodes

    def _cells(self, raw: dict[str, Any]) -> NDArray[np.float64]:
        cells, seen = np.array(raw["group_cells"]).reshape(-1, 2), raw["seen"]
        # Rows learned before the model was told its positive label were all counted as not positive.
        if self.positive >= 0 and sum(raw["group_cells"][::2]) > sum(seen) * (1 + 1e-9) - seen[self.positive]:
            return np.zeros_like(cells)
        return cells

    def _tested(self, raw: dict[str, Any]) -> Name:
        return self.names[raw["kind"] != "threshold", raw["feature"]]

    def _condition(self, core: Core, split: dict[str, Any], branch: int) -> Condition:
        name = self._tested(split)
        if split["kind"] == "threshold":
            return Condition(name, ("<=", ">")[branch], split["point"])
        categories = core.vocabulary.features[name].values
        if split["kind"] == "one_category":
            return Condition(name, ("==", "!=")[branch], categories[int(split["point"]) - 1])
        return Condition(name, "==", categories[branch])


def count_trees(core: Core) -> int:
    return int(core.params.get("n_models", 1))


def gap_between(cells: NDArray[np.float64], sides: tuple[int, int]) -> float:
    first, second = (float(cells[group, 1] / cells[group].sum()) for group in sides)
    return first - second


def _predicts_by(raw: dict[str, Any], leaf_prediction: str) -> str:
    if leaf_prediction == "logistic":
        return "logistic"
    uses_bayes = {"nb": raw["has_statistics"], "nba": raw["trusts_bayes"]}.get(leaf_prediction, False)
    return "naive Bayes" if uses_bayes else "majority"


def spelled(value: object) -> str:
    """A user's name or value on one line, with anything that would steer a terminal spelled out."""
    text = str(value)
    if not text or text != text.strip():
        text = repr(text)
    if len(text) > _LONGEST_TEXT:
        text = f"{text[: _LONGEST_TEXT - 23]}...{text[-20:]}"
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def rounded(number: float) -> str:
    """Six digits, and more where a large offset such as a timestamp's would use them all up."""
    return f"{number:.3f}".rstrip("0").rstrip(".") if 1000 <= abs(number) < 1e15 else f"{number:z.6g}"
