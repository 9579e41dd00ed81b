"""The errors and warnings that the whole package raises."""

import importlib
from types import ModuleType


class InputError(ValueError):
    """Data, a file or a setting that cannot be used. The message names the cause."""

    __module__ = "feat"


class FeatWarning(UserWarning):
    """Something that a user should know about, although the work went on."""

    __module__ = "feat"


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module}. Install it with: pip install 'feat-tree[{extra}]'"
        ) from error
