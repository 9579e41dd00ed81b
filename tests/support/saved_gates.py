"""Gates of every kind, with books that two workers have filled."""

import random

import feat

GATES = {
    "gate": {"protected": "F", "budget": 0.4},
    "gate-ratio": {"ratio": 0.8, "threshold": 0.4},
    "gate-opportunity": {"protected": "F", "parity": "opportunity", "shift": "protected"},
    "gate-odds": {"parity": "odds", "horizon": 300, "tolerance": 0.02},
}


def serve(gate, n_rows, seed):
    """Decides rows whose scores favour one group, and then tells the gate their labels."""
    draw = random.Random(seed).random
    groups = ["FMX"[int(3 * draw())] for _ in range(n_rows)]
    scores = [0.8 * draw() + 0.2 * (group == "M") for group in groups]
    decisions = []
    for score, group in zip(scores, groups, strict=True):
        decisions.append(gate.decide_one(score, group))
        gate.observe_one(decisions[-1], group, draw() < score)
    return decisions


def used_gate(name):
    gate, other = feat.Gate(**GATES[name]), feat.Gate(**GATES[name])
    serve(gate, 600, seed=0)
    serve(other, 200, seed=1)
    gate.merge_books(other.books)
    return gate


def standing(books):
    """What books or a gate show, in JSON's types."""
    return {"gap": books.gap, "groups": {repr(group): dict(counts) for group, counts in books.groups.items()}}


def gate_conduct(gate):
    """What a gate holds, and then decides, in JSON's types."""
    held = {"params": gate.params, "metadata": dict(gate.metadata), "books": standing(gate)}
    return held | {"decisions": "".join("ny"[granted] for granted in serve(gate, 200, seed=2))}
