"""A command's output files, put in place together or not at all."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator

from feat._files import is_replaceable


@contextlib.contextmanager
def staged(*paths: str | None) -> Iterator[list[str | None]]:
    """A path to write to for each of `paths`. The files take their places if the block raises no error."""
    aside = {path: _beside(path) for path in paths if path and is_replaceable(path)}
    try:
        for path, temporary in aside.items():
            _try_out(path, temporary)
        yield [aside.get(path, path) if path else None for path in paths]
        for path, temporary in aside.items():
            if os.path.exists(path):
                shutil.copymode(path, temporary)
        for path, temporary in aside.items():
            os.replace(temporary, os.path.realpath(path))
    except OSError as error:
        for path, temporary in aside.items():
            if error.filename == temporary:
                error.filename = path
        raise
    finally:
        for temporary in aside.values():
            with contextlib.suppress(OSError):
                os.remove(temporary)


def _beside(path: str) -> str:
    return os.path.join(os.path.dirname(os.path.realpath(path)), f".feat.{secrets.token_hex(8)}.tmp")


def _try_out(path: str, temporary: str) -> None:
    """Meets a closed folder or an impossible name now, and not after the run or between two renames."""
    with contextlib.suppress(FileNotFoundError):
        os.stat(path)
    open(temporary, "xb").close()
    os.remove(temporary)
