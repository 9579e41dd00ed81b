"""`feat predict`: a saved model's decision for each row, written as the row arrives."""

import argparse
import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO, cast

import numpy as np

from feat._errors import InputError
from feat.cli import _saved_source
from feat.cli._arguments import add_sources_argument, output_path, refuse_overwriting
from feat.cli._checkpoints import Keeper, Stop, add_checkpoint_argument, claimed
from feat.cli._counted_output import CountedOutput
from feat.cli._output import notice
from feat.cli._source import add_source_arguments
from feat.data._stream import Stream
from feat.data._table import Batch, Column
from feat.data._task import Task
from feat.metrics._predictions import CsvWriter
from feat.models._base import StreamModel
from feat.models._delayed_labels import Session
from feat.models._facts import parity_of
from feat.models._saving import load_model
from feat.models._source_review import SourceReview

HELP = "Write a saved model's decision for each row, as CSV, as soon as the row arrives."

_COLUMNS = ("row", "group", "prediction", "score")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_sources_argument(parser)
    parser.add_argument("path", metavar="MODEL", help="a saved model, which is only read")
    add_source_arguments(parser)
    parser.add_argument(
        "--save",
        type=output_path,
        metavar="OUT",
        help="keep the model with these decisions in its books of parity; OUT may be MODEL",
    )
    add_checkpoint_argument(parser)


def run(args: argparse.Namespace) -> int:
    refuse_overwriting(args.sources, [args.save])
    with contextlib.ExitStack() as stack:
        if args.save:
            stack.enter_context(claimed(args.save))
        model = _loaded(args)
        stream = _saved_source.open_for(model, args.sources, args, seed=None, learning=False)
        stop = stack.enter_context(Stop())
        keeper = None
        if args.save:
            stack.callback(model.save, args.save)  # after an error too: decisions issued stay issued
            keeper = stack.enter_context(Keeper(model, args.save, args.checkpoint))
        steps = stack.enter_context(contextlib.closing(_saved_source.steps(stream)))
        output = CountedOutput()
        writer = CsvWriter(cast(BinaryIO, output), _COLUMNS)
        for columns, book in _decisions(model, stream, stop.until(steps), saving=bool(args.save)):
            n_before = output.n_lines
            try:
                with stop.writing():
                    writer.add(*columns)
            finally:  # a decision that nobody got was never issued
                book(output.n_lines - n_before)
                if keeper:
                    keeper.note_change()
    for message in stream.notices:
        notice(message)
    return stop.status


def _loaded(args: argparse.Namespace) -> StreamModel:
    model = load_model(args.path)
    if not model.classes:
        raise InputError(
            f"{args.path} has learned no label yet, so it cannot decide. Train it with 'feat learn'."
        )
    parity = parity_of(model)
    if args.save and parity is None:
        raise InputError(f"{args.path} holds no parity, so deciding does not change it. Leave out --save.")
    if parity and parity["notion"] != "statistical":
        notion = "Equalised odds" if parity["notion"] == "odds" else "Equal opportunity"
        notice(f"{notion} needs labels, so the thresholds stay as they are until 'feat learn' has them.")
    return model


def _decisions(
    model: StreamModel, stream: Stream, batches: Iterable[Batch], saving: bool
) -> Iterator[tuple[tuple[Column, ...], Callable[[int], None]]]:
    """Each batch's columns, and a call that enters so many of its decisions in the books."""
    session = Session(model, Task(positive=stream.task.positive))
    grouping = model.task if model.task.sensitive else stream.task
    review = SourceReview(model, stream.name, notice)
    n_done = 0
    for batch in batches:
        if not n_done:
            review.see_columns(batch.features, stream._all_columns)
        rows = np.arange(n_done, n_done + len(batch)) if batch.positions is None else batch.positions
        outcome, book = (
            session.propose(batch, stream.name)
            if saving
            else (session.decide(batch, stream.name), lambda n_rows: None)
        )
        scores = np.full(len(batch), np.nan) if outcome.scores is None else outcome.scores
        groups = grouping.groups(batch.features)
        review.see_decided(batch.features)
        yield (rows, groups, outcome.predictions, scores), book
        n_done += len(batch)
    review.finish(is_file=stream.repeatable)
