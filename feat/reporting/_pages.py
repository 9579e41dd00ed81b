"""The HTML pages of a report and of a comparison."""

import math

from feat.metrics._grid_results import GridResults
from feat.metrics._results import Results
from feat.metrics._significance import default_ranks, paired_tests
from feat.reporting._comparison_tables import comparison_tables, paired_table, rank_table
from feat.reporting._figures import timeline, timelines
from feat.reporting._html import Page
from feat.reporting._rank_diagram import rank_diagram
from feat.reporting._tables import report_tables
from feat.reporting._tradeoff import tradeoff

TRADEOFF = "Higher is more accurate, and nearer the solid line is a smaller gap."
SPREAD = " Bars are one standard deviation over the seeds."
_WORST = " Upright bars are one standard deviation over the seeds, and level bars reach the worst seed's gap."
_RANKS = "1 is best. A bar joins models that Wilcoxon's tests, with Holm's correction, do not tell apart."
_MAX_PANELS = 24
_MAX_DETAILED_RUNS = 6
_FULL_PAGE = 1_300_000  # bytes, after which no figure over time is begun
_OVER_TIME = "Each point is one window. Drift events are marked at the end of the window that holds them."


def report_page(report: Results) -> Page:
    page = Page("Test-then-train evaluation")
    for table in report_tables(report):
        page.table(table)
    for notice in (*report.warnings, *report.notices):
        page.paragraph(notice)
    if report.rows:
        page.heading("Over time")
        page.figure(timeline(report), _OVER_TIME)
    if report.rows and report.groups:
        page.heading("Accuracy against discrimination")
        page.figure(tradeoff([report.to_dict()]), TRADEOFF)
    page.settings({"model": report.model, "source": report.source} | report.settings)
    return page


def comparison_page(comparison: GridResults, baseline: str | None = None) -> Page:
    page = Page("Comparison of stream learners")
    for warning in comparison.warnings:
        page.paragraph(warning)
    for table in comparison_tables(comparison):
        page.table(table)
    for run in {run.error: run for run in comparison.failures if run.traceback}.values():
        with page.folded(f"Where {run.model} failed on {run.source}"):
            page.preformatted(run.traceback)
    _add_tradeoff(page, comparison)
    _add_tests(page, comparison, baseline)
    first_reports = comparison._first_reports()
    _add_timelines(page, first_reports)
    settings: dict[str, object] = {"seeds": comparison.seeds}
    for source, reports in first_reports.items():
        for model, report in reports.items():
            shared = dict(report.settings)
            settings.setdefault(f"model {model}", shared.pop("parameters"))
            settings.setdefault(f"source {source}", shared)
    page.settings(dict(sorted(settings.items(), key=lambda item: not item[0].startswith("model "))))
    return page


def _add_tradeoff(page: Page, comparison: GridResults) -> None:
    lines = [line for line in comparison._scored_lines() if not math.isnan(line["discrimination"])]
    sources = list(dict.fromkeys(line["source"] for line in lines))
    if sources:
        page.heading("Accuracy against discrimination")
        caption = TRADEOFF + _WORST * (len(comparison.seeds) > 1)
        caption += f" These are the first {_MAX_PANELS} streams." * (len(sources) > _MAX_PANELS)
        page.figure(tradeoff([line for line in lines if line["source"] in sources[:_MAX_PANELS]]), caption)


def _add_tests(page: Page, comparison: GridResults, baseline: str | None) -> None:
    if rankings := default_ranks(comparison):
        page.table(rank_table(rankings))
        for ranks in rankings:
            page.figure(rank_diagram(ranks), _RANKS)
    if len(comparison.seeds) > 1 and (tests := paired_tests(comparison, baseline)):
        with page.folded("Paired tests over the seeds"):
            page.table(paired_table(tests))


def _add_timelines(page: Page, first_reports: dict[str, dict[str, Results]]) -> None:
    is_detailed = sum(map(len, first_reports.values())) <= _MAX_DETAILED_RUNS
    for done, (source, reports) in enumerate(first_reports.items()):
        if page.size > _FULL_PAGE:
            left = len(first_reports) - done
            page.paragraph(
                f"To keep this page small, {left} streams are left to comparison.plot_over_time()."
            )
            return
        page.heading(f"Over time: {source}")
        page.figure(timelines(source, reports), "Each model's first run. Each point is one window.")
        for model, report in reports.items() if is_detailed else ():
            with page.folded(f"{model}: the groups' rates, drift events, size and speed"):
                page.figure(timeline(report), _OVER_TIME)
