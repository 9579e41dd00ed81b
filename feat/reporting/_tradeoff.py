"""Accuracy against a gap: a point a model, a curve a sweep, and the Pareto front."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from feat.metrics._grid_results import size_of
from feat.reporting._comparison_tables import heading
from feat.reporting._drawing import GREY, OUTSIDE, new_figure, plain, styles, tidy

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Line = Mapping[
    str, Any
]  # like those of `Comparison.summary`. With no size of its gap, the signed gap is drawn

_GAP_NAMES = {
    "discrimination": "Discrimination",
    "equal_opportunity": "Equal opportunity gap",
    "equalized_odds": "Equalised odds gap",
    "worst_window_gap": "Gap in the worst window",
}


def _curves(lines: Sequence[Line]) -> dict[str, tuple[str, Any]]:
    """Each model's curve, and its value there. A curve runs along the last parameter that its grid sweeps."""
    sweeps: dict[str, Any] = {line["model"]: line.get("sweep") or (None, {}) for line in lines}
    curves = {}
    for model, (family, parameters) in sweeps.items():
        kin = [
            other for name, other in sweeps.values() if name == family and other.keys() == parameters.keys()
        ]
        swept = [key for key in parameters if len({repr(other[key]) for other in kin}) > 1]
        if not swept:
            curves[model] = (model, None)
            continue
        *others, last = swept
        name = " ".join([family, *(f"{key}={parameters[key]}" for key in others)])
        curves[model] = (f"{name}, by {last}", parameters[last])
    return curves


def pareto_front(points: Sequence[tuple[float, float]]) -> list[int]:
    """The (gap, accuracy) points that no other matches in one and beats in the other, by rising gap."""
    defined = [(abs(x), y, i) for i, (x, y) in enumerate(points) if not math.isnan(x + y)]
    return [
        i
        for x, y, i in sorted(defined)
        if not any(a <= x and b >= y and (a, b) != (x, y) for a, b, _ in defined)
    ]


def _draw_curve(
    axes: Any, lines: Sequence[Line], values: Sequence[Any], gap: str, metric: str, **style: Any
) -> None:
    along = size_of(gap) if size_of(gap) in lines[0] else gap
    keys = (along, metric, f"{along}_std", f"{metric}_std", f"{gap}_worst")
    x, y, dx, dy, worst = (100 * np.array([line.get(key, np.nan) for line in lines]) for key in keys)
    faint = {"color": style["color"], "alpha": 0.55}
    axes.vlines(x, y - dy, y + dy, linewidth=1, **faint)
    if np.isnan(worst).all():
        axes.hlines(y, x - dx, x + dx, linewidth=1, **faint)
    else:
        axes.hlines(y, x, worst, linewidth=1, **faint)
        axes.plot(np.where(worst > x, worst, np.nan), y, "|", ms=5, **faint)
    # Markers are hollow, so that models with equal results do not hide each other.
    axes.plot(
        x, y, linestyle="-" if len(lines) > 1 else "none", linewidth=1.2, ms=7, mfc="none", mew=1.5, **style
    )
    for i in (0, -1) if len(lines) > 1 else ():
        where = {"xytext": (5, -10), "textcoords": "offset points"}
        axes.annotate(plain(values[i], 12), (x[i], y[i]), color=style["color"], size=8, **where)


def draw_tradeoff(
    axes: Any, lines: Sequence[Line], gap: str, metric: str, all_lines: Sequence[Line] | None = None
) -> None:
    """One stream. A model's style is the same in each panel that is drawn with the same `all_lines`."""
    curves = _curves(all_lines or lines)
    names = list(dict.fromkeys(name for name, _ in curves.values()))
    for name, (colour, marker, _) in zip(names, styles(), strict=False):
        members = [line for line in lines if curves[line["model"]][0] == name]
        if all(isinstance(curves[line["model"]][1], int | float) for line in members):
            members.sort(key=lambda line: curves[line["model"]][1])
        if members:
            values = [curves[line["model"]][1] for line in members]
            _draw_curve(
                axes, members, values, gap, metric, color=colour, marker=marker, label=plain(name, 40)
            )
    is_size = size_of(gap) in lines[0]
    points = [(100 * line[size_of(gap) if is_size else gap], 100 * line[metric]) for line in lines]
    if len(points) > 1 and (front := pareto_front(points)):
        x, y = np.transpose([points[i] for i in front])
        halo = {"color": "#d9dde3", "marker": "o", "ms": 14, "mew": 0, "linewidth": 3, "zorder": 1}
        axes.plot(x, y, drawstyle="steps-post", label="Pareto front", **halo)
    axes.axvline(0, color=GREY, linewidth=0.8, zorder=1)
    if metric == "accuracy":
        axes.plot(
            0, 100 * lines[0]["majority_accuracy"], "x", color=GREY, ms=8, mew=2, label="always majority"
        )
    if gap == "discrimination":
        own = 100 * lines[0]["label_discrimination"]
        axes.axvline(abs(own) if is_size else own, color=GREY, linestyle=":", label="the labels' gap")
    axes.set_xlabel(f"{_GAP_NAMES[gap]}{', mean size' * is_size} (points)")
    axes.set_ylabel(f"{heading(metric)} (%)")
    axes.margins(0.08)
    tidy(axes)


def tradeoff(summary: Sequence[Line], gap: str = "discrimination", metric: str = "accuracy") -> "Figure":
    """A panel a stream."""
    sources = list(dict.fromkeys(line["source"] for line in summary))
    n_columns = 1 if len(sources) == 1 else 2 if len(sources) <= 4 else 3
    n_rows = -(-len(sources) // n_columns)
    figure = new_figure((7.5, 10.5, 13)[n_columns - 1], (4.2 if n_columns < 3 else 3.3) * n_rows)
    legend: dict[str, Any] = {}
    for i, source in enumerate(sources, 1):
        axes = figure.add_subplot(n_rows, n_columns, i)
        axes.set_title(plain(source), loc="left")
        draw_tradeoff(axes, [line for line in summary if line["source"] == source], gap, metric, summary)
        legend |= {label: handle for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    figure.set_figheight(max(figure.get_figheight(), 0.5 + 0.21 * len(legend)))
    figure.legend(legend.values(), list(legend), labelspacing=0.6, **OUTSIDE)
    return figure
