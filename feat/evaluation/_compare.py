"""Runs models × streams × seeds, on threads or on a Dask cluster."""

import contextlib
import copy
import functools
import numbers
import threading
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from typing import Any, NamedTuple

from feat._errors import InputError, import_extra
from feat.data._stream import Stream
from feat.evaluation._comparison import Comparison, Run
from feat.evaluation._evaluate import check_count, check_model, evaluate, model_name
from feat.evaluation._report import Report
from feat.models._base import StreamModel
from feat.models._presets import make
from feat.reporting._text import Progress

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60
_ORDERED = ("order_by", "chain", "seed")  # the settings of a sorted, a chained and a generated stream

Source = Stream | Callable[..., Stream]


class _Cell(NamedTuple):
    source: str
    model: str
    seed: int | None


def _named(things: Any, name_of: Callable[[Any], str], kind: str) -> dict[str, Any]:
    if isinstance(things, Mapping):
        named = {str(name): thing for name, thing in things.items()}
    else:
        named = {}
        for thing in things if isinstance(things, list | tuple) else [things]:
            if (name := name_of(thing)) in named:
                raise InputError(f"Two {kind} are called {name!r}. Give a dict from names to {kind}.")
            named[name] = thing
    if not named:
        raise InputError(f"There are no {kind} to compare.")
    return named


def _models(models: Any) -> dict[str, Any]:
    named = _named(models, lambda model: model if isinstance(model, str) else model_name(model), "models")
    built = {name: make(model) if isinstance(model, str) else model for name, model in named.items()}
    for model in built.values():
        check_model(model)
    return built


def _source_name(source: Any) -> str:
    if isinstance(source, Stream):
        return source.name
    return getattr(getattr(source, "func", source), "__name__", "stream")


def _sources(streams: Any, shuffled: bool, sent: bool) -> dict[str, Source]:
    sources = _named(streams, _source_name, "streams")
    for name, source in sources.items():
        if isinstance(source, Stream):
            _check_ends(source)
            if shuffled and any(key in source.settings for key in _ORDERED):
                raise InputError(
                    f"Seeds would shuffle {name}, and undo the order that it was given. Leave seeds out, or "
                    "pass a function from seed to stream, such as lambda seed: abrupt(seed=seed, rows=9000)."
                )
            if shuffled or sent or not source.repeatable:
                sources[name] = source.in_memory()
        elif not callable(source):
            raise InputError(f"Expected a feat.Stream, or a function from seed to Stream, not {source!r}.")
    return sources


def _check_ends(stream: Stream) -> None:
    if stream.endless:
        raise InputError(f"{stream.name} is endless. Give it a length, with rows= or --rows.")


def _seeds(seeds: Any) -> list[int | None]:
    if seeds is None:
        return [None]
    if isinstance(seeds, numbers.Number | str):
        seeds = range(check_count("seeds", seeds, 1))
    found: list[int | None] = list(dict.fromkeys(check_count("A seed", seed, 0) for seed in seeds))
    if not found:
        raise InputError("seeds is empty. Give a count or a list of seeds.")
    return found


def _stream_for(source: Source, seed: int | None) -> Stream:
    if isinstance(source, Stream):
        return source if seed is None else source.shuffled(seed)
    stream = source(seed=seed or 0)
    _check_ends(stream)
    return stream


def _evaluate_copy(model: Any, stream: Stream, seed: int | None, **options: Any) -> Report:
    if isinstance(model, StreamModel):
        fresh = model.clone() if seed is None else model.clone(seed=seed)
    else:
        fresh = model.clone() if hasattr(model, "clone") else copy.deepcopy(model)
    # A stream notes how far its latest reading has come, so each run reads its own.
    return evaluate(fresh, copy.copy(stream), **options)


def _finished(cell: _Cell, future: Any) -> Run:
    try:
        return Run(*cell, report=future.result())
    except Exception as error:
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        return Run(*cell, error=f"{kind}{error}")


def _once(open_stream: Callable[[], Stream]) -> Callable[[], Stream]:
    """One shuffle serves all the models, and is freed with the last run that holds it."""
    lock, cached = threading.Lock(), functools.cache(open_stream)

    def shared() -> Stream:
        with lock:
            return cached()

    return shared


def _on_threads(
    models: dict[str, Any], sources: dict[str, Source], seeds: list[int | None], jobs: int, **options: Any
) -> Generator[Run, None, None]:
    abandoned = threading.Event()

    def stop_if_abandoned(done: float, total: float | None) -> None:
        if abandoned.is_set():
            raise CancelledError

    def run(model: Any, stream: Callable[[], Stream], seed: int | None) -> Report:
        return _evaluate_copy(model, stream(), seed, progress=stop_if_abandoned, **options)

    pool = ThreadPoolExecutor(jobs)
    try:
        cells = {}
        for source_name, source in sources.items():
            for seed in seeds:
                stream = _once(functools.partial(_stream_for, source, seed))
                for name, model in models.items():
                    cells[pool.submit(run, model, stream, seed)] = _Cell(source_name, name, seed)
        for future in as_completed(cells):
            yield _finished(cells[future], future)
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)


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


def _on_cluster(
    models: dict[str, Any],
    sources: dict[str, Source],
    seeds: list[int | None],
    scheduler: Any,
    **options: Any,
) -> Generator[Run, None, None]:
    distributed = import_extra("distributed", "dask")
    with _client(distributed, scheduler) as client:
        cells = {}
        for source_name, source in sources.items():
            # As a task, unlike scattered data, it can be made again if its worker dies.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                sent = client.submit(functools.partial(_identity, source), pure=False)
            for seed in seeds:
                stream = client.submit(_stream_for, sent, seed, pure=False)
                for name, model in models.items():
                    future = client.submit(
                        functools.partial(_evaluate_copy, model, **options), stream, seed, pure=False
                    )
                    cells[future] = _Cell(source_name, name, seed)
        for future in distributed.as_completed(cells, loop=client.loop):
            yield _finished(cells[future], future)


def _identity(source: Source) -> Source:
    return source


def compare(
    models: Any,
    streams: Any,
    *,
    seeds: int | Iterable[int] | None = None,
    jobs: int = 1,
    scheduler: Any = None,
    window: int | None = None,
    delay: int = 0,
    progress: Progress | None = None,
) -> Comparison:
    """Evaluate a fresh copy of each model on each stream, once for each seed.

    `models` are models or their names, and `streams` are Streams or functions that take `seed=` and return
    one. Give one, a list, or a dict that names them. `seeds` is a count or a list. A seed shuffles a Stream
    and seeds the model. Without seeds, each Stream is run once in its own order.

    Runs go to `jobs` threads, or to the Dask cluster whose address or Client is `scheduler`, with the same
    results. A run that fails is kept with its error, and the others go on.

    >>> import feat
    >>> comparison = feat.compare(["ht", feat.FairTree()], feat.datasets.adult(), seeds=2, jobs=2)
    >>> plain, fair = comparison.summary()
    >>> abs(fair["discrimination"]) < 0.01 < plain["discrimination"]
    True
    """
    options: dict[str, Any] = {"delay": check_count("delay", delay, 0)}
    options["window"] = None if window is None else check_count("window", window, 1)
    if check_count("jobs", jobs, 1) > 1 and scheduler is not None:
        raise InputError("Give jobs or a scheduler, not both: a cluster's workers set their own threads.")
    models, all_seeds = _models(models), _seeds(seeds)
    sources = _sources(streams, shuffled=seeds is not None, sent=scheduler is not None)
    order = [_Cell(source, model, seed) for source in sources for model in models for seed in all_seeds]
    if scheduler is None:
        finished = _on_threads(models, sources, all_seeds, jobs, **options)
    else:
        finished = _on_cluster(models, sources, all_seeds, scheduler, **options)
    runs = {}
    with contextlib.closing(finished):
        for run in finished:
            runs[_Cell(run.source, run.model, run.seed)] = run
            if progress is not None:
                progress(len(runs), len(order))
    return Comparison([runs[cell] for cell in order])
