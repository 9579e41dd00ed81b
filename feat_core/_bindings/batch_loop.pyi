import numpy as np
from numpy.typing import NDArray

from feat_core._bindings.array_rows import Source
from feat_core._bindings.engine import Engine

TRACE_FIELDS: tuple[str, ...]

def run(
    engine: Engine,
    source: Source,
    predictions: NDArray[np.int32],
    granted: NDArray[np.int8],
    *,
    recording: int,
    predicts: bool,
    learns: bool,
    issues: bool = False,
    start: int = 0,
    delay: int = 0,
    scores: NDArray[np.float64] | None = None,
    probabilities: NDArray[np.float64] | None = None,
    compared: NDArray[np.float64] | None = None,
    marks: NDArray[np.int64] | None = None,
    trace: NDArray[np.float64] | None = None,
) -> None: ...
