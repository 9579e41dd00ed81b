"""The `feat` command."""

import argparse
import contextlib
import importlib
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn, TextIO

from feat._errors import InputError
from feat._files import NO_ROOM
from feat._version import __version__
from feat.cli._output import notice

__all__ = ["main"]

# Each is a module `_<name>` with HELP, add_arguments(parser) and run(args).
_COMMANDS = ("evaluate", "compare", "reproduce", "learn", "predict", "serve", "gate", "show")

_BAD_INPUT = 2
_INTERRUPTED = 130
_BROKEN_PIPE = 141


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See '{self.prog} --help'.")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="feat", description="Fast, fair decision trees for data streams.")
    parser.add_argument("--version", action="version", version=f"feat {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in _COMMANDS:
        module = importlib.import_module(f"feat.cli._{name}")
        command = commands.add_parser(name, help=module.HELP, description=module.HELP, allow_abbrev=False)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def _run(argv: Sequence[str]) -> int:
    if sys.stdout is None:
        raise InputError("Standard output is closed. To discard the results, send it to /dev/null.")
    parser = _parser()
    args = parser.parse_args(argv or ["--help"])
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: notice(str(message))
        status = args.run(args)
    sys.stdout.flush()
    return status or 0


def _described(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        # Every other output is a file, and names itself.
        name = error.filename or ("standard output" if error.errno in NO_ROOM else None)
        return f"{name}: {error.strerror}" if name else error.strerror
    return str(error)


def _drop_unwritable(stream: TextIO | None) -> None:
    """Python flushes both streams on exit. Were that to fail again, it would spoil the exit status."""
    if stream is None:
        return
    try:
        stream.flush()
    except OSError:
        with contextlib.suppress(OSError), open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status.

    >>> main(["no-such-command"])
    2
    """
    if sys.stderr is None:  # closed, and print would then mix notices with the results
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    try:
        return _run(sys.argv[1:] if argv is None else argv)
    except BrokenPipeError:
        return _BROKEN_PIPE
    except KeyboardInterrupt:
        notice("interrupted")
        return _INTERRUPTED
    except (InputError, OSError, ImportError) as error:
        notice(f"error: {_described(error)}")
        return _BAD_INPUT
    except MemoryError:
        notice("error: out of memory. A model can be capped with --set max_bytes=N.")
        return 1
    finally:
        _drop_unwritable(sys.stdout)
        _drop_unwritable(sys.stderr)
