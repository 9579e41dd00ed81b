"""Public data sets as streams that know their task.

Rows keep their source's order, the training file before the test file. Each function takes `shuffle`, a
seed, and these arguments of `Stream`: `target`, `positive`, `sensitive`, `protected`, `ignore`,
`categorical`, `weight` and `order_by`.

Adult and German credit ship with the package. Census and Singles are downloaded on first use, unless the
folder that `FEAT_DATA_HOME` names holds them.
"""

from typing import Any

from feat.data._roles import Roles
from feat.data._stream import Stream
from feat.datasets._catalogue import DATA_SETS, open_data_set

__all__ = ["NAMES", "adult", "census", "german", "singles"]

NAMES = tuple(DATA_SETS)


def adult(shuffle: int | None = None, **task: Any) -> Stream:
    """UCI Adult (Becker and Kohavi): is a person's income `>50K`? Women are protected. `fnlwgt` is left out.

    >>> adult(shuffle=0)
    <Stream 'adult', 48,842 rows>
    >>> adult(sensitive="race", protected="Black").task.sensitive
    ('race',)
    """
    return _open("adult", shuffle, task)


def german(shuffle: int | None = None, **task: Any) -> Stream:
    """UCI German credit (Hofmann): is a credit risk `good`? People under 25 are protected.

    >>> german().task.protected
    Below(limit=25)
    """
    return _open("german", shuffle, task)


def census(shuffle: int | None = None, **task: Any) -> Stream:
    """UCI Census-Income (US Census Bureau; Lane and Kohavi): is income `50000+.`? Women are protected.

    >>> census()  # doctest: +SKIP
    <Stream 'census', 299,285 rows>
    """
    return _open("census", shuffle, task)


def singles(shuffle: int | None = None, **task: Any) -> Stream:
    """Single people in a marketing survey: is income `>=25K`? Women, whose code is 2, are protected.

    By Impact Resources (1987), through Hastie, Tibshirani and Friedman. The subset is Fish, Kun and Lelkes's.

    >>> singles()  # doctest: +SKIP
    <Stream 'singles', 3,654 rows>
    """
    return _open("singles", shuffle, task)


def _open(name: str, shuffle: int | None, task: dict[str, Any]) -> Stream:
    if task.get("protected") is not None and task.get("sensitive") is None:
        task["sensitive"] = DATA_SETS[name].task.sensitive
    return open_data_set(name, Roles.of(**task))._arranged(shuffle)
