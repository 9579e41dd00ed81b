"""A report as tables of text, for the terminal and the page alike."""

from feat.data._task import TWO_GROUPS
from feat.metrics._predictions import group_name
from feat.metrics._results import Results
from feat.reporting._books import rule_in_words
from feat.reporting._text import UNDEFINED, TextTable, number, percent

_MAX_GROUPS_SHOWN = 30
_GROUP_COLUMNS = {
    "positive_rate": "Granted",
    "label_rate": "Positive labels",
    "true_positive_rate": "True positive rate",
    "false_positive_rate": "False positive rate",
    "accuracy": "Accuracy",
}


def _with_unit(value: float) -> str:
    return UNDEFINED if percent(value) == UNDEFINED else percent(value) + "%"


def _gap_row(report: Results, metric: str, name: str) -> tuple[str, str, str]:
    shown = (lambda value: number(value, ".3f")) if metric == "disparate_impact" else _with_unit
    low, high = map(shown, report.interval(metric))
    return name, shown(getattr(report, metric)), "" if low == UNDEFINED else f"{low} to {high}"


def _granted(report: Results) -> float:
    """Of the rows that have a group."""
    groups = [group for group in report.groups.values() if group.rows]
    n_rows = sum(group.rows for group in groups)
    return sum(group.rows * group.positive_rate for group in groups) / n_rows if n_rows else float("nan")


def _summary_table(report: Results) -> TextTable:
    left_out = {
        "Rows with no label": report.unlabelled_rows,
        "Rows with no group": report.ungrouped_rows,
        "Rows skipped": report.skipped_rows,
    }
    rows = [
        ("Rows scored", number(report.rows), ""),
        *((name, number(count), "") for name, count in left_out.items() if count),
        ("Accuracy", _with_unit(report.accuracy), ""),
        ("Always-majority accuracy", _with_unit(report.majority_accuracy), ""),
        ("Balanced accuracy", _with_unit(report.balanced_accuracy), ""),
        ("Kappa", number(report.kappa, ".3f"), ""),
        ("Accuracy of repeating the last label", _with_unit(report.no_change_accuracy), ""),
    ]
    of_positive = {"F1": _with_unit(report.f1), "AUC": number(report.auc, ".3f")}
    rows += [(name, value, "") for name, value in of_positive.items() if value != UNDEFINED]
    caption = "Fairness was not measured, since no sensitive column was named."
    if report.settings["sensitive"] is not None:
        rows += [
            ("Granted", _with_unit(_granted(report)), ""),
            _gap_row(report, "discrimination", "Discrimination"),
            (f"Its worst in a window of {report.window:,}", _with_unit(report.worst_window_gap), ""),
            ("Discrimination in the labels", _with_unit(report.label_discrimination), ""),
            _gap_row(report, "disparate_impact", "Disparate impact"),
            _gap_row(report, "equal_opportunity", "Equal opportunity gap"),
            _gap_row(report, "equalized_odds", "Equalised odds gap"),
        ]
        caption = "A gap is the highest group's rate minus the lowest."
        if report.settings["protected"] is not None:
            caption = "A gap is the privileged group's rate minus the protected group's."
    if isinstance(params := report.settings.get("parameters"), dict) and params.get("parity"):
        caption += f" The model holds {rule_in_words(params)}."
    cost = {
        "Nodes": report.nodes,
        "Bytes": report.bytes,
        "Drift alarms": report.events["alarms"],
        "Replacements after drift": report.events["promoted"],
        "Rows a second": report.rows_per_second,
    }
    rows += [(name, number(value), "") for name, value in cost.items() if value is not None]
    return TextTable(f"{report.model} on {report.source}", ("Metric", "Value", "95% interval"), rows, caption)


def _group_table(report: Results) -> TextTable:
    largest = sorted(report.groups, key=lambda name: -report.groups[name].rows)[:_MAX_GROUPS_SHOWN]
    rows = [
        (group_name(name), number(group.rows), *(_with_unit(getattr(group, key)) for key in _GROUP_COLUMNS))
        for name, group in report.groups.items()
        if name in largest
    ]
    settings = report.settings
    caption = f"Granted means predicted {settings['positive']!r}."
    if tuple(report.groups) == TWO_GROUPS and settings["protected"] is not None:
        caption += f" Protected means that {settings['sensitive']!r} is {settings['protected']!r}."
    if len(rows) < len(report.groups):
        caption += f" These are the {len(rows)} largest of {len(report.groups):,} groups."
    return TextTable("Groups", ("Group", "Rows", *_GROUP_COLUMNS.values()), rows, caption)


def report_tables(report: Results) -> list[TextTable]:
    return [_summary_table(report), *([_group_table(report)] if report.groups else [])]
