"""A folder with a file for each finished run, named by the fingerprint of all that went into it."""

import contextlib
import os
import pickle
from pathlib import Path
from typing import Any

from feat._errors import InputError, warn
from feat._files import replacing
from feat.evaluation._report import Report

_OURS = ("feat", "feat.data._task", "feat.metrics._counts")
_VALUES = {
    "numpy": ("ndarray", "dtype", "_reconstruct", "scalar"),
    "datetime": ("date", "datetime", "time", "timedelta", "timezone"),
    "decimal": ("Decimal",),
    "uuid": ("UUID",),
}


class _Reader(pickle.Unpickler):
    """Builds a report's own classes and plain values, so a folder from someone else runs no code."""

    def find_class(self, module: str, name: str) -> Any:
        is_ours = module in _OURS and name in ("Report", "Tally", "_Names", "Task", "Below")
        is_numpy = module in ("numpy", "numpy.core.multiarray", "numpy._core.multiarray")
        if not is_ours and name not in _VALUES.get("numpy" if is_numpy else module, ()):
            raise pickle.UnpicklingError(f"{module}.{name} is no part of a report")
        return super().find_class(module, name)


class KeptRuns:
    def __init__(self, out: str | os.PathLike[str]) -> None:
        self._folder = Path(out, "runs")
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Runs cannot be kept in {os.fspath(out)}: {error.strerror}.") from None
        self.reports: dict[str, Report] = {}
        self._problem: str | None = None
        for path in self._folder.glob("*.run"):
            with contextlib.suppress(Exception), open(path, "rb") as file:  # a damaged run is made again
                if isinstance(report := _Reader(file).load(), Report):
                    self.reports[path.stem] = report

    def keep(self, key: str, report: Report) -> None:
        try:
            with replacing(self._folder / f"{key}.run") as file:
                pickle.dump(report, file, protocol=4)
        except (OSError, pickle.PicklingError, TypeError, AttributeError) as error:
            self._problem = (
                f"Some runs could not be kept in {self._folder}, and a rerun will repeat them: {error}"
            )

    def warn_of_losses(self) -> None:
        if self._problem:
            warn(self._problem)
