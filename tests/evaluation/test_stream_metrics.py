import warnings
from collections import Counter

import numpy as np
import pytest
from river import metrics as river_metrics
from sklearn import metrics
from support.evaluation import TASK, Echo, biased_rows, in_batches, scripted, untimed

import feat


class Scorer(Echo):
    def __init__(self, scores):
        super().__init__()
        self.scores = scores

    def predict_proba_one(self, x):
        return {"yes": self.scores[int(x["id"])]}


def run(seed=0, n_rows=2000, sharpness=1.0, classes=("yes", "no")):
    rng = np.random.default_rng(seed)
    labels = rng.choice(classes, n_rows // 4).repeat(4)
    scores = 1 / (1 + np.exp(-sharpness * (rng.normal(size=n_rows) + (labels == "yes") - 0.5)))
    guesses = np.where(scores > 0.5, "yes", rng.choice(classes[1:], n_rows))
    stream = scripted(rng.choice(["F", "M"], n_rows).tolist(), labels.tolist(), guesses.tolist())
    return feat.evaluate(Scorer(scores), stream, window=300), labels, guesses, scores


@pytest.mark.parametrize("sharpness", [0.1, 1, 12])
@pytest.mark.parametrize("classes", [("yes", "no"), ("yes", "no", "later")])
def test_against_scikit_learn(sharpness, classes):
    report, labels, guesses, scores = run(sharpness=sharpness, classes=classes)
    truth, granted = labels == "yes", guesses == "yes"
    assert (report.precision, report.recall, report.f1) == pytest.approx(
        metrics.precision_recall_fscore_support(truth, granted, average="binary")[:3]
    )
    assert report.log_loss == pytest.approx(metrics.log_loss(truth, scores))
    assert report.brier == pytest.approx(metrics.brier_score_loss(truth, scores))
    assert report.auc == pytest.approx(metrics.roc_auc_score(truth, scores), abs=4e-4)


def test_against_river():
    report, labels, guesses, scores = run()
    g_mean, f1, log_loss = (
        river_metrics.GeometricMean(),
        river_metrics.F1(),
        river_metrics.LogLoss(),
    )
    for label, guess, score in zip(labels, guesses, scores, strict=True):
        g_mean.update(label, guess)
        f1.update(label == "yes", guess == "yes")
        log_loss.update(label == "yes", score)
    assert (report.g_mean, report.f1, report.log_loss) == pytest.approx(
        (g_mean.get(), f1.get(), log_loss.get())
    )


@pytest.mark.parametrize(
    "classes", [("yes", "no", "later"), ("yes", *["no"] * 5), ("yes", *"abcdefghijklmnop")]
)
def test_the_baselines_know_only_earlier_labels(classes):
    report, labels, guesses, _ = run(classes=classes)
    seen, commonest, hits = Counter(), None, 0
    for label in labels:
        hits += label == commonest
        seen[label] += 1
        commonest = label if seen[label] > seen[commonest] else commonest
    accuracy, majority = np.mean(labels == guesses), hits / len(labels)
    repeated = np.sum(labels[1:] == labels[:-1]) / len(labels)
    assert report.no_change_accuracy == pytest.approx(repeated)
    assert report.kappa_t == pytest.approx((accuracy - repeated) / (1 - repeated))
    assert report.kappa_m == pytest.approx((accuracy - majority) / (1 - majority))


def test_the_worst_window_is_a_full_one_and_counts_either_sign():
    guesses = ["yes", "no", "no", "no", *["no", "yes", "no", "yes"], *["yes", "no"]]
    stream = scripted("MF" * 5, ["yes", "no"] * 5, guesses)
    assert feat.evaluate(Echo(), stream, window=4).worst_window_gap == 1
    assert feat.evaluate(Echo(), stream, window=8).worst_window_gap == 0.25
    assert np.isnan(feat.evaluate(Echo(), stream, window=11).worst_window_gap)


def test_our_models_scores_are_judged_alike_in_any_batches():
    stream = feat.Stream(biased_rows(3000), **TASK)
    report = feat.evaluate(feat.HoeffdingTree(), stream, predictions=True)
    truth, scores = (report.predictions["label"] == "yes")[1:], report.predictions["score"][1:]
    assert report.auc == pytest.approx(metrics.roc_auc_score(truth, scores), abs=4e-4)
    assert report.log_loss == pytest.approx(metrics.log_loss(truth, scores))
    again = feat.evaluate(feat.HoeffdingTree(), in_batches(stream, 77))
    np.testing.assert_equal(untimed(again.to_dict()), untimed(report.to_dict()))
    bare = feat.evaluate(feat.HoeffdingTree(), stream, scores=False)
    assert np.isnan(bare.auc) and bare.accuracy == report.accuracy


def test_without_a_positive_label_its_metrics_are_undefined():
    report = feat.evaluate(feat.HoeffdingTree(), feat.generators.led(rows=500))
    assert np.isnan([report.precision, report.recall, report.f1, report.g_mean, report.auc]).all()


@pytest.mark.parametrize(
    ("model", "guess", "options", "message"),
    [
        (Echo(), 1, {}, "No prediction of Echo is a label of data: it gave 1"),
        (Echo(), None, {}, "Echo never learned"),
        (feat.FEI(), "no", {}, "fei never learned.*chunk_size"),
        (feat.HoeffdingTree(), "no", {"delay": 40}, "ht never learned.*delay"),
        (Scorer([3.0] * 40), "no", {}, "outside 0 to 1"),
        (Scorer([0.5] * 7), "no", {}, "IndexError.* at row 7"),
    ],
)
def test_a_run_whose_figures_would_mislead_warns(model, guess, options, message):
    with pytest.warns(feat.FeatWarning, match=message) as caught:
        report = feat.evaluate(model, scripted("MF" * 20, ["yes", "no"] * 20, [guess] * 40), **options)
    assert report.warnings == [str(warning.message) for warning in caught]


def test_a_model_that_always_gives_the_majority_draws_no_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert not feat.evaluate(Echo(), scripted("MF" * 20, ["yes"] + ["no"] * 39, ["no"] * 40)).warnings
