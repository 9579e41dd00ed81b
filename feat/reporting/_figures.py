"""Figures over time, of one run or of several."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from feat.metrics._predictions import group_name
from feat.metrics._results import Results
from feat.reporting._drawing import COLOURS, GREY, OUTSIDE, new_figure, plain, styles, tidy

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_DOTTED_WINDOWS = 12
_MAX_BAND_WINDOWS = 512
_BESIDE = {"loc": "upper left", "bbox_to_anchor": (1.0, 1.0), "frameon": False, "fontsize": 9}


def _panels(title: str, labels: Sequence[str], window: int) -> tuple["Figure", Any]:
    figure = new_figure(10, 0.9 + 1.75 * len(labels))
    panels = figure.subplots(len(labels), sharex=True, squeeze=False)[:, 0]
    for axes, label in zip(panels, labels, strict=True):
        tidy(axes)
        axes.set_ylabel(label)
    panels[0].set_title(title, loc="left", pad=12)
    panels[-1].set_xlabel(f"Rows read (windows of {window:,})")
    panels[-1].xaxis.set_major_formatter("{x:,.0f}")
    figure.align_ylabels()
    return figure, panels


def _start_at_row_0(panels: Sequence[Any]) -> None:
    """Call this last, as it fixes the far end too. Left alone, the axis closes in on a lone window."""
    panels[0].set_xlim(0, max(panels[0].get_xlim()[1], 1))


def _line(axes: Any, series: Mapping[str, Any], metric: str, scale: float = 100, **style: Any) -> None:
    marker = "." if len(series["end"]) <= _MAX_DOTTED_WINDOWS else None
    axes.plot(series["end"], scale * series[metric], marker=marker, **{"linewidth": 1.3} | style)


def _mark_drift(panels: Sequence[Any], report: Results) -> None:
    windows = report.windows
    alarms, replaced = (windows["end"][windows[event] > 0] for event in ("alarms", "promoted"))
    if len(alarms):
        top = {"transform": panels[0].get_xaxis_transform(), "clip_on": False}
        panels[0].plot(
            alarms, np.ones(len(alarms)), "v", ms=3.5, color=COLOURS[4], label="drift alarm", **top
        )
    for axes in panels if len(replaced) else ():
        style = {"color": COLOURS[3], "linewidth": 0.8, "alpha": 0.6, "zorder": 1}
        label = "replacement" if axes is panels[0] else None
        axes.vlines(replaced, 0, 1, transform=axes.get_xaxis_transform(), label=label, **style)


def _draw_accuracy(axes: Any, report: Results) -> None:
    _line(axes, report.windows, "accuracy", color=COLOURS[0], label="in the window")
    _line(axes, report.cumulative, "accuracy", color="black", linestyle="--", label="so far")
    _line(axes, report.windows, "majority_accuracy", color=GREY, linestyle=":", label="always majority")


def _draw_rates(axes: Any, report: Results) -> None:
    largest = sorted(report.groups, key=lambda name: -report.groups[name].rows)[: len(COLOURS) - 2]
    for name, colour in zip([name for name in report.groups if name in largest], COLOURS, strict=False):
        label = plain(group_name(name), 28)
        _line(axes, report.group_windows(name), "positive_rate", color=colour, label=label)
    if len(largest) < len(report.groups):
        axes.set_title(f"The {len(largest)} largest of {len(report.groups):,} groups", loc="right", size=9)


def _draw_gap(axes: Any, report: Results) -> None:
    ends = report.windows["end"]
    axes.axhline(0, color=GREY, linewidth=0.8)
    _line(axes, report.windows, "discrimination", color=COLOURS[0], label="in the window")
    if 1 < len(ends) <= _MAX_BAND_WINDOWS:
        low, high = 100 * np.array([report.interval(window=i) for i in range(len(ends))]).T
        axes.fill_between(ends, low, high, color=COLOURS[0], alpha=0.15, linewidth=0, label="95% interval")
    _line(axes, report.cumulative, "discrimination", color="black", linestyle="--", label="so far")
    _line(axes, report.windows, "label_discrimination", color=GREY, linestyle=":", label="in the labels")


def _draw_size(axes: Any, report: Results) -> None:
    _line(axes, report.windows, "nodes", 1, color=COLOURS[2])
    axes.set_ylim(bottom=0)


def _draw_speed(axes: Any, report: Results) -> None:
    _line(axes, report.windows, "rows_per_second", 1e-3, color=COLOURS[2])
    axes.set_ylim(bottom=0)
    axes.yaxis.set_major_formatter("{x:,g}")


def timeline(report: Results) -> "Figure":
    drawers = {"Accuracy (%)": _draw_accuracy}
    if report.groups:
        drawers |= {"Granted (%)": _draw_rates, "Discrimination\n(points)": _draw_gap}
    if report.nodes is not None:
        drawers["Nodes"] = _draw_size
    drawers["Thousand rows\na second"] = _draw_speed
    figure, panels = _panels(f"{plain(report.model)} on {plain(report.source)}", list(drawers), report.window)
    for axes, draw in zip(panels, drawers.values(), strict=True):
        draw(axes, report)
    _mark_drift(panels, report)
    _start_at_row_0(panels)
    for axes in panels:
        if axes.get_legend_handles_labels()[0]:
            axes.legend(**_BESIDE)
    return figure


def timelines(source: str, reports: Mapping[str, Results]) -> "Figure":
    """Several models' accuracy and gap over one stream."""
    first = next(iter(reports.values()))
    metrics = {"Accuracy (%)": "accuracy"} | (
        {"Discrimination\n(points)": "discrimination"} if first.groups else {}
    )
    figure, panels = _panels(plain(source), list(metrics), first.window)
    figure.set_figheight(max(1 + 2.4 * len(metrics), 0.5 + 0.2 * len(reports)))
    for axes, metric in zip(panels, metrics.values(), strict=True):
        for (model, report), (colour, _, dashes) in zip(reports.items(), styles(), strict=False):
            style: dict[str, Any] = {"color": colour, "linestyle": dashes, "linewidth": 1}
            _line(axes, report.windows, metric, label=plain(model, 40), **style)
    _start_at_row_0(panels)
    figure.legend(*panels[0].get_legend_handles_labels(), **OUTSIDE)
    return figure
