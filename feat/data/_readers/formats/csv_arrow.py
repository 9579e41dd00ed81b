"""The fast way through a block of delimited lines: pyarrow, for as long as nothing is unusual."""

import contextlib
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from pyarrow import csv

from feat.data._arrow import numbers_of
from feat.data._readers.bytes.text import Block
from feat.data._readers.cells.leading_zeros import columns_with_padding
from feat.data._readers.cells.table_reader import Columns
from feat.data._table import Categorical, Column, Name

_WORDS = pa.dictionary(pa.int32(), pa.string())
_MAX_WORD_COLUMNS = 4_000  # pyarrow reserves tens of kilobytes for each dictionary
_PIECE_BYTES = 1 << 20  # what one of pyarrow's threads takes at a time


def parse_block(
    block: Block, names: Sequence[Name], columns: Columns, separator: str, quote: str
) -> tuple[dict[Name, Column], int] | None:
    """The wanted columns and the number of rows, or None if the block needs a closer look."""
    data = block.data
    quoted = quote.encode() in data
    if not data or (quoted and _has_odd_quotes(data, separator, quote)):
        return None
    wanted = {str(index): name for index, name in enumerate(names) if columns.is_wanted(name)}
    decimal = columns.number_format.decimal
    # Until the decimal mark is known only whole numbers are safe: 1.234 could be either.
    number = pa.float64() if decimal else pa.int64()
    typed = {key: number if columns.is_plain_number(name) else _WORDS for key, name in wanted.items()}
    if separator.isascii() and any(map(columns.may_hide_padding, names)):
        # Read as text this once, so that the column's reader sees the zeros and warns.
        for index in columns_with_padding(data, separator, quote):
            if index < len(names) and columns.may_hide_padding(names[index]):
                typed[str(index)] = _WORDS
    untyped = dict.fromkeys(wanted, _WORDS)
    threads = pa.cpu_count() > 1 and len(names) < 1000 and len(data) > _PIECE_BYTES
    for types in (typed, untyped) if typed != untyped else (typed,):
        if sum(kind is _WORDS for kind in types.values()) > _MAX_WORD_COLUMNS:
            return None
        try:
            table = csv.read_csv(
                pa.BufferReader(_owned(data) if threads else data),
                csv.ReadOptions(
                    column_names=[str(index) for index in range(len(names))],
                    use_threads=threads,
                    block_size=_PIECE_BYTES if threads else len(data) + 1,
                ),
                csv.ParseOptions(delimiter=separator, quote_char=quote if quoted else False),
                csv.ConvertOptions(
                    column_types=types,
                    include_columns=list(wanted),
                    null_values=columns.markers.spellings,
                    decimal_point=decimal or ".",
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            continue
        if quoted and table.num_rows != block.n_lines and table.num_rows != sum(map(bool, data.split(b"\n"))):
            return None  # a quote spans lines, rightly or not
        return {
            name: _column(table[key], typed[key] if decimal != "," else _WORDS)
            for key, name in wanted.items()
        }, table.num_rows
    return None


def _owned(data: bytes) -> pa.Buffer:
    """A copy that pyarrow's threads can free without the GIL, which they may no longer get at exit."""
    buffer = pa.allocate_buffer(len(data))
    np.frombuffer(buffer, np.uint8)[:] = np.frombuffer(data, np.uint8)
    return buffer


def _has_odd_quotes(data: bytes, separator: str, quote: str) -> bool:
    """Whether pyarrow would take a quote after a space as text, or accept a last quote that is left open."""
    last_line = data[data.rfind(b"\n", 0, data.rfind(quote.encode())) + 1 :]
    if last_line.count(quote.encode()) % 2 or f"{separator}{quote}\n".encode() in last_line:
        return True
    cells = np.frombuffer(data, np.uint8)
    spaces = np.flatnonzero((cells[1:] == ord(quote)) & (cells[:-1] == ord(" ")))
    before = cells[spaces - 1]  # before the first byte comes the last, a line feed
    return separator != " " and bool(np.isin(before, [ord(separator), ord(" "), ord("\n")]).any())


def _column(chunks: pa.ChunkedArray, hoped_for: pa.DataType) -> Column:
    array = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    if array.type != hoped_for and array.type == _WORDS:
        with contextlib.suppress(pa.ArrowInvalid):  # one column's odd cell need not slow the others
            array = array.dictionary.cast(hoped_for).take(array.indices)
    if array.type != _WORDS:
        return numbers_of(array, np.nan)
    return Categorical(numbers_of(array.indices, -1), array.dictionary.to_pylist())
