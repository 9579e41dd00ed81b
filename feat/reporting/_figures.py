"""The figures of reports and comparisons."""

import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from feat.metrics._predictions import group_name
from feat.metrics._results import Results
from feat.reporting._drawing import COLOURS, GREY, new_figure, plain, tidy

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MARKERS = "osD^vph<>*d"
_MAX_DOTTED_WINDOWS = 12
_MAX_BAND_WINDOWS = 512
_OUTSIDE: dict[str, Any] = {"loc": "outside right upper", "frameon": False, "fontsize": 9}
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
    figure.set_figheight(1 + 2.4 * len(metrics))
    for axes, metric in zip(panels, metrics.values(), strict=True):
        for (model, report), colour in zip(reports.items(), itertools.cycle(COLOURS)):
            _line(axes, report.windows, metric, color=colour, linewidth=1, label=plain(model, 28))
    _start_at_row_0(panels)
    figure.legend(*panels[0].get_legend_handles_labels(), **_OUTSIDE)
    return figure


def _draw_tradeoff(axes: Any, lines: Sequence[Mapping[str, Any]], styles: Mapping[str, Any]) -> None:
    # Markers are hollow, so that models with equal results do not hide each other.
    for line in lines:
        x, y, dx, dy = (
            100 * line.get(key, np.nan)
            for key in ("discrimination", "accuracy", "discrimination_std", "accuracy_std")
        )
        colour, marker = styles[line["model"]]
        axes.errorbar(
            x, y, np.nan_to_num(dy), np.nan_to_num(dx), "none", color=colour, alpha=0.5, linewidth=1
        )
        axes.plot(x, y, marker, color=colour, ms=8, mfc="none", mew=1.6, label=plain(line["model"], 28))
    majority = 100 * lines[0]["majority_accuracy"]
    axes.axvline(0, color=GREY, linewidth=0.8, zorder=1)
    axes.plot(0, majority, "x", color=GREY, ms=8, mew=2, label="always majority")
    axes.axvline(100 * lines[0]["label_discrimination"], color=GREY, linestyle=":", label="the labels' gap")
    axes.set(xlabel="Discrimination (points)", ylabel="Accuracy (%)")
    axes.margins(0.08)
    tidy(axes)


def tradeoff(summary: Sequence[Mapping[str, Any]]) -> "Figure":
    """Accuracy against discrimination, a panel a stream, from lines like those of `Comparison.summary`."""
    sources = list(dict.fromkeys(line["source"] for line in summary))
    models = dict.fromkeys(line["model"] for line in summary)
    styles = dict(zip(models, zip(itertools.cycle(COLOURS), itertools.cycle(_MARKERS)), strict=False))
    n_columns, n_rows = min(len(sources), 2), (len(sources) + 1) // 2
    figure = new_figure(7.5 if n_columns == 1 else 10, 4.2 * n_rows)
    legend: dict[str, Any] = {}
    for i, source in enumerate(sources, 1):
        axes = figure.add_subplot(n_rows, n_columns, i)
        axes.set_title(plain(source), loc="left")
        _draw_tradeoff(axes, [line for line in summary if line["source"] == source], styles)
        legend |= {label: handle for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    figure.legend(legend.values(), list(legend), **_OUTSIDE)
    return figure
