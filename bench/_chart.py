"""The throughput chart: one panel a stream, one bar a learner."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bench import _ours
from bench._timing import Result
from feat._errors import import_extra

_OURS, _PEER = "#0072b2", "#a6a6a6"
_PANELS_ACROSS = 3
_FAMILY_NAMES = {"plain": "tree", "adaptive": "adaptive tree", "forest": "forest"}


def draw(results: Sequence[Result], caption: str, path: Path) -> None:
    shown = [result for result in results if result.library != _ours.LIBRARY or result.call == _ours.BATCH]
    streams = list(dict.fromkeys(result.stream for result in shown))
    across = min(len(streams), _PANELS_ACROSS)
    down = -(-len(streams) // across)
    size = (max(4.2 * across, 7), 3.9 * down + 0.8)
    figure = import_extra("matplotlib.figure", "plot").Figure(figsize=size, layout="constrained")
    for place, stream in enumerate(streams, 1):
        _panel(figure.add_subplot(down, across, place), stream, [r for r in shown if r.stream == stream])
    figure.suptitle("Test-then-train on one thread: thousands of rows a second (accuracy in brackets)")
    figure.supxlabel(f"* On the first rows only.\n{caption}", fontsize=7, color="#555555", wrap=True)
    figure.savefig(path, dpi=110)


def _panel(axes: Any, stream: str, results: Sequence[Result]) -> None:
    families = list(dict.fromkeys(result.family for result in results))
    places = [index + 0.6 * families.index(result.family) for index, result in enumerate(results)]
    ours = [result.library == _ours.LIBRARY for result in results]
    rates = [result.rate / 1000 for result in results]
    bars = axes.barh(places, rates, color=[_OURS if mine else _PEER for mine in ours])
    labels = [
        f"{rate:,.{int(rate < 10)}f} ({r.accuracy:.1%})" for rate, r in zip(rates, results, strict=True)
    ]
    axes.bar_label(bars, labels, padding=3, fontsize=8)
    names = [
        r.model if mine else f"{r.library} {_FAMILY_NAMES[r.family]}"
        for r, mine in zip(results, ours, strict=True)
    ]
    all_rows = max(result.rows for result in results)
    names = [name + "*" * (r.rows < all_rows) for name, r in zip(names, results, strict=True)]
    axes.set_yticks(places, names, fontsize=9)
    axes.set(xlim=(0, max(rates) * 1.6), xticks=[])
    axes.set_title(stream, loc="left", fontweight="bold")
    axes.invert_yaxis()
    axes.spines[["top", "right", "bottom"]].set_visible(False)
