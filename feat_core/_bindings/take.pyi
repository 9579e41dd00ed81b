from typing import Any

import numpy as np
from numpy.typing import NDArray

def take(values: NDArray[Any], codes: NDArray[np.int32], out: NDArray[Any]) -> None: ...
