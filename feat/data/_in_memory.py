"""Holding a whole stream in memory, and putting its rows in order."""

import contextlib
import os
import re
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feat._errors import InputError
from feat.data._read_state import Reading
from feat.data._spelling import fold
from feat.data._table import Batch, Categorical, Column, Name, Table

_COPIES = 3  # the batches, their join and the reordered rows can be alive together
_UNSORTABLE_DATE = re.compile(
    r"\d{1,2}[-/. ](\d{1,2}|[a-z]{3,9})[-/. ]\d{2,4}\b|\d{4}[-/.](\d\b|\d\d[-/.]\d\b)"
)


def available_memory() -> float:
    """The bytes that this process could still use, as far as the system says."""
    limits = [float("inf")]
    with contextlib.suppress(OSError, ValueError, AttributeError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with contextlib.suppress(OSError, IndexError):
        limits.append(1024 * int(re.findall(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())[0]))
    for container_limit in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", container_limit).read_text()))
    return min(limits)


def too_large(name: str, detail: str = "") -> InputError:
    return InputError(
        f"The rows of {name} do not fit in memory{detail}. Shuffling and ordering need them all there. "
        "Leave out --shuffle and --order-by to stream the rows as they come, or --ignore some columns."
    )


def gather(batches: Iterable[Batch], reading: Reading, name: str) -> Batch:
    """All the rows as one batch. Refuses as soon as it is clear that they will not fit."""
    available = available_memory()
    parts = []
    size = 0
    for batch in batches:
        parts.append(batch)
        size += 8 * len(batch) + sum(map(_size, [batch.labels, *batch.features.columns.values()]))
        # The first batches are too few to tell the whole from.
        share = reading.fraction if reading.fraction and len(parts) > 4 else 1
        if (needed := _COPIES * size / share) > available:
            raise too_large(name, f" (about {needed / 1e9:.2g} GB needed, {available / 1e9:.2g} GB free)")
    if not parts:
        return Batch(Table({}, 0), Categorical(np.empty(0, np.int8), ()))
    return parts[0] if len(parts) == 1 else Batch.join(parts)


def _size(column: Column) -> int:
    if not isinstance(column, Categorical):
        return column.nbytes
    return column.codes.nbytes + (len(column.values) and len(column.values) * sys.getsizeof(column.values[0]))


def reordered(rows: Batch, order: NDArray[Any]) -> Batch:
    """The rows in this order, each remembering its place in the source."""
    moved = rows[order]
    return replace(moved, positions=order.astype(np.int64)) if rows.positions is None else moved


def ascending(column: Column, name: Name) -> NDArray[np.intp]:
    """The order that sorts a column: numbers, then text, then missing cells. Equal rows keep their order."""
    if isinstance(column, Categorical):
        keys: list[Any] = [fold(value) for value in column.values]
        for key in keys:
            if isinstance(key, str) and _UNSORTABLE_DATE.match(key):
                raise InputError(
                    f"Column {name!r} holds dates such as {key!r}, whose text does not sort by time. "
                    "Write them as year-month-day, like 2024-01-31."
                )
        keys = [(0, key) if isinstance(key, int | float) else (1, str(key)) for key in keys]
        ranks = {key: rank for rank, key in enumerate(sorted(set(keys)))}
        column = column.mapped([ranks[key] for key in keys], len(ranks), np.int64)
    return np.argsort(column, kind="stable")
