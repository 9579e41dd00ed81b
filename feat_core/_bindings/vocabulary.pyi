from collections.abc import Callable, Hashable
from typing import Any, Protocol

from feat_core._bindings.engine import Engine

MAX_CLASSES: int
MAX_GROUPS: int
MAX_FEATURES: int

def name_key(name: object) -> tuple[int, Any]: ...

class Rules(Protocol):
    def value_key(self, value: Any) -> Hashable:
        """What all the spellings of one value share."""

    def key(self, value: Any) -> Hashable:
        """The same, or None if the value is missing."""

    def category(self, value: Any) -> Hashable:
        """The value as it is kept."""

    def is_usable(self, kind: type) -> bool:
        """Whether a cell may be of this type."""

    def is_missing(self, value: Any) -> bool: ...
    def number(self, value: Any) -> float | None:
        """NaN if the value is missing, and None if it is no number."""

    def parts(self, value: Any) -> tuple[float, ...] | None:
        """The same for the features that a date becomes."""

    def part_names(self, column: Any) -> list[str]: ...
    @property
    def missing_numbers(self) -> tuple[float, ...]: ...

class Terms:
    values: list[Any]
    codes: dict[Any, int]
    full: bool

class Feature(Terms):
    name: Any
    categorical: bool
    index: int

class Vocabulary:
    engine: Engine
    features: dict[Any, Feature]
    classes: Terms
    groups: Terms
    full: bool
    notices: list[tuple[Any, bool | tuple[Any, Any]]]
    rules: Any
    def __init__(self, engine: Engine, rules: Rules) -> None: ...
    def set_rules(self, rules: Rules) -> None: ...
    def find(self, terms: Terms, value: Any) -> int: ...
    def mark_sensitive(self, is_sensitive: Callable[[Any], bool]) -> None: ...
    def add_class(self, label: Hashable, positive: bool) -> int: ...
    def add_group(self, group: Hashable) -> int: ...
    def restore(self, features: list[Any], classes: list[Any], groups: list[Any], full: bool) -> None: ...
