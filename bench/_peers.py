"""The peers that are called from Python: river and samlb."""

import ctypes
import importlib
import importlib.metadata
from types import ModuleType
from typing import Any

from bench._settings import N_TREES, Settings
from bench._timing import Effort, MissingPeerError, Result, accuracy, row_by_row, time_passes
from bench._workloads import Workload

RUST = "dicts, Rust"


class PythonPeer:
    name: str

    def __init__(self, module: str) -> None:
        self._module = _imported(module)
        self.version = importlib.metadata.version(self.name)

    def make(self, family: str, settings: Settings | None, work: Workload) -> Any:
        """Without `settings`, the learner has its own defaults."""
        raise NotImplementedError

    def inspect(self, holder: list[Any]) -> tuple[str, int | None, int | None]:
        """The back end, nodes and bytes of the model in `holder`, which has the only reference to it."""
        raise NotImplementedError

    def run(self, family: str, work: Workload, settings: Settings | None, effort: Effort) -> Result:
        rows, labels = work.coded_dicts, work.coded_labels
        passes, *holder, predictions = time_passes(
            lambda: self.make(family, settings, work), lambda model: row_by_row(model, rows, labels), effort
        )
        name = type(holder[0]).__name__.removesuffix("Classifier")
        call, nodes, size = self.inspect(holder)
        score = accuracy(predictions, labels)
        return Result(work.name, family, self.name, name, call, work.n_rows, passes, score, nodes, size)


class River(PythonPeer):
    """Nominal attributes move its trees from Rust to Python, so they are declared only for accuracy."""

    name = "river"

    def __init__(self) -> None:
        super().__init__("river.tree")

    def make(self, family: str, settings: Settings | None, work: Workload) -> Any:
        if settings is None:
            nominal = {"nominal_attributes": work.categorical or None}
            if family == "forest":
                return _imported("river.forest").ARFClassifier(N_TREES, seed=0, **nominal)
            if family == "adaptive":
                return self._module.HoeffdingAdaptiveTreeClassifier(seed=0, **nominal)
            return self._module.HoeffdingTreeClassifier(**nominal)
        tree = {"grace_period": settings.grace_period, "delta": settings.delta, "tau": settings.tau}
        if family == "plain":
            return self._module.HoeffdingTreeClassifier(**tree)
        if family == "adaptive":
            return self._module.HoeffdingAdaptiveTreeClassifier(**tree, bootstrap_sampling=False, seed=0)
        return _imported("river.forest").ARFClassifier(
            N_TREES, max_features=settings.max_features, lambda_value=settings.lambda_value, seed=0, **tree
        )

    def inspect(self, holder: list[Any]) -> tuple[str, int | None, int | None]:
        trees = getattr(holder[0], "models", holder)
        in_rust = all(getattr(tree, "_native_enabled", False) for tree in trees)
        nodes = sum(tree.n_nodes or 0 for tree in trees)
        return RUST if in_rust else "dicts, Python", nodes, holder[0]._raw_memory_usage


class Samlb(PythonPeer):
    """Its C++ classes are called directly, without the Python wrappers."""

    name = "samlb"

    def __init__(self) -> None:
        super().__init__("samlb._samlb_core")

    def make(self, family: str, settings: Settings | None, work: Workload) -> Any:
        if settings is None:
            names = {"plain": "HoeffdingTree", "adaptive": "HoeffdingAdaptiveTree", "forest": "ARF"}
            learner = getattr(self._module, f"{names[family]}Classifier")
            return learner(N_TREES) if family == "forest" else learner()
        # Its default depth of 20 is lifted, since no other library has a limit.
        tree = {"grace_period": settings.grace_period, "split_confidence": settings.delta, "max_depth": 1000}
        if family == "plain":
            return self._module.HoeffdingTreeClassifier(**tree, tie_threshold=settings.tau)
        if family == "adaptive":
            return self._module.HoeffdingAdaptiveTreeClassifier(**tree, tie_threshold=settings.tau)
        return self._module.ARFClassifier(
            N_TREES, lambda_value=settings.lambda_value, subspace_size=settings.max_features, **tree
        )

    def inspect(self, holder: list[Any]) -> tuple[str, int | None, int | None]:
        # samlb tells neither its nodes nor its size, so weigh what deleting the model gives back.
        before = _heap_bytes()
        holder.clear()
        after = _heap_bytes()
        return "dicts, C++", None, None if before is None or after is None else before - after


def _imported(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingPeerError(f"{error}; install it with: pip install 'feat-tree[bench]'") from error


class _Mallinfo(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost".split()  # noqa: SIM905
    )


def _heap_bytes() -> int | None:
    """The bytes that malloc has handed out, where the C library is glibc."""
    try:
        mallinfo = ctypes.CDLL("libc.so.6").mallinfo2
    except (OSError, AttributeError):
        return None
    mallinfo.restype = _Mallinfo
    info = mallinfo()
    return info.uordblks + info.hblkhd
