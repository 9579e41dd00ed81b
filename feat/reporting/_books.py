"""Parity's rule and books, in words and as a table."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from feat.metrics._predictions import group_name
from feat.reporting._text import TextTable, number, percent

_NOTIONS = {"statistical": "statistical parity", "opportunity": "equal opportunity", "odds": "equalised odds"}
_MOST_GROUPS = 30


def rule_in_words(params: Mapping[str, Any]) -> str:
    """Such as "statistical parity, to a ratio of 0.8, over about the last 5,000 decisions"."""
    parts = [_NOTIONS[params["parity"]]]
    if params.get("ratio") is not None:
        parts.append(f"to a ratio of {params['ratio']:g}")
    elif params.get("tolerance"):
        parts.append(f"within {100 * params['tolerance']:g} points")
    if params.get("horizon") is not None:
        parts.append(f"over about the last {params['horizon']:,.0f} decisions")
    if params.get("budget") is not None:
        parts.append(f"granting {100 * params['budget']:g}% of rows")
    if params.get("threshold", 0.5) != 0.5:
        parts.append(f"around a threshold of {params['threshold']:g}")
    if params.get("blind"):
        parts.append("blind to the group")
    return ", ".join(parts)


def gap_sentence(gap: float, params: Mapping[str, Any]) -> str:
    size = "undefined" if math.isnan(gap) else f"{percent(gap)} points"
    return f"The gap is {size}. The rule is {rule_in_words(params)}."


def books_table(groups: Sequence[Mapping[str, Any]], gap: float, params: Mapping[str, Any]) -> TextTable:
    """Each of `groups` is a group's books, with its name under "group"."""
    columns = ["group", "decisions", "granted", "rate %", "threshold"]
    rows = [
        [
            group_name(g["group"]),
            number(g["rows"]),
            number(g["granted"]),
            percent(g["rate"]),
            number(g["threshold"], ".3f"),
        ]
        for g in groups[:_MOST_GROUPS]
    ]
    if params["parity"] == "odds":
        columns[1:4] = "positive labels", "granted", "true positive %", "negative labels", "false positive %"
        for row, g in zip(rows, groups, strict=False):
            row[4:4] = number(g["negative_rows"]), percent(g["negative_rate"])
    caption = gap_sentence(gap, params)
    if len(groups) > len(rows):
        caption += f" {len(groups) - len(rows):,} more groups are left off. --json has them all."
    return TextTable(f"Books of {_NOTIONS[params['parity']]}", columns, rows, caption)
