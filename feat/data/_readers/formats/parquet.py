"""Parquet, a part of a row group at a time."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from feat._errors import InputError
from feat.data._arrow import arrow_categories, arrow_column, is_number
from feat.data._readers.bytes.containers import Content
from feat.data._readers.cells.raw import Header, Kind, RawRows
from feat.data._readers.cells.table_reader import Columns
from feat.data._table import Column, Name

_CELLS_AT_ONCE = 1 << 20


def read_parquet(content: Content, columns: Columns, details: list[str]) -> Iterator[RawRows]:
    details.append("Parquet")
    with content.seekable() as file:
        try:
            yield from _read(
                pyarrow.parquet.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False), content, columns
            )
        except (InputError, MemoryError):
            raise
        except (pa.ArrowException, OSError, ValueError) as error:
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise InputError(f"{content.name} is damaged, cut short or not Parquet: {cause}.") from None


def _read(file: Any, content: Content, columns: Columns) -> Iterator[RawRows]:
    # pandas stores a frame's unnamed index as a column, which is no feature.
    fields = [field for field in file.schema_arrow if not field.name.startswith("__index_level_")]
    kinds: dict[Name, Kind] = {
        field.name: Kind.NUMBERS if is_number(field.type) else Kind.TEXT for field in fields
    }
    columns.declare(Header([field.name for field in fields], kinds))
    wanted = [field.name for field in fields if columns.is_wanted(field.name)]
    if file.metadata.num_rows == 0:
        batches = [file.schema_arrow.empty_table()]
    else:
        batches = file.iter_batches(
            max(_CELLS_AT_ONCE // max(len(wanted), 1), 64), columns=wanted, use_threads=False
        )
    start = 0
    content.fraction = lambda: start / max(file.metadata.num_rows, 1)
    for batch in batches:
        batch.validate(full=True)
        cells: dict[Name, Column] = {
            name: _column(batch[name], f"{content.name}, column {name!r}") for name in wanted
        }
        first, start = start, start + batch.num_rows
        yield RawRows(cells, batch.num_rows, lambda row, first=first: f"row {first + row:,} (from 0)")  # type: ignore[misc]


def _column(array: Any, what: str) -> Column:
    if pa.types.is_temporal(array.type):
        return arrow_categories(array.cast(pa.string()), what)
    if pa.types.is_nested(array.type):
        raise InputError(f"{what} has the type {array.type}. Flatten it, or leave it out with --ignore.")
    return arrow_column(array, what)
