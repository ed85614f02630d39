import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import bumpscope as bs


def test_the_selector_passes_the_estimator_checks():
    selector = bs.features.Selector(network=bs.features.Network(width=4, depth=1, steps=25))
    unlike = {"check_sample_weight_equivalence_on_dense_data": "a weight of 2 is not two events"}
    outcomes = check_estimator(selector, on_skip=None, expected_failed_checks=unlike)
    assert sum(outcome["status"] == "passed" for outcome in outcomes) > 40


def test_the_selector_keeps_the_plateau_or_the_best_k(gaussians, small_network):
    table, labels = pd.DataFrame(gaussians[0]), np.where(gaussians[1], "H", "Z")
    selector = bs.features.Selector(network=small_network).fit(table, labels)
    assert list(selector.get_feature_names_out()) == ["weak", "strong"]
    best = clone(selector).set_params(k=1).fit_transform(table, labels)
    np.testing.assert_array_equal(best[:, 0], table.strong)


def test_sample_weight_decides_which_feature_is_kept(small_network):
    rng = np.random.default_rng(0)
    labels, first_half = rng.random(4000) < 0.5, np.arange(4000) < 2000
    table = rng.normal(size=(4000, 2)) + labels[:, None] * np.c_[first_half, ~first_half]
    pipeline = make_pipeline(bs.features.Selector(1, network=small_network))
    for column, rows in enumerate((first_half, ~first_half)):
        pipeline.fit(table, labels, selector__sample_weight=np.where(rows, 1, 0.01))
        assert pipeline[0].get_support(indices=True) == [column]


def test_the_constructor_works_in_a_pipeline(particles):
    table, unseen = pd.DataFrame(particles(2000)), pd.DataFrame(particles(500, seed=1))
    constructor = bs.features.Constructor(["a", "b"], max_terms=1)
    pipeline = clone(make_pipeline(constructor, LogisticRegression()))
    pipeline.fit(table, table.a_pt * table.b_pt > 2000, constructor__sample_weight=table.a_pt)
    assert pipeline.score(unseen, unseen.a_pt * unseen.b_pt > 2000) > 0.99
