"""Adapters for other libraries: `feat.compat.river` and `feat.compat.sklearn`. Each needs its extra."""

import importlib
from types import ModuleType


def __getattr__(name: str) -> ModuleType:
    if name in ("river", "sklearn"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
