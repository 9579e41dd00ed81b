from typing import Any

from numpy.typing import NDArray

def typed_labels(classes: list[Any]) -> NDArray[Any] | None: ...
