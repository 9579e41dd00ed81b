"""A model's drift events, on a stream whose rule flips at a known row."""

import copy

import numpy as np
import pytest

import feat

RNG = np.random.default_rng(0)
X = {"noise": RNG.random(12_000), "income": RNG.random(12_000), "sex": RNG.choice(["F", "M"], 12_000)}
Y = (X["income"] > 0.5) == (np.arange(12_000) < 6000)
TASK = {"sensitive": "sex", "protected": "F", "positive": True}
MODELS = [
    ("hat", {}),
    ("fairtree", {}),
    ("fairforest", {"leaf_prediction": "nba", "n_models": 3, "lambda_value": 1}),
]


def learn(model, start, stop):
    model.learn_many({name: cells[start:stop] for name, cells in X.items()}, Y[start:stop])


@pytest.mark.parametrize(("name", "params"), MODELS)
def test_each_event_has_the_row_at_which_its_counter_rose(name, params):
    whole, stepped = (feat.make(name, **TASK, **params) for _ in range(2))
    learn(whole, 0, 12_000)
    kinds = {"alarm": "alarms", "started": "started", "promoted": "promoted", "pruned": "pruned"}
    events, done = whole.events, 0
    for row in sorted({event.row + step for event in events for step in (0, 1)}):
        learn(stepped, done, row)
        stepped, done = copy.deepcopy(stepped), row
        assert stepped.events == [event for event in events if event.row < row]
    for kind, counter in kinds.items():
        assert sum(event.kind == kind for event in events) == whole.counters[counter]
    first = next(event for event in events if event.kind == "started" and event.row >= 6000)
    assert first.row < 6200
    assert "income" in {event.feature for event in events if event.row >= 6000}


def test_a_tree_keeps_its_latest_events():
    x = RNG.random((150_000, 1))
    model = feat.HoeffdingAdaptiveTree(grace_period=50, swap="continuous")
    model.learn_many(x, (x[:, 0] > 0.5) == (np.arange(150_000) // 1000 % 2 == 0))
    events = copy.deepcopy(model).events
    assert len(events) == 256 < model.counters["alarms"]
    assert events == model.events
    assert events[-1].row > 148_000
    assert {event.feature for event in events} == {0}
