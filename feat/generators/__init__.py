"""Seeded, endless streams with a known bias and known drift.

`sea`, `agrawal`, `hyperplane`, `random_rbf`, `led`, `sine` and `stagger` are the field's standard ones. They
take `seed` and `rows`. `join` makes one stream change into another, and `with_bias` gives one a group.

In the other seven, rows have standard normal features `x0`, `x1`, ..., a `group` ("A", or the protected "B")
and a `proxy` that betrays the group. The `label` is 1 at the rate `positive_rate + bias / 2` in group A and
`positive_rate - bias / 2` in group B, which has `share` of the rows. Each of these also takes:

- `seed` (0) and `rows` (None, for no end);
- `n_features` (10): how many `x` columns there are;
- `n_classes` (2): with more, the rows that are not positive divide into classes 0, 2, 3, ...;
- `noise` (0.3): from 0, where the row settles its label, to 1, where only the group matters;
- `positive_rate` (0.35).

>>> import feat.generators
>>> stream = feat.generators.abrupt(seed=1, rows=1000)
>>> stream.n_rows, stream.target
(1000, 'label')
"""

from feat.generators._biased import (
    Options,
    abrupt,
    bias_drift,
    gradual,
    interactions,
    recurring,
    share_drift,
    steady,
)
from feat.generators._combining import join, with_bias
from feat.generators._standard import (
    StandardOptions,
    agrawal,
    hyperplane,
    led,
    random_rbf,
    sea,
    sine,
    stagger,
)

__all__ = [
    "Options",
    "StandardOptions",
    "abrupt",
    "agrawal",
    "bias_drift",
    "gradual",
    "hyperplane",
    "interactions",
    "join",
    "led",
    "random_rbf",
    "recurring",
    "sea",
    "share_drift",
    "sine",
    "stagger",
    "steady",
    "with_bias",
]
