from collections.abc import Callable, Container, Hashable
from typing import Any

from feat_core._bindings.vocabulary import Vocabulary

UNUSUAL: Hashable
NOTICE: Hashable

class RowEncoder:
    def __init__(self, vocabulary: Vocabulary, number_types: tuple[type, ...]) -> None: ...
    def set_task(
        self,
        sensitive: tuple[Hashable, ...],
        ignored: Container[Any],
        group_of: Callable[[dict[Any, Any]], Hashable],
    ) -> None: ...
