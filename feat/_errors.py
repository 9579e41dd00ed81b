"""The errors and warnings that the whole package raises."""

import importlib
import inspect
import warnings
from types import ModuleType


class InputError(ValueError):
    """Data, a file or a setting that cannot be used. The message names the cause."""

    __module__ = "feat"


class FeatWarning(UserWarning):
    """Something that a user should know about, although the work went on."""

    __module__ = "feat"


def warn(message: str) -> None:
    """Points at the caller's line, however deep in this package the call has gone."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("feat."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, FeatWarning, stacklevel=level)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module}. Install it with: pip install 'feat-tree[{extra}]'"
        ) from error
