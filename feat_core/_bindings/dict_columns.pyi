from typing import Any

from numpy.typing import NDArray

def columns_of(rows: tuple[Any, ...]) -> dict[Any, NDArray[Any]] | None: ...
