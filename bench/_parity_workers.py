"""Worker processes that decide with one saved model, and send their books to each other through pipes."""

import multiprocessing
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
from numpy.typing import NDArray

import feat


def _work(model: Any, X: Any, pipe: Connection) -> None:
    while (order := pipe.recv()) is not None:
        rows, books = order
        if books is not None:
            model.merge_books(books)
        pipe.send((model.decide_many(X.take(rows)), model.books))


def decide_apart(model: Any, X: Any, shares: Sequence[NDArray[np.intp]], every: int | None) -> NDArray[Any]:
    """Each worker decides its share of the rows of an Arrow table, and merges after `every` of its own."""
    context, decisions = multiprocessing.get_context("fork"), np.empty(len(X), object)
    pipes, ends = zip(*(context.Pipe() for _ in shares), strict=True)
    workers = [context.Process(target=_work, args=(model, X, end), daemon=True) for end in ends]
    for worker in workers:
        worker.start()
    books: feat.Books | None = None
    longest = max(map(len, shares))
    for start in range(0, longest, every or longest):
        parts = [share[start : start + (every or longest)] for share in shares]
        for pipe, rows in zip(pipes, parts, strict=True):
            pipe.send((rows, books))
        for pipe, rows in zip(pipes, parts, strict=True):
            decisions[rows], theirs = pipe.recv()
            books = theirs if books is None else books.merge(theirs)
    for pipe, worker in zip(pipes, workers, strict=True):
        pipe.send(None)
        worker.join()
    return decisions
