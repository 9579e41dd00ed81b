"""The trees' accuracy and discrimination on Adult and Census."""

import os

import numpy as np
import pytest

import feat
from feat.data._convert import as_table


def means(name, streams):
    reports = [feat.evaluate(feat.make(name), stream) for stream in streams]
    return np.mean([(report.accuracy, report.discrimination) for report in reports], axis=0)


def test_ten_shuffles_of_adult():
    adult = feat.datasets.adult().in_memory()
    streams = [adult.shuffled(seed) for seed in range(10)]
    (ht_accuracy, ht_gap), (feat_accuracy, feat_gap) = means("ht", streams), means("feat", streams)
    assert ht_accuracy >= 0.838
    assert feat_accuracy >= 0.813
    assert feat_gap <= ht_gap - 0.03


@pytest.mark.skipif(not os.environ.get("FEAT_DATA_HOME"), reason="Census needs FEAT_DATA_HOME")
def test_three_shuffles_of_census():
    census = feat.datasets.census().in_memory()
    streams = [census.shuffled(seed) for seed in range(3)]
    (ht_accuracy, ht_gap), (feat_accuracy, feat_gap) = means("ht", streams), means("feat", streams)
    assert min(ht_accuracy, feat_accuracy) >= 0.943
    assert feat_gap < ht_gap


@pytest.mark.parametrize(("name", "low", "high"), [("ht", 0.2, 0.4), ("hat", 0.79, 1), ("feat", 0.79, 1)])
def test_adult_and_then_adult_with_its_labels_inverted(name, low, high):
    adult = feat.datasets.adult(shuffle=0)
    table = adult.to_arrow()
    X, rich = as_table(table.drop_columns(adult.target)), np.array(table[adult.target]) == ">50K"
    model = feat.make(name, sensitive="sex", protected="Female", positive=True)
    model.learn_many(X, rich)
    assert low < (model.prequential(X[:5000], ~rich[:5000]) != rich[:5000])[1000:].mean() < high
