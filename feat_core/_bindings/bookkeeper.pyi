from enum import IntEnum
from typing import Any

from numpy.typing import NDArray

from feat_core._bindings.engine import Engine

PROXY_BYTES: int
ENOUGH_LABELS: int
NEW_GROUP: int

class Doubt(IntEnum):
    IDLE_SHIFT = 1
    UNOBSERVED = 2
    NO_PROXIES = 4

def refusals_lack_labels(traffic: dict[str, int], lag: float) -> bool: ...

class Bookkeeper:
    last_threshold: float
    n_groups: int
    spent: dict[str, float]
    traffic: dict[str, int]
    shared: bool
    others_see_groups: bool
    lag: float
    most_shift: float
    doubts: int
    def __init__(self, engine: Engine) -> None: ...
    def start(self, rule: dict[str, Any]) -> None: ...
    def set_tolerance(self, tolerance: float, gap: float) -> None: ...
    def set_shifts(self, shifts: NDArray[Any], common: float) -> None: ...
    def decide_one(self, score: float, group: int, issues: bool = True, guess: float = 0) -> bool: ...
    def observe_one(self, granted: int, group: int, positive: int, issued_earlier: bool = True) -> None: ...
    def run(
        self,
        cells: NDArray[Any],
        codes: NDArray[Any],
        granted: NDArray[Any],
        start: int,
        *,
        scores: NDArray[Any] | None = None,
        labels: NDArray[Any] | None = None,
        issues: bool = True,
    ) -> int: ...
    def rate_guess(self, protected: bool, guess: float) -> None: ...
    def threshold(self, group: int) -> float: ...
    def read_ledgers(self, table: NDArray[Any]) -> None: ...
    def write_ledgers(
        self, table: NDArray[Any], spent: dict[str, float], n_labels: float, lag: float
    ) -> None: ...
    def note_sharing(self, others_see_groups: bool) -> None: ...
    def take_over(self, other: Bookkeeper, codes: NDArray[Any]) -> None: ...
