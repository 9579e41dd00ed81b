"""One column of NumPy or Python values as a `Column`, with NumPy alone."""

import numbers
from collections.abc import Hashable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feat._errors import InputError
from feat.data._table import Categorical, Column
from feat.data._task import plain

_FEW = 6  # up to this many values, one comparison a value is faster than sorting or hashing
_MISSING_TYPES = {"NoneType", "NAType", "NaTType", "MaskedConstant"}  # by name, so that pandas is not loaded
_TEXT = (str, bytes, bool, np.bool_)
_NUMBER = (numbers.Real, Decimal)


def is_missing(value: object) -> bool:
    return type(value).__name__ in _MISSING_TYPES or (isinstance(value, _NUMBER) and bool(value != value))


def objects(cells: Sequence[Any]) -> NDArray[np.object_]:
    """A one-dimensional array of the cells, whatever they hold."""
    return np.fromiter(cells, object, len(cells))


def array_column(cells: NDArray[Any], what: str) -> Column:
    """A feature column. Native numbers are not copied. `what` names the column in errors."""
    if type(cells) is not np.ndarray:
        cells = _unmasked(cells)
    kind = cells.dtype.kind
    if kind in "iuf":
        if kind == "f" and cells.itemsize not in (4, 8):
            return cells.astype(np.float64)
        if cells.dtype.isnative and cells.flags.aligned:
            return cells
        return cells.astype(cells.dtype.newbyteorder("="))
    if kind == "O":
        return _object_column(cells, what)
    return array_categories(cells, what)


def array_categories(cells: NDArray[Any], what: str) -> Categorical:
    """The cells as categories whose values are those given. None and NaN are missing."""
    cells = _unmasked(cells)
    kind = cells.dtype.kind
    if kind == "b":
        return Categorical((cells.view(np.uint8) != 0).view(np.int8), (False, True))
    if kind in "OT":
        return _object_categories(cells.astype(object, copy=False), what)
    if kind not in "iufUS":
        raise InputError(
            f"{what} has the type {cells.dtype}. Convert it to numbers or text, or leave it out."
        )
    if kind in "iu" and len(cells):
        low, high = int(cells.min()), int(cells.max())
        if high - low <= 1:
            return Categorical((cells != low).view(np.int8), list(range(low, high + 1)))
    codes, rows = _few_values(cells) or _many_values(cells)
    return distinct(codes, cells[rows].tolist())


def distinct(codes: NDArray[np.signedinteger], values: Sequence[Any], mixed: bool = False) -> Categorical:
    """A `Categorical` from values that may repeat or be missing."""
    if set(map(type, values)) == {str} and len(set(values)) == len(values):
        return Categorical(codes, list(values), mixed)
    positions: dict[Hashable, int] = {}
    moved = [
        -1 if is_missing(value) else positions.setdefault(plain(value), len(positions)) for value in values
    ]
    if len(positions) < len(values):
        codes = np.array([*moved, -1], codes.dtype).take(codes)
    return Categorical(codes, list(positions), mixed)


def _unmasked(cells: NDArray[Any]) -> NDArray[Any]:
    mask = getattr(cells, "mask", False)
    if not np.any(mask):
        return np.asarray(cells)
    filled = np.asarray(cells).astype(object)
    filled[mask] = None
    return filled


def _few_values(keys: NDArray[Any]) -> tuple[NDArray[Any], Any] | None:
    """Codes and one row for each code, or None if the keys are many."""
    if len(np.unique(keys[:: len(keys) // 64 + 1])) > _FEW:
        return None
    codes = np.zeros(len(keys), np.int8)
    left = np.ones(len(keys), bool)
    rows: list[int] = []
    while left.any():
        if len(rows) == 2 * _FEW:
            return None
        rows.append(int(left.argmax()))
        key = keys[rows[-1]]
        left &= (keys != key) if key == key else (keys == keys)
        codes += left.view(np.int8)
    return codes, rows


def _many_values(keys: NDArray[Any]) -> tuple[NDArray[Any], Any]:
    if keys.dtype.kind in "iu" and int(keys.max()) - int(keys.min()) < min(len(keys), 1 << 20):
        offsets = np.subtract(keys, keys.min(), dtype=np.int64, casting="unsafe")
        rows = np.full(offsets.max() + 1, -1)
        rows[offsets] = np.arange(len(keys))
        return (np.cumsum(rows >= 0, dtype=np.int32) - 1).take(offsets), rows[rows >= 0]
    _, rows, codes = np.unique(keys, return_index=True, return_inverse=True)
    return codes.astype(np.int32), rows


def _object_categories(cells: NDArray[np.object_], what: str) -> Categorical:
    # Labels are mostly a few objects repeated, and comparing addresses is far faster than hashing.
    few = _few_values(np.frombuffer(cells.tobytes(), np.uintp))
    items = (cells[few[1]] if few else cells).tolist()
    try:
        if few:
            return distinct(few[0], items)
        positions = {value: position for position, value in enumerate(dict.fromkeys(items))}
    except TypeError:
        raise _unusable(cells, (str, bytes, np.generic, type(None), *_NUMBER), what) from None
    return distinct(np.fromiter(map(positions.__getitem__, items), np.int32, len(items)), list(positions))


def _object_column(cells: NDArray[np.object_], what: str) -> Column:
    items = cells.tolist()
    types = set(map(type, items))
    present = {kind for kind in types if kind.__name__ not in _MISSING_TYPES}
    if not all(issubclass(kind, _TEXT + _NUMBER) for kind in present):
        raise _unusable(cells, _TEXT + _NUMBER, what)
    if any(issubclass(kind, _TEXT) for kind in present):
        column = _object_categories(cells, what)
        return Categorical(column.codes, column.values, any(not isinstance(v, _TEXT) for v in column.values))
    if present != types:
        items = [value if type(value) in present else np.nan for value in items]
    elif all(issubclass(kind, numbers.Integral) for kind in types):
        try:
            return np.array(items, np.int64)  # exact, since they may be the codes of categories
        except OverflowError:
            pass
    try:
        return np.array(items, np.float64)
    except OverflowError:
        row = next(row for row, value in enumerate(items) if abs(value) >= 2**1023)
        raise InputError(f"{what} holds a number too large for a float, in row {row}.") from None


def _unusable(cells: NDArray[np.object_], allowed: tuple[type, ...], what: str) -> InputError:
    row = next((r for r, cell in enumerate(cells) if not (isinstance(cell, allowed) or is_missing(cell))), 0)
    kind = type(cells[row]).__name__
    return InputError(f"{what} holds a {kind} in row {row}. Use numbers, text, booleans or None.")
