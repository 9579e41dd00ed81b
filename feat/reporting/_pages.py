"""The HTML pages of a report and of a comparison."""

from feat.metrics._grid_results import GridResults
from feat.metrics._results import Results
from feat.reporting._figures import timeline, timelines, tradeoff
from feat.reporting._html import Page
from feat.reporting._tables import comparison_tables, report_tables

TRADEOFF = "Higher is more accurate, and nearer the solid line is a smaller gap."
SPREAD = " Bars are one standard deviation over the seeds."
_OVER_TIME = "Each point is one window. Drift events are marked at the end of the window that holds them."


def report_page(report: Results) -> Page:
    page = Page("Test-then-train evaluation")
    for table in report_tables(report):
        page.table(table)
    for notice in report.notices:
        page.paragraph(notice)
    if report.rows:
        page.heading("Over time")
        page.figure(timeline(report), _OVER_TIME)
    if report.rows and report.groups:
        page.heading("Accuracy against discrimination")
        page.figure(tradeoff([report.to_dict()]), TRADEOFF)
    page.settings({"model": report.model, "source": report.source} | report.settings)
    return page


def comparison_page(comparison: GridResults) -> Page:
    page = Page("Comparison of stream learners")
    for table in comparison_tables(comparison):
        page.table(table)
    first_reports = comparison._first_reports()
    if any(report.groups for reports in first_reports.values() for report in reports.values()):
        page.heading("Accuracy against discrimination")
        page.figure(tradeoff(comparison._scored_lines()), TRADEOFF + SPREAD * (len(comparison.seeds) > 1))
    settings: dict[str, object] = {"seeds": comparison.seeds}
    for source, reports in first_reports.items():
        page.heading(f"Over time: {source}")
        page.figure(timelines(source, reports), "Each model's first run. Each point is one window.")
        for model, report in reports.items():
            with page.folded(f"{model}: the groups' rates, drift events, size and speed"):
                page.figure(timeline(report), _OVER_TIME)
            shared = dict(report.settings)
            settings.setdefault(f"model {model}", shared.pop("parameters"))
            settings.setdefault(f"source {source}", shared)
    page.settings(dict(sorted(settings.items(), key=lambda item: not item[0].startswith("model "))))
    return page
