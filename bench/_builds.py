"""Other commits of feat: built once from git, and run in a process of their own."""

import contextlib
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from bench._output import CACHE, ROOT, progress

# feat comes from the folder, and the suite from this checkout, so that both sides are timed by one code.
_WORKER = """
import pickle, sys
folder, root = sys.argv[1:]
sys.path.insert(0, folder)
import feat, feat_core
sys.path[0] = root
from bench import _ours
def answer(value):
    pickle.dump(value, sys.stdout.buffer)
    sys.stdout.flush()
answer([feat.__file__, feat_core.__file__])
while sys.stdin.buffer.peek():
    prepare, arguments = pickle.load(sys.stdin.buffer)
    if prepare:
        timed = _ours.prepare(*arguments)
    answer(None if prepare else timed(*arguments))
"""


class BuildError(Exception):
    """A commit cannot be built or run here. The message says why."""


def built(commit: str) -> Path:
    """The folder in which that commit's packages are installed."""
    try:
        name = _output_of(["git", "rev-parse", "--verify", "--end-of-options", f"{commit}^{{commit}}"], ROOT)
    except BuildError:
        raise BuildError(
            f"git finds no commit {commit} in {ROOT}. A source archive has no history, and a shallow clone "
            "needs `git fetch --unshallow`."
        ) from None
    site = CACHE / f"{name[:12]}-{sys.implementation.cache_tag}"
    if not site.exists():
        progress(f"Building {commit} into {site}, which takes minutes and is done once")
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            archive, target = Path(folder, "source.tar.gz"), Path(folder, "site")
            _output_of(["git", "archive", "--prefix=source/", "--output", archive, name], ROOT)
            _output_of(
                [sys.executable, "-m", "pip", "install", "--no-deps", "--target", target, archive], CACHE
            )
            target.rename(site)
    return site


@contextlib.contextmanager
def worker(folder: Path) -> Iterator[Callable[..., Callable[..., Any]]]:
    """Gives `_ours.prepare`, as run by the feat that is built in `folder`. One call is prepared at a time."""
    command = [sys.executable, "-c", _WORKER, str(folder.resolve()), str(ROOT)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdin and child.stdout
        to_child, from_child = child.stdin, child.stdout

        def receive() -> Any:
            try:
                return pickle.load(from_child)
            except EOFError:
                raise BuildError(f"The feat in {folder} stopped, with the error above.") from None

        def ask(prepare: bool, *arguments: Any) -> Any:
            pickle.dump((prepare, arguments), to_child, pickle.HIGHEST_PROTOCOL)
            to_child.flush()
            return receive()

        def prepare(*arguments: Any) -> Callable[..., Any]:
            ask(True, *arguments)
            return lambda effort: ask(False, effort)

        if not all(Path(file).resolve().is_relative_to(folder.resolve()) for file in receive()):
            raise BuildError(f"{folder} does not hold built packages feat and feat_core.")
        yield prepare


def _output_of(command: Sequence[str | Path], folder: Path) -> str:
    try:
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError) as error:
        raise BuildError(f"{error}\n{getattr(error, 'stderr', '')}") from error
