import numpy as np
from numpy.typing import NDArray

from feat_core._bindings.engine import Engine

NOT_LEARNED: int
LEFT_OUT: int
NOT_CODED: int
NO_GROUP_YET: int

class Opened:
    def __init__(
        self,
        engine: Engine,
        calls: object,
        recording: int,
        review_row: int,
        sensitive: NDArray[np.int32],
        below: float,
        groups: NDArray[np.float64],
    ) -> None: ...
    def close(self) -> None: ...
