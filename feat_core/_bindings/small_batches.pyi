from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from feat_core._bindings.dict_rows import RowEncoder
from feat_core._bindings.lock import Lock
from feat_core._bindings.row_calls import RowCalls

_Method = TypeVar("_Method", bound=Callable[..., Any])

def predicting_plain_batches(method: _Method) -> _Method: ...
def learning_plain_batches(method: _Method) -> _Method: ...

class SmallBatches(RowCalls):
    def __init__(
        self,
        encoder: RowEncoder,
        lock: Lock,
        review_row: int,
        recording: int,
        table_rows: Callable[[Any], tuple[Sequence[Any], Sequence[Any]] | None],
        table_column: Callable[[Any, Any], list[Any] | None],
    ) -> None: ...
    def predict_many(self, X: object, issues: bool) -> Any: ...
    def record_many(self, X: object, issues: bool) -> Any: ...
    def probabilities_many(self, X: object) -> Any: ...
    def learn_many(
        self, X: object, y: object, w: object, granted: list[int] | None, predicts: bool
    ) -> Any: ...
