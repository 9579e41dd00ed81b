"""`feat reproduce`: a paper's experiments, with its figures beside the measured ones."""

import argparse
import importlib

from feat.cli._arguments import add_result_arguments, at_least, names
from feat.cli._output import notice, print_json, print_table, progress

HELP = "Repeat the experiments of the FEAT paper or the Shifted Decision Boundary paper."

_STUDIES = {
    "feat": "Tables 1 to 4 of the FEAT paper, on adult and census.",
    "sdb": "The tables of the Shifted Decision Boundary paper, on adult, german and singles.",
}
# For each study, the keywords of its `run` that are flags, with their arguments to `add_argument`.
_FLAGS: dict[str, dict[str, dict]] = {
    "feat": {},
    "sdb": {"exact": {"action": "store_true", "help": "train the exact kernel SVM on adult too (slow)"}},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    studies = parser.add_subparsers(title="studies", dest="study", metavar="feat|sdb", required=True)
    for name, summary in _STUDIES.items():
        study = studies.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        study.add_argument("--datasets", type=names, metavar="A,B", help="default: all of the paper's")
        study.add_argument(
            "--seeds", type=at_least(1), default=10, metavar="N", help="shuffles (default: 10)"
        )
        for keyword, details in _FLAGS[name].items():
            study.add_argument("--" + keyword.replace("_", "-"), **details)
        add_result_arguments(study)


def run(args: argparse.Namespace) -> None:
    study = importlib.import_module(f"feat.studies.{args.study}_paper")
    flags = {keyword: getattr(args, keyword) for keyword in _FLAGS[args.study]}
    with progress(f"{args.study} paper") as advance:
        result = study.run(args.datasets, args.seeds, advance, **flags)
    if args.json:
        print_json(result.records())
    else:
        for table in result.tables():
            print_table(table)
    for note in result.notes:
        notice(note)
    if args.report:
        result.write_report(args.report)
