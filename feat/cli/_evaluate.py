"""`feat evaluate`: one model, test-then-train, on one stream."""

import argparse
import contextlib

from feat._files import is_replaceable, staged
from feat.cli._arguments import (
    add_evaluation_arguments,
    add_model_arguments,
    add_result_arguments,
    add_sources_argument,
    at_least,
    build_model,
    output_path,
    refuse_overwriting,
)
from feat.cli._checkpoints import claimed
from feat.cli._output import notice, print_json, print_table, progress
from feat.cli._saved_source import remember
from feat.cli._source import add_source_arguments, open_stream
from feat.evaluation._evaluate import evaluate
from feat.evaluation._report import Report
from feat.reporting._tables import report_tables

HELP = "Predict each row of a stream, then learn it, and report accuracy and fairness."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_sources_argument(parser)
    add_source_arguments(parser)
    add_model_arguments(parser)
    parser.add_argument(
        "--shuffle", type=at_least(0), metavar="SEED", help="shuffle the rows first, or seed a generator"
    )
    add_evaluation_arguments(parser)
    add_result_arguments(parser)
    parser.add_argument("--predictions", type=output_path, metavar="OUT.csv", help="write each prediction")
    parser.add_argument("--save", type=output_path, metavar="MODEL", help="save the trained model")


def run(args: argparse.Namespace) -> None:
    refuse_overwriting(args.sources, [args.predictions, args.report, args.save])
    model = build_model(args)
    stream = open_stream(args.sources, args, seed=args.shuffle)
    report = None
    lock = claimed(args.save) if args.save and is_replaceable(args.save) else contextlib.nullcontext()
    # A file that cannot be written must not cost the results, nor a closed pipe the files.
    try:
        with lock, staged(args.predictions, args.report, args.save) as (predictions, page, saved):
            with progress(stream.name) as advance:
                report = evaluate(
                    model,
                    stream,
                    window=args.window,
                    delay=args.delay,
                    predictions=predictions or False,
                    progress=advance,
                )
            for message in report.notices:
                notice(message)
            if saved:
                remember(model, stream)
                model.save(saved)
            if page:
                report.write_report(page)
    finally:
        if report is not None:
            _print(report, args.json)


def _print(report: Report, as_json: bool) -> None:
    if as_json:
        print_json(report.to_dict())
    else:
        for table in report_tables(report):
            print_table(table)
