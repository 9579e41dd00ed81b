"""Seeded scores, groups and labels for gates, and the figures of a run worked out by hand."""

from functools import cache

import numpy as np


@cache
def scored(n_rows, seed=0, names="MMF"):
    """The scores are true chances, and are lower for later names. Callers must not change the arrays."""
    rng = np.random.default_rng(seed)
    place = rng.integers(0, len(names), n_rows)
    lowness = np.array([sorted(set(names), key=names.index).index(name) for name in names])[place]
    scores = 1 / (1 + np.exp(-rng.normal(-0.2 - 1.2 * lowness / lowness.max(), 1.5)))
    return scores, np.array(list(names))[place], rng.random(n_rows) < scores


def rates(granted, groups, among=True):
    return {str(name): granted[(groups == name) & among].mean() for name in np.unique(groups)}


def spread(granted, groups, among=True):
    return np.ptp(list(rates(granted, groups, among).values()))
