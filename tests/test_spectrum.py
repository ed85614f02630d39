import hist
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from uhi.typing.plottable import PlottableHistogram

import bumpscope as bs
from bumpscope.spectrum import as_spectrum
from bumpscope.summary import with_error

counts = st.lists(st.integers(0, 10**9), min_size=1, max_size=40)


@pytest.mark.parametrize(
    ("edges", "values", "message"),
    [
        ([0, 1, 2], [1, np.nan], r"bin 1 \(1 to 2\) is NaN"),
        ([0, 1, 2], [1, np.inf], "infinite"),
        ([0, 1, 2], [-1, 3], "bin 0 .* is negative"),
        ([0, 2, 1], [1, 3], "overlap"),
        ([0, 1, 2], [1, 2, 3], "3 edges need 2 counts; got 3"),
        ([0, 1, 2], ["a", "b"], "must be numbers"),
        ([0], [], "1 to 100,000 bins"),
    ],
)
def test_bad_input_names_its_cause(edges, values, message):
    with pytest.raises(bs.InputError, match=message):
        bs.Spectrum(edges, values)


def test_it_is_an_immutable_uhi_histogram():
    values = np.array([4.0, 9.0])
    spectrum = bs.Spectrum([0, 1, 3], values)
    values[0] = 0
    assert isinstance(spectrum, PlottableHistogram)
    assert spectrum.values().tolist() == spectrum.variances().tolist() == [4, 9]
    with pytest.raises(ValueError, match="read-only"):
        spectrum.values()[0] = 1
    with pytest.raises(AttributeError):
        spectrum.unit = "TeV"


def test_a_weighted_hist_keeps_its_variances():
    filled = hist.Hist.new.Var([1, 2, 4]).Weight().fill([1.5, 3, 3], weight=[2, 3, 4])
    spectrum = as_spectrum(filled)
    assert spectrum.edges.tolist() == [1, 2, 4]
    assert spectrum.values().tolist() == [2, 7]
    assert spectrum.variances().tolist() == [4, 25]


@given(counts, st.integers(1, 50))
def test_rebinning_keeps_every_event_and_the_range(values, by):
    spectrum = bs.Spectrum(np.arange(len(values) + 1), values)
    merged = spectrum.rebin(by)
    assert merged.values().sum() == sum(values)
    assert merged.edges[[0, -1]].tolist() == [0, len(values)]


@given(counts, st.floats(0.01, 100))
def test_a_common_weight_is_recovered(values, weight):
    entries = np.array(values) + 1.0
    spectrum = bs.Spectrum(np.arange(len(values) + 1), weight * entries, weight**2 * entries)
    assert spectrum.counts() == pytest.approx(entries, rel=1e-4)


def test_a_range_keeps_whole_bins_despite_rounding():
    spectrum = bs.Spectrum(np.arange(11) * 0.1, np.arange(10))
    assert spectrum.restrict(0.3, 0.75).values().tolist() == [3, 4, 5, 6]


def test_blinding_discards_the_contents():
    blind = bs.Spectrum([0, 1, 2, 3], [5, 77, 5]).blind(1.2, 1.4)
    assert blind.blinded.tolist() == [False, True, False]
    assert "77" not in str(blind.to_dict())


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (1234.5, 56.7, "1,234 ± 57"),
        (0.6312, 0.0048, "0.6312 ± 0.0048"),
        (2.9e-7, 2e-8, "(2.90 ± 0.20)e-7"),
    ],
)
def test_a_value_is_rounded_to_its_error(value, error, text):
    assert with_error(value, error) == text


SEEN = np.random.default_rng(0).poisson(np.geomspace(3000, 100, 30))
BINS = np.linspace(100, 160, 31)


@pytest.mark.parametrize(
    ("histogram", "doubt"),
    [
        (bs.Spectrum(BINS, SEEN / 7), "not whole numbers"),
        ((SEEN / SEEN.sum() / 2, BINS), "not whole numbers"),
        (bs.Spectrum(BINS, SEEN / 7, np.sqrt(SEEN / 7).round(2) ** 2), "not whole numbers"),
        (bs.Spectrum(BINS, SEEN * 10), "multiples of 10"),
        (bs.Spectrum(BINS, SEEN / 7, SEEN / 49), None),
        (bs.Spectrum(BINS, SEEN * 10, SEEN * 100), None),
        (bs.Spectrum(BINS, SEEN), None),
        (bs.Spectrum(BINS, np.full(30, 100)), None),
    ],
)
def test_values_that_cannot_be_counts_are_noted_once(histogram, doubt):
    notes = as_spectrum(as_spectrum(histogram)).notes
    assert [doubt in note for note in notes] == [True] * bool(doubt)


def test_every_analysis_says_that_weights_lack_errors():
    weighted, signal = bs.Spectrum(BINS, SEEN / 7), bs.Gaussian(130, 0.03)
    fixed = np.geomspace(3000, 100, 30) / 7
    for result in (
        bs.GaussianProcess().fit(weighted),
        bs.search(weighted, 0.03, background=fixed, toys=10, rng=0),
        bs.bump_hunt(weighted, fixed, toys=10, rng=0),
        bs.extract(weighted, signal, background=fixed),
        bs.limits(weighted, [signal], background=fixed),
    ):
        assert "not whole numbers" in repr(result)
