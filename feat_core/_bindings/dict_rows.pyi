from collections.abc import Callable, Container, Hashable
from enum import IntEnum
from typing import Any

from feat_core._bindings.vocabulary import Vocabulary

UNUSUAL: Hashable
NOTICE: Hashable
ODD_WEIGHTS: int
HEAVY_WEIGHT: float

class Showing(IntEnum):
    OTHERS_ONLY = 0
    THESE_TOO = 1
    EVERY_ROW = 2
    NEVER = 3

class RowEncoder:
    def __init__(self, vocabulary: Vocabulary, number_types: tuple[type, ...], review: object) -> None: ...
    def look_again(self) -> None: ...
    def set_task(
        self,
        sensitive: tuple[Hashable, ...],
        ignored: Container[Any],
        group_of: Callable[[dict[Any, Any]], Hashable],
    ) -> None: ...
