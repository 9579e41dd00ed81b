"""The record of a decision, and columns that a model ignores."""

import copy
import math

import numpy as np
import pytest
from support.saved_models import MAKERS, make, rows

import feat
from feat.data._convert import as_table

X, Y = rows(1200)
Y = [label if label in ("yes", None) else "no" for label in Y]
PROBES = [*X[:40], {}, X[0] | {"sex": "X", "job": "astronaut"}]


@pytest.mark.parametrize("name", MAKERS)
def test_rows_batches_and_tables_give_one_record(name):
    model = make(name)
    model.learn_many(X, Y)
    records = [model.predict_one(x, details=True) for x in PROBES]
    assert [record.decision for record in records] == model.predict_many(PROBES).tolist()
    for batch in (PROBES[:40], PROBES, as_table(PROBES)):
        found = model.predict_many(batch, details=True)
        np.testing.assert_equal([*zip(*found, strict=True)], [tuple(each) for each in records[: len(batch)]])
    for x, (decision, score, threshold, group) in zip(PROBES, records, strict=True):
        assert group == model.explain_one(x).group
        if model.task.positive is None:
            assert math.isnan(score)
        else:
            assert score == pytest.approx(model.predict_proba_one(x)["yes"])
            assert (decision == "yes") == (score > threshold) or score == threshold


def test_a_decisions_record_has_the_threshold_that_it_met():
    by_row = feat.FairTree(sensitive="sex", protected="F", positive="yes", record="decide")
    by_row.learn_many(X, Y)
    plain, by_batch, by_table = (copy.deepcopy(by_row) for _ in range(3))
    expected = []
    for x in X[:300]:
        group = {"M": "privileged", "F": "protected"}.get(x.get("sex"))
        threshold, score = plain.thresholds.get(group, 0.5), plain.predict_proba_one(x)["yes"]
        expected.append((plain.decide_one(x), score, threshold, group))
    assert len({threshold for _, _, threshold, _ in expected}) > 100
    assert [by_row.decide_one(x, details=True) for x in X[:300]] == expected
    assert [*zip(*by_batch.decide_many(X[:300], details=True), strict=True)] == expected
    assert [*zip(*by_table.decide_many(as_table(X[:300]), details=True), strict=True)] == expected
    assert by_row.groups == by_batch.groups == by_table.groups == plain.groups
