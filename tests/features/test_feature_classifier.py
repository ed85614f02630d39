import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import bumpscope as bs
from bumpscope.features.inputs.bookkeeping import features_of
from bumpscope.features.models import training
from bumpscope.features.models.classifier import fit_scorer


@pytest.fixture(scope="module")
def classifier(gaussians, small_network):
    return bs.features.train(*gaussians, network=small_network)


def test_the_log_odds_are_the_true_likelihood_ratio(classifier, gaussians):
    table, _ = gaussians
    truth = table["strong"] + 0.5 * table["weak"] - 0.625
    assert np.median(np.abs(classifier.scorer.log_odds(table) - truth)) < 0.1
    assert classifier.auc == pytest.approx(norm.cdf(0.625**0.5), abs=3 * classifier.auc_error)
    assert classifier.auc_error == pytest.approx(0.0072, rel=0.06)
    assert not classifier.overtraining.notes()


def test_a_loaded_classifier_scores_alike_by_column_name(classifier, gaussians, check_result):
    table, _ = gaussians
    shuffled = pd.DataFrame(table)[["strong", "noise", "weak"]].assign(process="Z")
    np.testing.assert_array_equal(check_result(classifier).score(shuffled), classifier.score(table))
    with pytest.raises(bs.InputError, match="no column 'weak'"):
        classifier.score(shuffled.drop(columns="weak"))


def test_a_gap_that_training_never_met_is_averaged_over(classifier):
    strong = np.linspace(-1, 2, 7)
    table = {"strong": strong, "weak": np.full(7, np.nan), "noise": np.zeros(7)}
    assert classifier.scorer.log_odds(table) == pytest.approx(strong - 0.5, abs=0.25)


def test_weights_reshape_what_is_learnt(small_network):
    """Weighting a unit Gaussian by exp(x) shifts it by one."""
    rng = np.random.default_rng(0)
    values, labels = rng.normal(size=(20_000, 3)), rng.random(20_000) < 0.5
    sample = features_of(values, labels, np.exp(values[:, 0] * labels) * np.where(labels, 1e-6, 50))
    scorer = fit_scorer(sample, rng, small_network)
    assert np.median(np.abs(scorer.log_odds(values) - (values[:, 0] - 0.5))) < 0.12


def test_a_short_training_stands_only_where_it_has_learnt_all(monkeypatch):
    stages, fit = [], training.fit
    monkeypatch.setattr(training, "fit", lambda *a, **k: stages.append(k["steps"]) or fit(*a, **k))
    rng = np.random.default_rng(0)
    values = rng.normal(size=(6000, 3))
    plain, striped = rng.normal(values[:, 0], 2) > 0, np.sin(2 * values.sum(axis=1)) > 0

    def steps_taken(labels, steps=None):
        stages.clear()
        bs.features.train(values, labels, network=bs.features.Network(16, 2, steps))
        return stages.copy()

    assert steps_taken(plain) == [350, 175]
    assert steps_taken(striped) == steps_taken(plain[::-1]) == [350, 175, 840, 630]
    assert steps_taken(plain, steps=1000) == [1000, 750]


def test_the_papers_scaling_divides_by_the_maximum(gaussians):
    network = bs.features.Network(width=16, depth=2, steps=300, scaling="max")
    classifier = bs.features.train(*gaussians, network=network)
    scaled = classifier.scorer.scaling.apply(gaussians[0], np.arange(20_000))
    assert np.abs(scaled).max(axis=0) == pytest.approx(1, abs=0.15)
    assert classifier.auc == pytest.approx(norm.cdf(0.625**0.5), abs=3 * classifier.auc_error)
