from typing import Any

from numpy.typing import NDArray

def survey(
    arrays: list[NDArray[Any]], measured: list[bool], n_rows: int
) -> list[tuple[float, tuple[float, float] | None]]: ...
