import numpy as np
from numpy.typing import NDArray

from feat_core._bindings.engine import Engine

def dump(engine: Engine) -> bytes: ...
def restore(engine: Engine, values: NDArray[np.float64]) -> None: ...
