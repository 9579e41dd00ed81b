"""`feat compare`: models × streams × seeds."""

import argparse
import functools
from typing import Any

import feat
from feat._errors import InputError
from feat.cli._arguments import (
    add_evaluation_arguments,
    add_model_arguments,
    add_result_arguments,
    at_least,
    build_model,
    refuse_overwriting,
)
from feat.cli._output import notice, print_json, print_table, progress
from feat.cli._source import add_source_arguments, open_stream
from feat.evaluation._compare import compare
from feat.generators._catalogue import GENERATORS
from feat.reporting._tables import comparison_tables

HELP = "Evaluate several models on several streams and seeds, and print means with their spread."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help="built-in streams' names, files, or -")
    add_source_arguments(parser)
    add_model_arguments(parser, several=True)
    parser.add_argument(
        "--seeds",
        type=at_least(1),
        metavar="N",
        help="run N shuffles of each data set, or N seeds of each generator (default: one run, in order)",
    )
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--jobs", type=at_least(1), default=1, metavar="N", help="threads (default: 1)")
    where.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    add_evaluation_arguments(parser)
    add_result_arguments(parser)


def _source(name: str, args: argparse.Namespace) -> Any:
    stream = open_stream(name, args)
    if args.seeds is None or not (name in GENERATORS or args.order_by or args.rows is not None):
        return stream
    if name == "-":
        raise InputError("Standard input is read once, so --seeds cannot go with --rows or --order-by.")
    # The seed must act first: on the generator, or on the rows before they are sorted or cut.
    return functools.partial(open_stream, name, args)


def run(args: argparse.Namespace) -> int:
    refuse_overwriting(args.sources, [args.report])
    models = {name: build_model(args, name) for name in args.models or feat.MODEL_NAMES}
    sources = {name: _source(name, args) for name in dict.fromkeys(args.sources)}
    with progress("comparing") as advance:
        comparison = compare(
            models,
            sources,
            seeds=args.seeds,
            jobs=args.jobs,
            scheduler=args.scheduler,
            window=args.window,
            delay=args.delay,
            progress=advance,
        )
    for message in dict.fromkeys(
        text for run in comparison.runs if run.report for text in run.report.notices
    ):
        notice(message)
    failures = comparison.failures
    if len(failures) == len(comparison.runs):
        raise InputError(failures[0].error)
    try:
        if args.report:
            comparison.write_report(args.report)
    finally:
        if args.json:
            print_json(comparison.records())
        else:
            for table in comparison_tables(comparison):
                print_table(table)
    if failures:
        notice(f"{len(failures)} of {len(comparison.runs)} runs failed. The first: {failures[0].error}")
    return 1 if failures else 0
