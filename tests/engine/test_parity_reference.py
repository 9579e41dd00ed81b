"""The engine's parity against a plain Python one, decision by decision."""

import pytest
from support.reference_models import trained
from support.reference_parity import ReferenceParity
from support.reference_streams import applicants

import feat

ROWS, LABELS, _ = applicants(1500, seed=3)
TWO = {}, lambda x: "protected" if x["sex"] == "F" else "privileged"
MANY = {"sensitive": "job", "protected": None}, lambda x: x["job"]


@pytest.mark.parametrize(
    ("grouping", "options", "delay"),
    [
        (TWO, {}, 0),
        (TWO, {"tolerance": 0.1}, 0),
        (TWO, {"shift": "protected", "tolerance": 0.02}, 0),
        (TWO, {"notion": "opportunity"}, 0),
        (TWO, {"notion": "opportunity", "tolerance": 0.01}, 70),
        (MANY, {}, 0),
        (MANY, {"tolerance": 0.1}, 0),
    ],
)
def test_thresholds_and_decisions_agree(grouping, options, delay):
    task, group_of = grouping
    scorer = trained("fairtree", ROWS[:300], LABELS[:300], parity=None, **task)
    model = feat.Parity(scorer, record="decide", **options)
    reference, issued = ReferenceParity(model.groups, **options), []
    for i, x in enumerate(ROWS):
        assert model.thresholds[group_of(x)] == pytest.approx(reference.threshold(group_of(x)), abs=1e-9)
        expected = reference.decide(model.predict_proba_one(x)["yes"], group_of(x))
        issued.append(model.decide_one(x))
        assert (issued[-1] == "yes") == expected
        if (late := i - delay) >= 0:
            model.learn_one(ROWS[late], LABELS[late], decision=issued[late])
            reference.observe(issued[late] == "yes", group_of(ROWS[late]), LABELS[late] == "yes")
