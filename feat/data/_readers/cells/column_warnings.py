"""Columns that would be read correctly, but are probably not meant as features."""

import re

import numpy as np

from feat.data._table import Categorical, Column, Name

_MIN_ROWS = 20
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|\d\d?[- ]{_MONTH}[- ]\d\d(\d\d)?"
    rf"|{_MONTH} \d\d?,? \d{{4}})([ T].*)?|(19|20)\d\d-(0\d|1[0-2])",
    re.IGNORECASE,
)
_MEASURE = re.compile(r"\D{0,4}\d[\d.,]*\D{0,8}")
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$)|[a-z]I[Dd]$")
_DATE_NAME = re.compile(r"(?i:(^|[\W_])(date|datetime|timestamp)($|[\W_]))|[a-z]Date$")


def suspicion(name: Name, column: Column) -> str | None:
    """What is odd about a feature, judged by its name and its first rows."""
    if isinstance(column, Categorical):
        return _of_categories(name, column)
    known = column[~np.isnan(column)].astype(np.float64)
    if _DATE_NAME.search(str(name)) and len(known) and known.min() > 10_000:
        return "looks like a date, and is read as a number. Give its --date-format, or use --ignore"
    counts_rows = len(known) >= _MIN_ROWS and bool((np.diff(known) == 1).all())
    if counts_rows or (_ID_NAME.search(str(name)) and len(np.unique(known)) > 0.9 * len(known)):
        return "looks like an id, which says nothing about a new row. To leave it out, use --ignore"
    return None


def _of_categories(name: Name, column: Categorical) -> str | None:
    texts = [str(value) for value in column.values[:200]]
    n_known = np.count_nonzero(column.codes >= 0)
    if sum(bool(_DATE.fullmatch(text)) for text in texts) > 0.8 * len(texts):
        return (
            "looks like a date, but not one with the year first, so each is read as a category of its own. "
            "Say how it is written, as in --date-format %d/%m/%Y, or leave it out with --ignore"
        )
    if len(column.values) > 0.9 * n_known and (n_known >= _MIN_ROWS or _ID_NAME.search(str(name))):
        return "looks like an id, as nearly every row has a value of its own. To leave it out, use --ignore"
    if len(texts) > _MIN_ROWS and sum(bool(_MEASURE.fullmatch(text)) for text in texts) > 0.8 * len(texts):
        return (
            f"holds numbers together with text, such as {texts[0][:40]!r}, so it is read as categories. "
            "If it is a measurement, remove the text; if not, confirm it with --categorical"
        )
    return None
