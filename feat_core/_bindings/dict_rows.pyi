from collections.abc import Callable, Hashable
from typing import Any

from feat_core._bindings.lock import Lock
from feat_core._bindings.vocabulary import Vocabulary

UNUSUAL: Hashable
NOTICE: Hashable

class RowEncoder:
    def __init__(
        self,
        vocabulary: Vocabulary,
        lock: Lock,
        sensitive: tuple[Hashable, ...],
        ignored: frozenset[Hashable],
        group_of: Callable[[dict[Any, Any]], Hashable],
        number_types: tuple[type, ...],
        review_row: int,
        recording: int,
    ) -> None: ...
    def predict(self, x: object, issues: bool) -> Any: ...
    def probabilities(self, x: object) -> Any: ...
    def learn(self, x: object, y: object, w: object, granted: int) -> object: ...
