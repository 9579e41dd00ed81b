"""The critical difference diagram (Demšar 2006)."""

from typing import TYPE_CHECKING, Any

from feat.metrics._significance import RankResults
from feat.reporting._comparison_tables import heading
from feat.reporting._drawing import COLOURS, GREY, new_figure, plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CLIQUE_STEP = 0.5  # in lines of names


def rank_diagram(ranks: RankResults, axes: Any = None) -> "Figure":
    """Names hang from an axis of mean rank. A bar joins models of which no two differ."""
    models, cliques = list(ranks.mean_ranks), ranks.cliques
    k, n_left = len(models), (len(models) + 1) // 2
    first_line = 0.9 + _CLIQUE_STEP * len(cliques)
    depth = first_line + n_left + 0.6
    if axes is None:
        axes = new_figure(9, 0.95 + 0.26 * depth).add_subplot()
        axes.figure.set_layout_engine("constrained", w_pad=0.3)  # names move as the axis shrinks
    reach = 0.03 * k
    for i, (model, rank) in enumerate(ranks.mean_ranks.items()):
        left = i < n_left
        line, end = first_line + (i if left else k - 1 - i), 1 - reach if left else k + reach
        axes.plot([rank, rank, end], [0, line, line], color=GREY, linewidth=1, clip_on=False)
        text = f"{plain(model, 36)}  {rank:.2f} " if left else f" {rank:.2f}  {plain(model, 36)}"
        axes.text(end, line, text, ha="right" if left else "left", va="center", size=9)
    for i, clique in enumerate(cliques):
        ends = [ranks.mean_ranks[clique[0]], ranks.mean_ranks[clique[-1]]]
        style = {"linewidth": 4, "solid_capstyle": "round", "clip_on": False, "marker": "o", "ms": 3}
        axes.plot(ends, [0.55 + _CLIQUE_STEP * i] * 2, color=COLOURS[0], **style)
    far = min(1 + ranks.critical_difference, k)
    axes.plot([1, far], [depth] * 2, color="black", linewidth=1, marker="|", clip_on=False)
    note = f"Nemenyi's critical difference {ranks.critical_difference:.2f}" + ", more than the axis holds" * (
        far == k
    )
    axes.text(1, depth - 0.2, f" {note}", va="bottom", size=8)
    axes.set(xlim=(1, k), ylim=(depth, 0), yticks=[], xticks=range(1, k + 1, 1 + k // 25))
    axes.xaxis.tick_top()
    axes.spines[["left", "right", "bottom"]].set_visible(False)
    title = f"{heading(ranks.metric)}: mean rank over {len(ranks.sources)} streams"
    axes.set_title(f"{title} (Friedman's p = {ranks.p_value:.2g})", size=10, pad=10)
    return axes.figure
