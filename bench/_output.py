"""Tables for the terminal and the docs, and the options that every benchmark shares."""

import argparse
import fcntl
import json
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench import _machine

ROOT = Path(__file__).resolve().parent.parent
OUT = ROOT / "bench" / "out"
CACHE = OUT / "cache"
PAGE = ROOT / "docs" / "benchmarks.md"
README = ROOT / "README.md"


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]

    def markdown(self) -> str:
        """Padded so that it reads in a terminal too. Columns of figures are set to the right."""
        columns = list(zip(self.header, *self.rows, strict=True))
        widths = [max(3, *map(len, column)) for column in columns]
        right = [all(not cell.lstrip("`")[:1].isalpha() for cell in column[1:]) for column in columns]
        rule = ["-" * (width - 1) + (":" if r else "-") for width, r in zip(widths, right, strict=True)]
        lines = [
            " | ".join(c.rjust(w) if r else c.ljust(w) for c, w, r in zip(row, widths, right, strict=True))
            for row in (self.header, rule, *self.rows)
        ]
        return f"**{self.title}**\n\n" + "\n".join(f"| {line} |" for line in lines)


def missing_table(missing: dict[str, str]) -> Table:
    return Table("Missing", ("What", "Why"), [(name, " ".join(why.split())) for name, why in missing.items()])


def figure(value: float | None, form: str = ",.0f", scale: float = 1) -> str:
    """A number for a table, or a dash where it is unknown."""
    return "–" if value is None or math.isnan(value) else format(value * scale, form)


def percent(value: float | None) -> str:
    return figure(value, ".2f", 100)


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def show(tables: Sequence[Table], machine: dict[str, Any] | None = None) -> None:
    print(_text(tables, machine))


def update_docs(
    name: str, tables: Sequence[Table], page: Path = PAGE, machine: dict[str, Any] | None = None
) -> None:
    write_block(name, _text(tables, machine), page)


def write_block(name: str, text: str, page: Path) -> None:
    """Rewrite what stands between `<!-- name:start -->` and `<!-- name:end -->`."""
    start, end = f"<!-- {name}:start -->", f"<!-- {name}:end -->"
    with page.open("r+", encoding="utf-8") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # parts that run side by side share pages
        before, _, rest = file.read().partition(start)
        _, found, after = rest.partition(end)
        if not found:
            raise SystemExit(f"{page} has no {start} followed by {end}.")
        file.seek(0)
        file.write(f"{before}{start}\n\n{text}\n\n{end}{after}")
        file.truncate()


def _text(tables: Sequence[Table], machine: dict[str, Any] | None) -> str:
    parts = [table.markdown() for table in tables if table.rows]
    return "\n\n".join([*parts, _machine.sentence(machine or _machine.describe())])


def make_parser(module: str, description: str | None, has_targets: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"python -m {module}", description=description)
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--quick", action="store_true", help="a short run, for a first look")
    length.add_argument("--update-docs", action="store_true", help="rewrite the figures in the docs")
    parser.add_argument("--out", type=Path, default=OUT, metavar="DIR", help="for files (default: bench/out)")
    if has_targets:
        parser.add_argument("--check", action="store_true", help="exit with 1 unless every target is met")
    return parser


def publish(
    name: str,
    args: argparse.Namespace,
    tables: Sequence[Table],
    record: dict[str, Any],
    page: Path = PAGE,
    docs: Sequence[Table] | None = None,
) -> None:
    """Print the tables and write NAME.json. When asked, put `docs`, or else the tables, into the page."""
    record = {"machine": _machine.describe(), "quick": args.quick} | record
    show(tables, record["machine"])
    args.out.mkdir(parents=True, exist_ok=True)
    path = args.out / f"{name}.json"
    path.write_text(json.dumps(_without_nan(record), indent=1) + "\n", encoding="utf-8")
    progress(f"Wrote {path}")
    if args.update_docs and docs != []:
        if record.get("missing"):
            raise SystemExit(f"{page.name} is left as it was, for want of {', '.join(record['missing'])}.")
        update_docs(name, tables if docs is None else docs, page, record["machine"])


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
