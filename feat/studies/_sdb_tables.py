"""The paper's four tables, with the measured figures beside the published ones."""

from typing import Any

from feat.reporting._text import UNDEFINED, TextTable, number
from feat.studies._sdb_published import PUBLISHED_ONLY, published

Record = dict[str, Any]
_NUMBERS = {"adult": 2, "german": 3, "singles": 4}


def _measured(record: Record, figure: str) -> str:
    spread = number(record[f"{figure}_std"], ".3f")
    return number(record[figure], ".4f") + ("" if spread == UNDEFINED else f" ± {spread}")


def _paper(figures: dict[str, float], figure: str) -> str:
    return number(figures.get(figure), ".4f")


def resilience_table(records: list[Record]) -> TextTable:
    rows = [
        [
            *(
                record["dataset"],
                record["method"],
                _measured(record, "rrb"),
                _measured(record, "rrb_flipped"),
            ),
            *(_paper(record["published"], figure) for figure in ("rrb_table_1", "rrb")),
        ]
        for record in records
    ]
    columns = ["Data", "Method", "Definition 1", "Flipped rows", "Paper, Table 1", "Paper, Tables 2-4"]
    caption = (
        "Definition 1 is the share of the random group's truly positive test rows that are granted. The "
        "paper's figures are the share of the flipped training rows that are granted, and for rm and fwl "
        "they are the plain learner's. Its tables disagree in two cells on adult."
    )
    return TextTable("Table 1: resilience to random bias, η = 0.2", columns, rows, caption, n_labels=2)


def dataset_table(dataset: str, records: list[Record]) -> TextTable:
    rows = [
        [
            record["method"],
            *(_measured(record, "error"), _paper(record["published"], "error")),
            *(_measured(record, "bias"), number(record["absolute_bias"], ".4f")),
            _paper(record["published"], "bias"),
            *(number(record["rrb_flipped"], ".4f"), _paper(record["published"], "rrb")),
        ]
        for record in records
    ]
    rows += [
        [method, "", _paper(figures, "error"), "", "", _paper(figures, "bias"), "", ""]
        for method, figures in published(dataset).items()
        if method in PUBLISHED_ONLY
    ]
    columns = ["Method", "Error", "Paper", "Bias", "Mean |bias|", "Paper", "RRB, flipped", "Paper"]
    caption = (
        f"Mean ± standard deviation on the test rows. Runs: {records[0]['seeds']}. Always giving the "
        f"commoner label has error {records[0]['majority_error']:.4f} and no bias. The paper prints the size "
        "of the mean signed bias, in which runs cancel. Rows without measurements are published figures only."
    )
    return TextTable(f"Table {_NUMBERS[dataset]}: {dataset}", columns, rows, caption)
