"""Where a comparison's runs are made: on threads, or on a Dask cluster. Both yield each run as it ends."""

import contextlib
import functools
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any, NamedTuple

from feat._errors import InputError, import_extra
from feat.evaluation._one_run import Cell, Failure, Finished, Options, Source, failure, prepare, run_cell

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60
_POLL_SECONDS = 0.02
_DIED = Failure("Its worker died, also when it was run alone. It may have crashed, or run out of memory.")

Results = Generator[tuple[Cell, Finished | Failure], None, None]


class Plan(NamedTuple):
    models: dict[str, Any]
    sources: dict[str, Source]
    cells: list[Cell]  # those of one source and seed are neighbours
    options: Options
    keep: Callable[[Finished | Failure], None]


def _once(make: Callable[[], Any]) -> Callable[[], Any]:
    """One shuffle serves all the models, and is freed with the last run that holds it."""
    lock, cached = threading.Lock(), functools.cache(make)

    def shared() -> Any:
        with lock:
            return cached()

    return shared


def on_threads(plan: Plan, jobs: int) -> Results:
    abandoned = threading.Event()

    def run(cell: Cell, rows: Callable[[], Any]) -> Finished | Failure:
        result = run_cell(plan.models[cell.model], plan.options, rows(), cell.seed, abandoned.is_set)
        plan.keep(result)  # before this thread starts a run that might end the process
        return result

    @functools.lru_cache(1)
    def rows(source: str, seed: int | None) -> Callable[[], Any]:
        return _once(functools.partial(prepare, plan.sources[source], seed, plan.options.code is not None))

    pool = ThreadPoolExecutor(jobs)
    try:
        cells = {pool.submit(run, cell, rows(cell.source, cell.seed)): cell for cell in plan.cells}
        for future in as_completed(cells):
            yield cells[future], future.result()
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)


def on_cluster(plan: Plan, scheduler: Any) -> Results:
    distributed = import_extra("distributed", "dask")
    with _client(distributed, scheduler) as client:
        rounds = [plan.cells]
        for cells in rounds:
            for cell, result in _gathered(client, _submitted(client, plan, cells), distributed.KilledWorker):
                if result is _DIED and len(cells) > 1:
                    rounds.append([cell])  # Dask blames every run that shared the worker
                else:
                    plan.keep(result)
                    yield cell, result


@contextlib.contextmanager
def _client(distributed: Any, scheduler: Any) -> Iterator[Any]:
    if isinstance(scheduler, distributed.Client):
        yield scheduler
        return
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler!r}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError as error:
            raise InputError(
                f"The cluster at {scheduler!r} has no worker. Start one with 'dask worker'."
            ) from error
        yield client


def _identity(source: Source) -> Source:
    return source


def _submitted(client: Any, plan: Plan, cells: list[Cell]) -> dict[Any, Cell]:
    @functools.lru_cache(1)
    def sent(source: str) -> Any:
        # As a task, unlike scattered data, it can be made again if its worker dies.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return client.submit(functools.partial(_identity, plan.sources[source]), pure=False)

    @functools.lru_cache(1)
    def rows(source: str, seed: int | None) -> Any:
        return client.submit(prepare, sent(source), seed, plan.options.code is not None, pure=False)

    def submit(cell: Cell) -> Any:
        run = functools.partial(run_cell, plan.models[cell.model], plan.options)
        return client.submit(run, rows(cell.source, cell.seed), cell.seed, pure=False)

    return {submit(cell): cell for cell in cells}


def _gathered(client: Any, pending: dict[Any, Cell], killed: type[Exception]) -> Results:
    """It polls, since Dask would wait for ever once the last worker has died."""
    heard = time.monotonic()
    while pending:
        for future in [future for future in pending if future.done()]:
            try:
                result = future.result(timeout=_WORKER_SECONDS)
            except TimeoutError:  # its worker has died since
                break
            except Exception as error:
                result = _DIED if isinstance(error, killed) else failure(error)
            heard = time.monotonic()
            yield pending.pop(future), result
        if time.monotonic() - heard > _WORKER_SECONDS:
            try:
                client.wait_for_workers(1, timeout=_WORKER_SECONDS)
            except (TimeoutError, OSError):
                yield from ((cell, Failure("The cluster has no worker left.")) for cell in pending.values())
                return
            heard = time.monotonic()
        time.sleep(_POLL_SECONDS * bool(pending))
