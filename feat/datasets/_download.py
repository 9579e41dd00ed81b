"""Finding a data set's file on disk, or fetching it once."""

import gzip
import hashlib
import http.client
import io
import os
import urllib.request
import warnings
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

from feat._errors import FeatWarning, InputError
from feat._files import replacing
from feat.datasets._definitions import RemoteFile

_TIMEOUT = 30  # seconds of silence
_MAX_BYTES = 64 << 20


def folders() -> list[Path]:
    """Where copies are looked for, in order."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "feat").expanduser()
    home = os.environ.get("FEAT_DATA_HOME")
    return [Path(home).expanduser(), cache] if home else [cache]


def local_copy(remote: RemoteFile) -> Path | None:
    names = (remote.name, remote.name.removesuffix(".gz"), remote.alias or remote.name)
    candidates = (
        folder / inner / name for folder in folders() for inner in ("", "sources") for name in names
    )
    return next((path for path in candidates if path.is_file()), None)


def check(path: Path, remote: RemoteFile) -> None:
    with open(path, "rb") as file:
        if _sha256(file) == remote.sha256:
            return
    problem = f"{path} is not the expected file: its SHA-256, uncompressed, should be {remote.sha256}."
    if remote.sum_is_certain:
        raise InputError(f"{problem} Replace it with {remote.url}, or delete it to have it downloaded.")
    warnings.warn(f"{problem} Results may differ from the published ones.", FeatWarning, stacklevel=2)


def download(remote: RemoteFile, companions: Sequence[RemoteFile]) -> Path:
    """Fetch, check and keep a file. If that fails, say how to provide it and its `companions` by hand."""
    try:
        with urllib.request.urlopen(remote.url, timeout=_TIMEOUT) as response:
            data = response.read(_MAX_BYTES)
        if _sha256(io.BytesIO(data)) != remote.sha256:
            raise ValueError("what arrived does not have the expected SHA-256")
        return _keep(data, remote.name)
    except (OSError, ValueError, http.client.HTTPException) as error:
        urls = " and ".join(file.url for file in companions)
        raise InputError(
            f"{remote.name} could not be downloaded: {getattr(error, 'reason', error)}. Fetch {urls} "
            f"by hand, into {folders()[0]} or into a folder that the variable FEAT_DATA_HOME names."
        ) from None


def _keep(data: bytes, name: str) -> Path:
    """Write to the first folder that allows it."""
    *preferred, last = folders()
    for folder in preferred:
        try:
            return _write(data, folder / name)
        except OSError:
            continue
    return _write(data, last / name)


def _write(data: bytes, path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(data)
    return path


def _sha256(file: BinaryIO) -> str | None:
    """The sum of the uncompressed bytes, or None if they cannot be had."""
    compressed = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    try:
        content: Any = gzip.GzipFile(fileobj=file) if compressed else file
        return hashlib.file_digest(content, "sha256").hexdigest()
    except (OSError, EOFError, zlib.error):
        return None
