"""Accuracy against rows a second: one panel a stream, a colour a library and a mark a kind of learner."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bench import _ours
from bench._timing import Result

_COLOURS = {_ours.LIBRARY: "#0072b2", "MOA": "#d55e00", "river": "#009e73", "samlb": "#777777"}
_KINDS = {
    "plain": ("o", "Hoeffding tree"),
    "adaptive": ("s", "Adaptive tree"),
    "efdt": ("D", "EFDT"),
    "forest": ("^", "Forest of 10 trees"),
    "patches": ("v", "Random patches, 10 trees"),
}


def draw(
    results: Sequence[Result], last_label: dict[str, float], lengths: dict[str, int], path: Path
) -> None:
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    figure = Figure(figsize=(10.5, 6.4), layout="constrained")
    panels = list(figure.subplots(2, 2, sharex=True).flat)
    for axes, stream in zip(panels, lengths, strict=False):
        _panel(axes, [r for r in results if r.stream == stream], last_label[stream], lengths[stream])
    for axes in panels[len(lengths) :]:
        axes.set_visible(False)

    def entry(label: str, marker: str, colour: str = "black", linestyle: Any = "", **style: Any) -> Any:
        return Line2D([], [], label=label, marker=marker, color=colour, linestyle=linestyle, **style)

    libraries = dict.fromkeys(result.library for result in results)
    handles = [entry(name, "", _COLOURS[name], linestyle="-", linewidth=7) for name in libraries]
    handles.append(entry("FairTree", "*", _COLOURS[_ours.LIBRARY], markersize=13))
    handles.append(
        entry("FairTree, recent=False", "*", _COLOURS[_ours.LIBRARY], markersize=13, fillstyle="none")
    )
    handles += [entry(label, marker) for marker, label in _KINDS.values()]
    handles.append(entry("Repeat the last label", "", "#999999", linestyle=":"))
    figure.legend(handles=handles, loc="outside right center", frameon=False, labelspacing=0.9)
    figure.supxlabel("Rows a second on one thread", fontsize=11)
    figure.supylabel("Accuracy, test-then-train, in percent", fontsize=11)
    figure.savefig(path, dpi=110)


def _panel(axes: Any, results: Sequence[Result], last_label: float, length: int) -> None:
    for result in results:
        star = result.model.startswith("fairtree")
        axes.plot(
            result.rate,
            100 * result.accuracy,
            marker="*" if star else _KINDS[result.family][0],
            markersize=14 if star else 7,
            color=_COLOURS[result.library],
            fillstyle="none" if result.model.endswith("no recent") else "full",
            alpha=0.85,
        )
    axes.axhline(100 * last_label, color="#999999", linestyle=":")
    rows = results[0].rows
    axes.set_title(f"{results[0].stream.capitalize()}, {'first ' * (rows < length)}{rows:,} rows", loc="left")
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(lambda rate, _: f"{rate / 1e6:g}M" if rate >= 1e6 else f"{rate / 1e3:g}k")
    axes.margins(0.08)
    axes.grid(color="#eeeeee")
    axes.spines[["top", "right"]].set_visible(False)
