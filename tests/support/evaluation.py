"""Streams and outside models whose right results are known."""

import numpy as np

import feat

TASK = {"target": "y", "positive": "yes", "sensitive": "sex", "protected": "F"}
_TIMINGS = ("seconds", "rows_per_second")


class Echo:
    """Predicts the row's `guess`, and notes what it is shown."""

    def __init__(self):
        self.calls = []

    def predict_one(self, x):
        self.calls.append(("predict", x.get("id")))
        return x.get("guess")

    def learn_one(self, x, y):
        self.calls.append(("learn", x.get("id")))


def scripted(groups, labels, guesses, **task):
    cells = enumerate(zip(groups, labels, guesses, strict=True))
    rows = [{"id": i, "sex": group, "guess": guess, "y": label} for i, (group, label, guess) in cells]
    return feat.Stream(rows, **TASK | task)


def biased_rows(n_rows, seed=0):
    """Rows whose label follows `x`, with a head start for men."""
    rng = np.random.default_rng(seed)
    sex, x = rng.choice(["F", "M"], n_rows), rng.random(n_rows).round(4)
    labels = np.where(x + 0.25 * (sex == "M") + rng.normal(0, 0.1, n_rows) > 0.7, "yes", "no")
    return [
        {"x": a, "sex": b, "y": c} for a, b, c in zip(x.tolist(), sex.tolist(), labels.tolist(), strict=True)
    ]


def in_batches(stream, size):
    """The same rows, handed over `size` at a time."""
    whole = stream.in_memory()
    parts = [batch[i : i + size] for batch in whole.batches() for i in range(0, len(batch), size)]
    whole.batches = lambda: (part for part in parts)
    return whole


def untimed(figures):
    return {name: value for name, value in figures.items() if name not in _TIMINGS}
