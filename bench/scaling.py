"""The time that a row takes, against the numbers of rows, features and classes."""

import sys
from collections.abc import Sequence

from bench import _options, _ours, _output
from bench._output import Table, figure
from bench._timing import Effort
from bench._workloads import Workload, numeric

_MODELS = ("ht", "hat", "feat", "fairtree", "fairforest")
_USUAL = {"rows": 50_000, "features": 20, "classes": 2}
_STEPS = {"rows": (50_000, 500_000), "features": (10, 100), "classes": (6, 20)}


def main(argv: Sequence[str] | None = None) -> int:
    parser = _output.make_parser("bench.scaling", __doc__, has_targets=False)
    _options.add(parser, "models")
    args = _options.parse(parser, argv)
    models = [model for model in _MODELS if _options.wants(args, models=model)]
    results, lines = [], []
    for axis, step in ((axis, step) for axis, steps in _STEPS.items() for step in steps):
        shape = _USUAL | {axis: step}
        shape["rows"] //= 10 if args.quick else 1
        work = Workload.of(axis, numeric(*shape.values()))
        costs = {model: 1e9 / _ours.run(model, _ours.BATCH, work, Effort(1, 0.1)).rate for model in models}
        results.append(shape | {"ns_per_row": costs})
        lines.append([figure(number) for number in (*shape.values(), *costs.values())])
    table = Table("Nanoseconds a row", ("Rows", "Features", "Classes", *models), lines)
    _output.publish("scaling", args, [table], {"results": results}, docs=[])
    return 0


if __name__ == "__main__":
    sys.exit(main())
