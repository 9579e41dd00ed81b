from typing import Any

import numpy as np
from numpy.typing import NDArray

def fill_nulls(cells: NDArray[Any], value: bytes, validity: Any, first: int) -> None: ...
def tally(codes: NDArray[np.int32], n_values: int) -> dict[int, int]: ...
