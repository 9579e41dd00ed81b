"""Writing files so that a reader sees the old one or the new one, never a part."""

import contextlib
import errno
import glob
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)  # these come from a write, which knows no file's name


def is_replaceable(path: str | os.PathLike[str]) -> bool:
    """Whether a file may be renamed onto `path`. A pipe or a device must be written to instead."""
    return os.path.isfile(path) or not os.path.exists(path)


@contextlib.contextmanager
def staged(*paths: str | None) -> Iterator[list[str | None]]:
    """A path to write to for each of `paths`. All take their places, unless the block raises an error."""
    aside = {path: _beside(path, secrets.token_hex(4)) for path in paths if path and is_replaceable(path)}
    try:
        for path, temporary in aside.items():
            # Meets a closed folder or an impossible name now, and not after the work or between two renames.
            with contextlib.suppress(FileNotFoundError):
                os.stat(path)
            open(temporary, "xb").close()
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


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a temporary file that takes the place of `path` if the block ends without an error."""
    name = os.fsdecode(path)
    try:
        with staged(name) as (written,), open(written or name, "wb") as file:
            yield file
            if written != name:
                file.flush()
                os.fsync(file.fileno())
    except OSError as error:
        if error.filename is None and error.errno in NO_ROOM:
            error.filename = name
        raise


def remove_leftovers(path: str) -> None:
    """Clears away the temporary files of a writer that was killed. No other may be writing `path`."""
    start = _beside(path, "").removesuffix(".tmp")
    for stale in glob.glob(f"{glob.escape(start)}{'[0-9a-f]' * 8}.tmp"):
        Path(stale).unlink(missing_ok=True)


def _beside(path: str, token: str) -> str:
    folder, name = os.path.split(os.path.realpath(path))
    short = os.fsencode(name)[:200].decode(errors="ignore")  # a name has at most 255 bytes
    return os.path.join(folder, f".{short}.{token}.tmp")
