"""Arrow arrays as columns, and columns as Arrow arrays."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from feat._errors import InputError
from feat.data._cells import distinct
from feat.data._table import Categorical, Column

_TEXT_TYPES = {"string", "large_string", "string_view", "binary", "large_binary", "binary_view"}


def numbers_of(array: Any, missing: float) -> NDArray[Any]:
    """A view of a numeric array, or a copy with `missing` in place of nulls.

    Arrow's own `to_numpy` imports pandas where that is installed, which costs more than reading most files.
    """
    letter = "f" if pa.types.is_floating(array.type) else "iu"[pa.types.is_unsigned_integer(array.type)]
    dtype = np.dtype(f"{letter}{array.type.bit_width // 8}")
    if len(array) == 0:
        return np.empty(0, dtype)
    validity, data = array.buffers()
    cells = np.frombuffer(data, dtype, len(array), array.offset * dtype.itemsize)
    if array.null_count == 0:
        return cells
    bits = np.unpackbits(
        np.frombuffer(validity, np.uint8), count=array.offset + len(array), bitorder="little"
    )
    if letter == "i" and missing == -1:
        return cells | (bits[array.offset :].view(np.int8) - 1)  # where() would branch on every cell
    if letter != "f" and missing != missing:
        cells = cells.astype(np.float64)
    return np.where(bits[array.offset :].view(bool), cells, cells.dtype.type(missing))


def _whole(array: Any) -> Any:
    if not isinstance(array, pa.ChunkedArray):
        return array
    return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()


def is_number(kind: Any) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def arrow_column(array: Any, what: str) -> Column:
    """A feature column. Numbers with no nulls are not copied. `what` names the column in errors."""
    array = _whole(array)
    if pa.types.is_null(array.type):
        return np.full(len(array), np.nan)
    if pa.types.is_decimal(array.type):
        # Arrow's direct cast can miss the nearest float; through text it cannot.
        array = array.cast(pa.string()).cast(pa.float64())
    if not is_number(array.type):
        return arrow_categories(array, what)
    cells = numbers_of(array, np.nan)
    return cells.astype(np.float32) if cells.dtype == np.float16 else cells


def arrow_categories(array: Any, what: str) -> Categorical:
    """The array as categories whose values are those given. Null and NaN are missing."""
    array = _whole(array)
    kind = array.type
    if pa.types.is_null(kind):
        return Categorical(np.full(len(array), -1, np.int8), ())
    if pa.types.is_boolean(kind):
        return Categorical(numbers_of(array.cast(pa.int8()), -1), (False, True))
    if is_number(kind) or (not pa.types.is_dictionary(kind) and str(kind) in _TEXT_TYPES):
        array = array.dictionary_encode()
    elif not pa.types.is_dictionary(kind) or pa.types.is_nested(kind.value_type):
        raise InputError(f"{what} has the type {kind}. Convert it to numbers or text, or leave it out.")
    indices = array.indices
    if pa.types.is_unsigned_integer(indices.type):
        indices = indices.cast(pa.int32())
    return distinct(numbers_of(indices, -1), array.dictionary.to_pylist())


def to_arrow(column: Column) -> Any:
    """A column as an Arrow array, with nulls for missing cells. Values of several types become text."""
    if not isinstance(column, Categorical):
        return pa.array(column, from_pandas=True)
    try:
        values = pa.array(list(column.values))
    except (pa.ArrowException, OverflowError):
        values = pa.array([str(value) for value in column.values])
    return values.take(pa.array(column.codes, mask=column.codes < 0))
