import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shapes import Shape, dijet, sample

import bumpscope as bs


@pytest.mark.parametrize("spacing", [np.linspace, np.geomspace])
def test_a_dijet_spectrum_is_continued_exactly(spacing):
    whole = Shape(dijet, spacing(1000, 6000, 101), 0.05).spectrum(1e6)
    projected = bs.project(whole.restrict(high=3000), 83, extend_to=6000)
    np.testing.assert_allclose(projected.edges, whole.edges)
    np.testing.assert_allclose(projected.values(), 83 * whole.values(), rtol=2e-3)


def test_the_papers_projection_keeps_the_old_bins_and_has_no_kink(reference):
    projected = bs.project(reference, 83, extend_to=4000, tail_from=1000, sqrt_s=6500)
    assert (len(projected), projected.edges[-1], projected.unit) == (253, 3995, "GeV")
    np.testing.assert_allclose(projected.values()[:100], 83 * reference.values())
    assert np.abs(np.diff(np.log(projected.values()[90:]), 2)).max() < 1e-3


def test_the_noise_of_data_is_not_scaled_up(reference):
    data = sample(reference, 0)
    pulls = (bs.project(data, 100).values() / 100 - reference.values()) / reference.values() ** 0.5
    assert np.mean(pulls**2) < 0.3


@given(st.floats(1e-3, 1e3), st.floats(0.1, 10))
def test_weights_stay_as_they_are(scale, weight):
    values = np.geomspace(1e5, 1e3, 10)
    truth = bs.Spectrum(np.arange(1, 12), values, weight * values)
    projected = bs.project(truth, scale, smooth=False)
    np.testing.assert_allclose(projected.variances(), weight * scale * values)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"scale": 0}, "scale"),
        ({"scale": np.nan}, "scale"),
        ({"extend_to": 1500}, "above 1700"),
        ({"extend_to": 1e12}, "more than 100,000 bins"),
        ({"extend_to": 14_000}, "sqrt_s"),
        ({"extend_to": 6400, "sqrt_s": 6500}, "rises"),
        ({"extend_to": 2000, "tail_from": 1680}, "too few bins"),
        ({"tail_from": 1000}, "give extend_to"),
    ],
)
def test_bad_settings_are_refused(reference, settings, cause):
    with pytest.raises(bs.InputError, match=cause):
        bs.project(reference, **{"scale": 2} | settings)
