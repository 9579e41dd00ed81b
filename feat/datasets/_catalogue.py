"""Each built-in data set: where its rows are, what its columns are called, and its task."""

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from feat._errors import InputError
from feat.data._cells import distinct
from feat.data._readers.options import FileOptions
from feat.data._roles import Roles
from feat.data._spelling import fold
from feat.data._stream import Stream
from feat.data._table import Categorical, Table
from feat.data._task import Below, Task

_CENSUS_URL = "https://archive.ics.uci.edu/ml/machine-learning-databases/census-income-mld/"
_SINGLES_URL = (
    "https://raw.githubusercontent.com/j2kun/fkl-SDM16/502ed4d386c986acfe841e8885f352c9aaa6ec32/data/"
)


@dataclass(frozen=True)
class DataSet:
    n_rows: int
    columns: str  # separated by spaces, as are `categorical` and `ignore`
    target: str
    task: Task
    shipped: tuple[str, ...] = ()
    remote: tuple[tuple[str, str, bool], ...] = ()  # the arguments of each `RemoteFile`
    categorical: str = ""
    ignore: str = ""
    label: Callable[[Any], Hashable] = str


DATA_SETS = {
    "adult": DataSet(
        n_rows=48_842,
        columns="age workclass fnlwgt education education-num marital-status occupation relationship "
        "race sex capital-gain capital-loss hours-per-week native-country income",
        target="income",
        task=Task.of("sex", "Female", ">50K"),
        shipped=("adult.data.xz", "adult.test.xz"),
        ignore="fnlwgt",
    ),
    "german": DataSet(
        n_rows=1_000,
        columns="checking-account duration credit-history purpose amount savings employed-since "
        "installment-rate personal-status other-debtors residence-since property age "
        "other-plans housing existing-credits job dependents telephone foreign-worker credit",
        target="credit",
        task=Task.of("age", Below(25), "good"),
        shipped=("german.data.xz",),
        label=lambda code: "good" if code == 1 else "bad",
    ),
    "census": DataSet(
        n_rows=299_285,
        columns="age class-of-worker industry-code occupation-code education wage-per-hour "
        "enrolled-in-education marital-status major-industry major-occupation race "
        "hispanic-origin sex labor-union-member unemployment-reason employment-status "
        "capital-gains capital-losses stock-dividends tax-filer-status previous-region "
        "previous-state household-status household-summary instance-weight migration-msa "
        "migration-region migration-within-region same-house-last-year previous-sunbelt "
        "employer-size family-under-18 father-birth-country mother-birth-country "
        "birth-country citizenship self-employed veterans-questionnaire veterans-benefits "
        "weeks-worked year income",
        target="income",
        task=Task.of("sex", "Female", "50000+."),
        remote=(
            (
                _CENSUS_URL + "census-income.data.gz",
                "3676a81db7d3528f3f8b9f3c699d0f0aa28db45e6e994fa0b8ed38327539ee86",
                False,
            ),
            (
                _CENSUS_URL + "census-income.test.gz",
                "98402b1ab879573d0a7f38a699a40258080e25e33d3401e7bf9c96d3fa0fab8c",
                False,
            ),
        ),
        categorical="industry-code occupation-code self-employed veterans-benefits year",
    ),
    "singles": DataSet(
        n_rows=3_654,
        columns="income sex marital-status age education occupation years-in-area dual-income "
        "household-size under-18 householder-status home-type ethnicity language",
        target="income",
        task=Task.of("sex", 2, ">=25K"),
        remote=(
            (
                _SINGLES_URL + "singles.data",
                "5218d719cc017a5d301024f3804ae699511fe2b1b9a0758ff9fb6159c61f586d",
                True,
            ),
        ),
        # The other codes are ordered bands or counts, and stay numeric.
        categorical="sex marital-status occupation dual-income householder-status home-type ethnicity "
        "language",
        label=lambda band: ">=25K" if band >= 5 else "<25K",
    ),
}


def own_roles(roles: Roles, target: Any, task: Task) -> Roles:
    """What the user gave, completed from a built-in stream's own task wherever that still applies."""
    given = roles.task
    if not given.sensitive or (given.protected is None and _spelled_alike(given.sensitive, task.sensitive)):
        given = replace(given, sensitive=task.sensitive, protected=task.protected)
    if given.positive is None and (roles.target is None or _spelled_alike([roles.target], [target])):
        given = replace(given, positive=task.positive)
    return replace(roles, target=target if roles.target is None else roles.target, task=given)


def _spelled_alike(names: Any, others: Any) -> bool:
    return fold(tuple(names)) == fold(tuple(others))


def open_data_set(name: str, roles: Roles, **conduct: bool) -> Stream:
    """The data set in its source's order."""
    data_set = DATA_SETS[name]
    roles = own_roles(roles, data_set.target, data_set.task)
    table = _table(name, _paths(data_set))
    return Stream._of(table, roles, FileOptions(), name, **{"_strict": True, **conduct})


def _paths(data_set: DataSet) -> tuple[Path, ...]:
    if data_set.shipped:
        return tuple(Path(__file__).with_name(name) for name in data_set.shipped)
    from feat.datasets._download import RemoteFile, download, local_copy

    files = [RemoteFile(*arguments) for arguments in data_set.remote]
    return tuple(local_copy(file) or download(file, files) for file in files)


@functools.cache
def _table(name: str, paths: tuple[Path, ...]) -> Table:
    """All the columns, with the labels among them. They are shared by every stream, so they are read-only."""
    data_set = DATA_SETS[name]
    if data_set.remote:
        from feat.datasets._download import RemoteFile, check

        for path, arguments in zip(paths, data_set.remote, strict=True):
            check(path, RemoteFile(*arguments))
    roles = Roles(
        Task(),
        data_set.target,
        ignore=tuple(data_set.ignore.split()),
        categorical=tuple(data_set.categorical.split()),
    )
    options = FileOptions(names=tuple(data_set.columns.split()), header=False)
    rows, _ = Stream._of(paths, roles, options, _warns=False).in_memory()._rows()
    if len(rows) != data_set.n_rows:
        raise InputError(
            f"{' and '.join(map(str, paths))} hold {len(rows):,} rows, but {name} has {data_set.n_rows:,}. "
            "Replace the files, or delete them to have them downloaded."
        )
    labels = distinct(rows.labels.codes, [data_set.label(value) for value in rows.labels.values])
    columns = {**rows.features.columns, data_set.target: labels}
    for column in columns.values():
        (column.codes if isinstance(column, Categorical) else column).flags.writeable = False
    return Table(columns, len(rows))
