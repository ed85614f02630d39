import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bumpscope as bs
from bumpscope.features.inputs.bookkeeping import features_of
from bumpscope.features.metrics.reach import Yields, reach_at
from bumpscope.features.metrics.roc import area


def oversampled(seed, signal=100, times=20, columns=6):
    """Noise in random order, with each signal event repeated. Also gives each row's event."""
    rng = np.random.default_rng(seed)
    events = signal * (times + 1)
    origin = rng.permutation(
        np.repeat(np.arange(events), np.where(np.arange(events) < signal, times, 1))
    )
    return rng.normal(size=(events, columns))[origin], origin < signal, origin


def changed(values, place, column):
    values = values.copy()
    values[:, place] = column
    return values


STORED = {
    "doubles": lambda values, rng: values,
    "one column": lambda values, rng: values[:, :1],
    "floats": lambda values, rng: values.astype(np.float32),
    "two decimals": lambda values, rng: values.round(2),
    "with gaps": lambda values, rng: changed(
        values, [0, 1], np.where(values[:, :2] > 0, np.nan, -999)
    ),
    "with a row number": lambda values, rng: changed(values, 0, np.arange(len(values))),
    "with a mass point and a smeared column": lambda values, rng: changed(
        changed(values, 0, rng.choice([300, 400, 500], len(values))), 4, rng.normal(values[:, 4])
    ),
}


@pytest.mark.parametrize("stored", STORED)
def test_copies_stay_on_one_side_of_a_split(stored):
    values, labels, origin = oversampled(0)
    rng = np.random.default_rng(1)
    sample = features_of(STORED[stored](values, rng), labels)
    assert sample.truth.copies == 1900
    split = sample.split(rng)
    parts = split.train, split.validation, split.test
    assert [len(set(origin[rows])) for rows in parts] == [1260, 420, 420]
    assert sorted(np.concatenate(parts)) == list(range(4000))


@pytest.mark.parametrize("events", [300, 200_000])
def test_rows_that_agree_by_chance_are_separate_events(events):
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(3, 1, events) * np.array([[1], [3], [10]])).T
    jets = np.where(rng.random((events, 1)) < 0.4, -999, rng.normal(size=(events, 8)))
    rounded = rng.normal(size=(events, 1)).round(2)
    merged = np.r_[rounded[::2], np.float32(rounded[1::2])]
    for values in (merged, counts, np.log1p(counts), jets, rounded, np.c_[jets, rounded]):
        assert features_of(values, np.arange(events) % 2).truth.copies == 0


@given(st.integers(3, 60), st.integers(0, 60), st.integers(0, 99))
def test_an_event_in_both_classes_stays_on_one_side(shared, own, seed):
    rng = np.random.default_rng(seed)
    origin = np.r_[: shared + own, :shared]
    labels = np.arange(len(origin)) >= shared + own
    split = features_of(rng.normal(size=(shared + own, 4))[origin], labels).split(rng)
    parts = split.train, split.validation, split.test
    assert sum(len(set(origin[rows])) for rows in parts) == shared + own


def test_copies_have_the_errors_of_one_heavy_event():
    values, labels, origin = oversampled(0)
    rows, times = np.unique(origin, return_index=True, return_counts=True)[1:]
    copied, heavy = features_of(values, labels), features_of(values[rows], labels[rows], times)

    def figures(sample):
        scores, truth = sample.columns["x0"], sample.truth
        measured, reach = area(scores, truth), reach_at(0.5, scores, truth, Yields(80, 1000))
        return [measured.value, measured.error, reach.z, reach.error, *truth.effective]

    assert figures(copied) == pytest.approx(figures(heavy))


@pytest.mark.parametrize("method", ["masked", "bdt"])
def test_repeated_noise_tells_nothing(small_network, method):
    values, labels, _ = oversampled(0)
    ranking = bs.features.rank(values, labels, method=method, network=small_network)
    assert ranking.auc == pytest.approx(0.5, abs=0.15)
    assert ranking.auc_error.max() == pytest.approx((12 * 20) ** -0.5, rel=0.2)
    assert "No feature tells" in ranking.verdict()
    assert "1,900 rows are copies" in repr(ranking)


def test_repeated_noise_gives_no_formula_information_or_leak(particles):
    values, labels, origin = oversampled(0, signal=30, times=100)
    found = bs.features.information(values, labels)
    assert (found.leaks, found.events) == ((), 3030)
    assert max(found.relevance.values()) < 0.06
    table = pd.DataFrame(particles(3030)).iloc[origin]
    assert "No formula" in repr(bs.features.construct(table, labels, ["a", "b"], max_terms=2))
