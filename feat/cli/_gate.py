"""`feat gate`: fair decisions from a column of anyone's scores, written as each row arrives."""

import argparse
import contextlib
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import feat
from feat._errors import InputError
from feat.cli import _saved_source
from feat.cli._arguments import add_sources_argument, output_path, refuse_overwriting
from feat.cli._checkpoints import Keeper, Stop, add_checkpoint_argument, claimed
from feat.cli._output import notice
from feat.cli._parity_flags import add_parity_arguments, parity_options
from feat.cli._source import add_source_arguments, open_stream
from feat.data._spelling import suggestion
from feat.data._stream import Stream
from feat.data._table import Batch, Categorical, Column, Name, Table
from feat.data._task import Task, find_name
from feat.data._values import USUAL, value_key
from feat.metrics._predictions import CsvWriter
from feat.models._gate import SCORES, Gate
from feat.reporting._books import gap_sentence

HELP = "Turn a column of scores from any model into decisions that hold parity, as CSV."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_sources_argument(parser)
    parser.add_argument("--score", required=True, metavar="COL", help="the column of scores, from 0 to 1")
    parser.add_argument(
        "--keep", action="append", default=[], metavar="COL", help="pass a column through; may be repeated"
    )
    add_source_arguments(parser)
    add_parity_arguments(parser, blind=False)
    parser.add_argument("--shift", choices=("both", "protected"), help="whose threshold may move")
    parser.add_argument(
        "--fit-thresholds",
        action="store_true",
        help="read all the rows first, and give each group one fixed threshold",
    )
    parser.add_argument(
        "--save", type=output_path, metavar="GATE", help="keep the books here, and go on from them next time"
    )
    add_checkpoint_argument(parser)


def run(args: argparse.Namespace) -> int:
    _check_flags(args)
    with contextlib.ExitStack() as stack:
        if args.save:
            stack.enter_context(claimed(args.save))
        # Ids keep their spelling, as categories do.
        kept = [name for name in args.keep if name not in (args.score, *args.sensitive)]
        args.categorical = [*(args.categorical or ()), *kept]
        stream = open_stream(args.sources, args, live=True, need_target=args.target is not None)
        gate = _gate_for(args, stream.task)
        stop = stack.enter_context(Stop())
        keeper = None
        if args.save:
            stack.callback(gate.save, args.save)  # after an error too: decisions issued stay issued
            keeper = stack.enter_context(Keeper(gate, args.save, args.checkpoint))
        batches = stop.until(stack.enter_context(contextlib.closing(_saved_source.steps(stream))))
        writer = CsvWriter(sys.stdout.buffer, ["row", *args.keep, "group", "decision", "score"])
        for columns in _decisions(gate, stream, batches, args):
            if keeper:
                keeper.note_change()
            with stop.writing():
                writer.add(*columns)
                sys.stdout.buffer.flush()
    for message in stream.notices:
        notice(message)
    if not args.fit_thresholds:
        notice(gap_sentence(gate.gap, gate.params))
    return stop.status


def _check_flags(args: argparse.Namespace) -> None:
    refuse_overwriting(args.sources, [args.save])
    if not args.sensitive:
        raise InputError("feat gate needs --sensitive: the column that defines the groups.")
    if args.weight is not None:
        raise InputError("--weight is for learning. The books count each row once.")
    if args.fit_thresholds and args.horizon is not None:
        raise InputError("--fit-thresholds levels the whole table at once, so it takes no --horizon.")


def _gate_for(args: argparse.Namespace, task: Task) -> Gate:
    options = parity_options(args) | {"shift": args.shift, "protected": task.arguments()["protected"]}
    options = {name: value for name, value in options.items() if value is not None}
    gate = _continued(args.save, options) if args.save and os.path.exists(args.save) else Gate(**options)
    if gate.params["parity"] == "statistical" or args.fit_thresholds:
        return gate
    if args.target is None or task.positive is None:
        raise InputError(
            f"--parity {gate.params['parity']} needs each row's label: give --target and --positive."
        )
    return gate


def _continued(path: str, options: dict[str, Any]) -> Gate:
    gate = feat.load(path)
    if not isinstance(gate, Gate):
        raise InputError(
            f"{path} holds a model, not a gate. Use 'feat predict', or give --save another file."
        )
    for name, value in options.items():
        own = gate.params[name]
        if name == "tolerance":
            gate.tolerance = value
        elif value_key(tuple(own) if isinstance(own, list) else own) != value_key(
            tuple(value) if isinstance(value, list) else value
        ):
            raise InputError(
                f"{path} has {name}={own!r}, not {value!r}, and a gate keeps its options. Leave the flag "
                "out, or start new books in another file."
            )
    return gate


def _decisions(
    gate: Gate, stream: Stream, batches: Iterable[Batch], args: argparse.Namespace
) -> Iterator[tuple[Column, ...]]:
    if args.fit_thresholds:
        batches = [Batch.join(parts)] if (parts := list(batches)) else []
    n_done = 0
    for batch in batches:
        rows = np.arange(n_done, n_done + len(batch)) if batch.positions is None else batch.positions
        scores = _scores(_column(batch, args.score, stream), rows, f"column {args.score!r} of {stream.name}")
        kept = [_column(batch, name, stream) for name in args.keep]
        sensitive = Table(
            {at: _column(batch, name, stream) for at, name in enumerate(stream.task.sensitive)}, len(batch)
        )
        if args.fit_thresholds:
            gate.fit_thresholds(scores, sensitive)
        labels = None
        if gate.params["parity"] != "statistical" and not args.fit_thresholds:
            labels = batch.labels.mapped(
                list(map(stream.task.is_positive, batch.labels.values)), -1, np.int32
            )
        granted, groups = gate._decide(scores, sensitive, issues=not args.fit_thresholds, labels=labels)
        yield rows, *kept, groups, Categorical(granted.view(np.int8), ["false", "true"]), scores
        n_done += len(batch)


def _column(batch: Batch, name: Name, stream: Stream) -> Column:
    columns = batch.features.columns
    found = find_name(name, columns)
    if found is None and name in stream.task.sensitive:  # rows of JSON may leave it out
        return np.full(len(batch), np.nan)
    if found is None:
        raise InputError(f"{stream.name} has no column {name!r}. {suggestion(name, columns)}")
    return columns[found]


def _scores(column: Column, rows: NDArray[np.int64], where: str) -> NDArray[np.float64]:
    scores = column
    if isinstance(scores, Categorical):
        numbers = [USUAL.number(value) for value in scores.values]
        scores = scores.mapped([np.nan if each is None else each for each in numbers], np.nan, np.float64)
    fits = (scores >= 0) & (scores <= 1)
    if not fits.all():
        at = int(fits.argmin())
        value = column.decoded()[at] if isinstance(column, Categorical) else column[at].item()
        found = "missing" if USUAL.is_missing(value) else repr(value)
        raise InputError(f"In row {rows[at]}, {where} is {found}. {SCORES}")
    return scores
