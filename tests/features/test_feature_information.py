import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_selection import mutual_info_classif
from sklearn.metrics import normalized_mutual_info_score

import bumpscope as bs

# The information in shifts of 1, 0.5 and √1.25 sigma between equally common classes, by quadrature.
STRONG, WEAK, BOTH = 0.1114, 0.0303, 0.1357


@pytest.mark.parametrize("negative", [0, 0.2])
def test_relevance_and_steps_are_the_true_ones(gaussians, negative):
    table, labels = gaussians
    weights = np.where(np.random.default_rng(0).random(len(labels)) < negative, -1, 1)
    found = bs.features.information(table | {"copy": 2 * table["strong"]}, labels, weights)
    expected = {"noise": 0, "weak": WEAK, "strong": STRONG, "copy": STRONG}
    assert found.relevance == pytest.approx(expected, abs=0.007)
    assert found.order[:2] == ("strong", "weak")
    assert found.entropy_reduction == pytest.approx([STRONG, BOTH - STRONG, 0, 0], abs=0.012)


def test_relevance_agrees_with_nearest_neighbours():
    rng = np.random.default_rng(0)
    labels = rng.random(10_000) < 0.2
    values = np.c_[rng.normal(0, 1 + labels), rng.exponential(1 + 2 * labels)]
    found = bs.features.information(values, labels)
    expected = mutual_info_classif(values, labels, n_neighbors=20, random_state=0)
    assert list(found.relevance.values()) == pytest.approx(expected, abs=0.006)


def test_the_matrix_is_scikit_learns_for_discrete_features(check_result):
    rng = np.random.default_rng(0)
    first = rng.integers(4, size=20_000)
    table = {"a": first, "b": first + rng.integers(3, size=20_000), "c": rng.normal(size=20_000)}
    found = check_result(bs.features.information(table, first % 2))
    expected = normalized_mutual_info_score(table["a"], table["b"], average_method="geometric")
    assert found.normalized[0] == pytest.approx([1, expected, 0], abs=0.002)


def test_correlated_gaussians_share_the_known_information():
    rng = np.random.default_rng(0)
    values = rng.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 50_000)
    found = bs.features.information(values, np.arange(50_000) % 2)
    shared = found.normalized[0, 1] * np.log(found.bins)
    assert shared == pytest.approx(-0.5 * np.log(1 - 0.6**2), abs=0.01)


def test_a_pair_that_helps_only_together_shows_at_its_second_step():
    values = np.random.default_rng(0).normal(size=(10_000, 2))
    found = bs.features.information(values, values.prod(axis=1) > 0, order=["x1", "x0"])
    assert max(found.relevance.values()) < 0.003
    assert found.entropy_reduction[0] < 0.003
    assert found.entropy_reduction[1] > 0.6


def test_empty_columns_tell_nothing_and_the_label_tells_all(gaussians):
    _, labels = gaussians
    table = {"constant": np.ones(20_000), "absent": np.full(20_000, -999.0), "truth": labels}
    found = bs.features.information(table, labels)
    assert found.relevance == {"constant": 0, "absent": 0, "truth": found.label_entropy}
    np.testing.assert_array_equal(found.normalized, np.eye(3))
    assert found.leaks == ("truth",)


@given(
    st.lists(
        st.tuples(st.sampled_from([0, 1, 2.5, -999, np.nan]), st.floats(-9, 9), st.floats(-0.3, 3)),
        max_size=60,
    )
)
def test_information_stays_within_its_bounds(rows):
    *columns, weights = np.array([(0, 0, 20), (1, 1, 20), *rows]).T
    found = bs.features.information(np.transpose(columns), np.arange(len(weights)) % 2, weights)
    assert all(0 <= nats <= found.label_entropy for nats in found.relevance.values())
    assert 0 <= found.entropy_reduction.sum() <= found.label_entropy + 1e-12
    assert np.all((found.normalized >= 0) & (found.normalized <= 1 + 1e-12))


@pytest.mark.parametrize(
    ("name", "leaks"),
    [("tautau_pythia", ("parent_mass",)), ("higgsml_atlas", ("kaggle_weight", "weight"))],
)
def test_leaks_in_public_data_are_named(shared_data, name, leaks):
    events = pd.read_parquet(shared_data / "events" / f"{name}.parquet")
    found = bs.features.information(events, "label", columns=events.columns.drop("label"))
    assert found.leaks == leaks
    assert "the label away" in repr(found)


def test_a_toy_made_with_the_usual_seed_has_no_false_leak():
    rng = np.random.default_rng(0)
    labels = rng.random(100_000) < 0.5
    assert bs.features.information({"x": rng.normal(labels)}, labels).leaks == ()
