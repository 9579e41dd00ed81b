"""CSV, TSV and their relatives."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np

from feat._errors import InputError
from feat.data._readers.arrow_csv import parse_block
from feat.data._readers.columns import Columns
from feat.data._readers.layout import Layout, find_layout
from feat.data._readers.raw import Header, RawRows, excerpt, from_records
from feat.data._readers.splitting import UNCLOSED, records
from feat.data._readers.text import MAX_LINE_BYTES, Block
from feat.data._readers.vocabulary import stripped
from feat.data._table import Categorical, Column, Name

_SEPARATOR_NAMES = {"\t": "TSV", ",": "CSV", " ": "text separated by spaces"}


def read_delimited(blocks: Iterator[Block], columns: Columns, details: list[str]) -> Iterator[RawRows]:
    options = columns.options
    separator = options.separator or ("\t" if options.format == "tsv" else None)
    block, layout = _start(blocks, columns, separator)
    details.append(_SEPARATOR_NAMES.get(layout.separator, f"CSV, separator {layout.separator!r}"))
    if layout.n_title_lines:
        details.append(f"{layout.n_title_lines} title line{'s' * (layout.n_title_lines > 1)} skipped")
    if layout.header is None:
        details.append("no header" if options.names else "no header, so columns go by position from 0")
    elif options.names:
        details.append("header replaced by the given names")
    columns.number_format.separator = layout.separator
    columns.declare(Header(layout.names))

    unfinished = None
    for block in itertools.chain([block.from_line(layout.first_line)], blocks):  # noqa: B020
        if unfinished:
            block = unfinished.followed_by(block)
        rows, unfinished = _quickly(block, layout, columns), None
        if rows is None:
            rows, unfinished = _carefully(block, layout, columns, more_may_come=True)
        yield rows
    if unfinished:
        yield _carefully(unfinished, layout, columns, more_may_come=False)[0]


def _start(blocks: Iterator[Block], columns: Columns, separator: str | None) -> tuple[Block, Layout]:
    """The first lines and their layout. On a pipe, a title may arrive alone, before the table."""
    block = next(blocks)
    while True:
        layout = find_layout(block, columns, separator)
        is_table = layout is not None and (
            len(layout.names) > 1
            or layout.names[0] != 0
            and (layout.header is None or block.n_lines > 20)
            or bool(columns.expected_names() & {str(layout.names[0]).casefold()})
        )
        more = None if is_table or len(block.data) > MAX_LINE_BYTES else next(blocks, None)
        if more is None:
            if layout is None:
                raise InputError(
                    f"{columns.file} has no rows: its lines are blank, or a quote is never closed."
                )
            return block, layout
        block = block.followed_by(more)


def _quickly(block: Block, layout: Layout, columns: Columns) -> RawRows | None:
    data = block.data
    if layout.separator == " " and (
        data.startswith(b" ") or any(run in data for run in (b"  ", b"\n ", b" \n", b"\t"))
    ):
        return None
    parsed = parse_block(block, layout.names, columns, layout.separator, '"')
    if parsed is None or _may_hold_filler(parsed[0], layout):
        return None

    @functools.cache
    def lines() -> list[int]:
        return [record.line for record in records(block, layout.separator)]

    return RawRows(*parsed, lambda row: f"line {lines()[row]:,}")


def _may_hold_filler(columns: dict[Name, Column], layout: Layout) -> bool:
    """Whether some row may be bare separators, or the header again."""
    header = dict(zip(layout.names, layout.header or (), strict=False))
    suspects = True
    for name, cells in columns.items():
        if isinstance(cells, Categorical):
            filler = [stripped(str(cell)) in ("", header.get(name)) for cell in cells.values]
            if not any(filler):
                return False
            suspects = suspects & cells.mapped(filler, True, bool)
        else:
            suspects = suspects & np.isnan(cells)
        if not np.any(suspects):
            return False
    return True


def _carefully(
    block: Block, layout: Layout, columns: Columns, more_may_come: bool
) -> tuple[RawRows, Block | None]:
    """The rows, and the lines of a last row whose quote may close in the next block."""
    rows: list[list[str] | str] = []
    lines = []
    unfinished = None
    header = layout.header and [cell for cell in layout.header if cell]
    for line, cells, may_continue in records(block, layout.separator):
        if may_continue and more_may_come:
            rest = block.from_line(line)
            if len(rest.data) <= MAX_LINE_BYTES:
                unfinished = rest
                break
        if cells is not None:
            first = next(filter(None, map(stripped, cells)), None)
            if first is None or (
                header and first == header[0] and list(filter(None, map(stripped, cells))) == header
            ):
                continue
        lines.append(line)
        rows.append(
            UNCLOSED
            if cells is None
            else cells
            if len(cells) == len(layout.names)
            else _misfit(cells, layout)
        )
    return from_records(layout.names, rows, lines, columns.is_wanted), unfinished


def _misfit(cells: list[str], layout: Layout) -> str:
    width = len(layout.names)
    cure = (
        f"Put quotes around a cell that holds {layout.separator!r}" if len(cells) > width else "Complete it"
    )
    return (
        f"the row {excerpt(layout.separator.join(cells))} has {len(cells):,} cell{'s' * (len(cells) > 1)}, "
        f"but the table has {width:,} columns. {cure}"
    )
