"""One HTML page that needs no other file, no script and no network."""

import base64
import contextlib
import html
import importlib.metadata
import io
import os
import platform
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

from feat._errors import import_extra
from feat._files import replacing
from feat._version import __version__
from feat.reporting._text import TextTable, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LIBRARIES = {
    "numpy": "numpy",
    "scipy": "scipy",
    "pyarrow": "pyarrow",
    "sklearn": "scikit-learn",
    "river": "river",
}
_TASK = ("sensitive", "protected", "positive")  # None in a model that took its task from the stream
_LARGEST_DRAWING = 200_000  # bytes; above this, pixels may take less room than lines
_PATH = re.compile(rb'(?<=<path d=")[^"]*')
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff;
       max-width: 66rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.6rem } h2 { font-size: 1.15rem; margin: 2rem 0 .5rem }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .7rem; text-align: left; border-bottom: 1px solid #dde2e8; vertical-align: top }
th { border-bottom: 2px solid #1c2430; vertical-align: bottom }
.figure { text-align: right } td.figure { white-space: nowrap }
summary { cursor: pointer } figure { margin: 1rem 0 } img { max-width: 100% }
figcaption, .caption { color: #55606e; font-size: .9rem }
"""


def _escaped(value: object) -> str:
    return html.escape(printable(value))


def _shortened(path: re.Match[bytes]) -> bytes:
    """A tenth of a point is as fine as a screen shows."""
    return re.sub(rb"(\.\d)\d+", rb"\1", path[0]).replace(b" \nL ", b"L")


def _row(tag: str, cells: Iterable[object], n_labels: int) -> str:
    kinds = ("", ' class="figure"')
    parts = (f"<{tag}{kinds[i >= n_labels]}>{_escaped(cell)}</{tag}>" for i, cell in enumerate(cells))
    return f"<tr>{''.join(parts)}</tr>"


def _setting(value: object) -> str:
    if isinstance(value, Mapping):
        return ", ".join(
            f"{name}={item!r}" for name, item in value.items() if item is not None or name not in _TASK
        )
    return str(value)


def versions() -> dict[str, str]:
    """The software that has run in this process."""
    found = {"feat": __version__, "Python": platform.python_version()}
    for module, distribution in _LIBRARIES.items():
        if sys.modules.get(module):
            found[distribution] = importlib.metadata.version(distribution)
    return found | {"platform": f"{platform.system()} {platform.machine()}"}


class Page:
    """A page built from top to bottom. All text is escaped."""

    def __init__(self, title: str) -> None:
        self._title = _escaped(title)
        self._parts = [f"<h1>{self._title}</h1>"]

    @property
    def size(self) -> int:
        """About how many bytes it has so far."""
        return sum(map(len, self._parts))

    def preformatted(self, text: str) -> None:
        self._parts.append(f'<pre class="scroll">{_escaped(text)}</pre>')

    def heading(self, text: str) -> None:
        self._parts.append(f"<h2>{_escaped(text)}</h2>")

    def paragraph(self, text: str) -> None:
        self._parts.append(f"<p>{_escaped(text)}</p>")

    def table(self, table: TextTable) -> None:
        if table.title:
            self.heading(table.title)
        head = _row("th", table.columns, table.n_labels)
        body = "\n".join(_row("td", cells, table.n_labels) for cells in table.rows)
        self._parts.append(f'<div class="scroll"><table>\n{head}\n{body}\n</table></div>')
        if table.caption:
            self._parts.append(f'<p class="caption">{_escaped(table.caption)}</p>')

    def figure(self, figure: "Figure", caption: str) -> None:
        drawing = io.BytesIO()
        with import_extra("matplotlib", "plot").rc_context({"svg.hashsalt": "feat"}):
            figure.savefig(drawing, format="svg", metadata={"Date": None})
        kind, data = "svg+xml", _PATH.sub(_shortened, drawing.getvalue())
        if len(data) > _LARGEST_DRAWING:
            figure.savefig(picture := io.BytesIO(), format="png", dpi=100)
            kind, data = min((kind, data), ("png", picture.getvalue()), key=lambda image: len(image[1]))
        source = f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
        text = _escaped(caption)
        self._parts.append(
            f'<figure><img alt="{text}" src="{source}"><figcaption>{text}</figcaption></figure>'
        )

    @contextlib.contextmanager
    def folded(self, summary: str) -> Iterator[None]:
        """What is added within this block stays hidden until its summary is clicked."""
        self._parts.append(f"<details><summary>{_escaped(summary)}</summary>")
        yield
        self._parts.append("</details>")

    def settings(self, settings: Mapping[str, object]) -> None:
        """What is needed to repeat the run: these settings, and the versions in use."""
        rows = [(name, _setting(value)) for name, value in (*settings.items(), *versions().items())]
        self.table(TextTable("Settings and versions", ("Name", "Value"), rows, n_labels=2))

    def html(self) -> str:
        head = (
            '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
            '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
            f"<title>{self._title}</title>\n<style>{_STYLE}</style>\n</head>"
        )
        return "\n".join([head, "<body>", *self._parts, "</body>\n</html>\n"])

    def write(self, path: str | os.PathLike[str]) -> None:
        with replacing(path) as file:
            file.write(self.html().encode())
