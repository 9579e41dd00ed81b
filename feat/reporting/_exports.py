"""Tables as plain text, Markdown, LaTeX and CSV. In each, a user's text stays text."""

import json
import math
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from feat._json import jsonable
from feat.metrics._predictions import csv_cell
from feat.reporting._text import TextTable, printable

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # after \\ they would be its arguments
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
    }
)
# An underscore within a word is no emphasis.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())


def _markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", _one_line(text))


def _latex(text: str) -> str:
    return _one_line(text).translate(_LATEX)


def _aligned(table: TextTable, escape: Callable[[str], str]) -> list[list[str]]:
    """The heading and the rows, padded so that the source reads as a table too."""
    rows = [list(map(escape, row)) for row in (table.columns, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.ljust if i < table.n_labels else str.rjust for i in range(len(widths))]
    return [[pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)] for row in rows]


def as_text(table: TextTable) -> str:
    head, *rows = ("  ".join(row).rstrip() for row in _aligned(table, _one_line))
    caption = textwrap.wrap(_one_line(table.caption), 100)
    return "\n".join([_one_line(table.title), head, "-" * len(head), *rows, *caption]) + "\n"


def as_markdown(table: TextTable) -> str:
    head, *rows = (f"| {' | '.join(row)} |" for row in _aligned(table, _markdown))
    rule = "|" + "---|" * table.n_labels + "--:|" * (len(table.columns) - table.n_labels)
    blocks = [f"**{_markdown(table.title)}**", "\n".join([head, rule, *rows]), _markdown(table.caption)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def as_latex(table: TextTable) -> str:
    head, *rows = (f"    {' & '.join(row)} \\\\" for row in _aligned(table, _latex))
    sides = "l" * table.n_labels + "r" * (len(table.columns) - table.n_labels)
    lines = [
        r"\begin{table}",
        r"  \centering\footnotesize",
        rf"  \caption{{{_latex(f'{table.title}. {table.caption}')}}}",
        r"  \resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"  \begin{{tabular}}{{{sides}}}",
        *(r"    \toprule", head, r"    \midrule", *rows, r"    \bottomrule"),
        r"  \end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _csv_cell(value: Any) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return csv_cell(json.dumps(jsonable(value)) if isinstance(value, dict | list | tuple) else value)


def as_csv(records: Sequence[Mapping[str, Any]]) -> str:
    """Numbers keep every digit, an undefined one is an empty cell, and what is nested is JSON."""
    columns = list(dict.fromkeys(key for record in records for key in record))
    rows: list[list[Any]] = [columns, *([record.get(key) for key in columns] for record in records)]
    return "".join(",".join(map(_csv_cell, row)) + "\n" for row in rows)
