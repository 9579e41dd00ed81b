"""Accuracy, fairness and speed of four learners, on a real stream and on one that drifts.

Each row is predicted before it is learned. Add your own learner to MODELS as "module:Class".
"""

import feat

MODELS = ["ht", "hat", "feat", "fairtree"]

streams = {
    "adult": feat.datasets.adult(),
    "drifting": lambda seed: feat.generators.abrupt(seed=seed, rows=60_000),
}
comparison = feat.compare(MODELS, streams, seeds=3)
print(comparison.to_markdown())
