"""Yields and limits beside known resonances and vetoes."""

import numpy as np
import pytest
from limits_components import CASES, coverage

import bumpscope as bs

VETO = (800, 950)


def test_no_limit_is_given_in_a_veto_and_none_depends_on_its_data(data):
    signals = [bs.Gaussian(mass, 0.03) for mass in (600, 760, 810, 870, 1000)]
    spoilt = data.with_values(data.values() * np.where(abs(data.centres - 875) < 60, 9, 1))
    found, other = (bs.limits(each, signals, veto=VETO) for each in (data, spoilt))
    for values in (found.observed, found.expected[:, 0], found.local_p):
        assert np.isnan(values).tolist() == [False, False, True, True, False]
    assert found.observed == pytest.approx(other.observed, nan_ok=True)
    assert "no limit is given at 810 to 870 GeV" in str(found)
    assert "nan" not in str(found)


@pytest.mark.parametrize("masses", [(600, 700, 1100, 1200), (600, 700, 870, 1100, 1200)])
def test_no_exclusion_reaches_across_a_veto(data, masses):
    signals, theory = [bs.Gaussian(mass, 0.03) for mass in masses], ([0, 2000], [1e5, 1e5])
    found = bs.limits(data, signals, veto=VETO, theory=theory)
    assert found.excluded() == [(600, 700), (1100, 1200)]


def test_a_veto_in_one_channel_leaves_the_other(data, truth):
    signal = bs.Gaussian(875, 0.01)
    both = bs.limits([data.veto(*VETO), data], signal, background=[truth] * 2)
    alone = bs.limits(data, signal, background=truth)
    assert both.observed == pytest.approx(2 * alone.observed, rel=1e-3)


@pytest.mark.parametrize("function", [bs.extract, bs.limits])
def test_a_lone_signal_in_a_veto_is_refused(data, function):
    with pytest.raises(bs.InputError, match="at 870 lies in a vetoed range"):
        function(data, bs.Gaussian(870, 0.03), veto=VETO)


def test_a_known_peak_is_background(truth):
    peak, signal = bs.Gaussian(700, 0.03), bs.Gaussian(790, 0.03)
    events = 20_000 * peak.in_bins(truth.edges) + 200 * signal.in_bins(truth.edges)
    spectrum, known = truth.with_values(truth.values() + events), [bs.Gaussian(705, 0.035)]
    found = bs.extract(spectrum, signal, known=known)
    assert found.events == pytest.approx(200, abs=0.4 * found.error)
    assert "sensitivity is low" in str(bs.extract(spectrum, peak, known=known))


@pytest.mark.parametrize("neighbours", [[], [(4.3115, 0.011), (4.4578, 0.009)]])
def test_a_pentaquark_does_not_take_in_its_neighbour(shared_data, neighbours):
    """A fit of three Voigt lines on a sextic gives it 970 ± 260 events."""

    def line(mass, natural_width):
        return bs.Voigt(mass, 0.00245 / mass, natural_width / mass)

    spectrum = bs.read_spectrum(next(shared_data.rglob("lhcb_jpsip_pentaquark.csv")))
    known = [line(*each) for each in neighbours]
    found = bs.extract(spectrum.restrict(4.22, 4.57), line(4.4397, 0.015), known=known)
    assert found.events == pytest.approx(970, abs=found.error)
    assert found.error < 700


def test_limits_cover_beside_a_known_peak_and_on_a_template():
    """Each figure is within three of its errors of what a sound fit gives."""
    covered, bias, width = coverage(CASES["template and peak"], toys := 80)
    assert covered > 0.95 - 3 * (0.95 * 0.05 / toys) ** 0.5
    assert bias == pytest.approx(0, abs=3 / toys**0.5)
    assert width == pytest.approx(1, abs=3 / (2 * toys) ** 0.5)
