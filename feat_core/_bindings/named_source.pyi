from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feat_core._bindings.array_rows import Source
from feat_core._bindings.vocabulary import Vocabulary

class NamedSource(Source):
    def __init__(self, vocabulary: Vocabulary, n_rows: int, n_columns: int) -> None: ...
    def add_column(
        self, name: Hashable, array: Any, values: list[Any] | None = None, first: int = 0
    ) -> None: ...
    def set_labels(
        self,
        codes: NDArray[Any],
        values: list[Any],
        is_positive: list[bool],
        weights: NDArray[np.float64] | None = None,
    ) -> None: ...
    def follow_sweep(self) -> None: ...
    def set_groups(self, codes: NDArray[Any], values: list[Any]) -> None: ...
