from typing import Any

import numpy as np
from numpy.typing import NDArray

def code_arrow(chunks: list[Any], wide: bool, as_text: bool, codes: NDArray[np.int32]) -> list[Any]: ...
def code_objects(
    cells: NDArray[np.object_], nulls: tuple[Any, ...], codes: NDArray[np.int32]
) -> list[str] | None: ...
