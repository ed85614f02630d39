"""What the plots of a spectrum show: residuals, vetoes, known peaks, many bins and channels."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy.special import ndtr

import bumpscope as bs
from bumpscope.plot.bins import Shown
from bumpscope.plot.weighted import channel_weights, weighted_sum
from bumpscope.style import PlotStyle

DATA = bs.demo_spectrum().restrict(600, 1600)


def panels(result, kind=None, **settings):
    return result.plot(Figure().subplots(), kind, style=PlotStyle(**settings)).figure.axes


def labelled(ax, label):
    (found,) = (each for each in ax.get_children() if each.get_label() == label)
    return found


def heights(ax, label):
    return labelled(ax, label).get_data().values


def residuals(lower):
    return lower.patches[0].get_data().values


def words(ax):
    return {each.get_text() for each in ax.figure.findobj(Text)}


def with_signal(edges, background, signal):
    total = background + signal
    return Shown(bs.Spectrum(edges, total), background, total, {"Signal": signal})


def two_peaks(seed=0):
    """On a background that spans one decade, but for an empty bin at its threshold."""
    edges = np.linspace(100, 200, 101)
    background = 3000 * np.exp(-np.arange(100) / 45) * np.minimum(np.arange(100) / 4, 1)
    peaks = [n * np.diff(ndtr((edges - mass) / 2)) for mass, n in ((130, 6000), (170, 3000))]
    counts = np.random.default_rng(seed).poisson(background + sum(peaks))
    return bs.Spectrum(edges, counts, unit="GeV"), background


@pytest.mark.parametrize("panel", ["significance", "subtracted"])
@pytest.mark.parametrize("mass", [None, 130, 150, 170])
def test_the_background_holds_no_peak_and_each_peak_has_its_own_colour(mass, panel):
    data, background = two_peaks()
    if mass is None:
        found = bs.search(data, 0.014, toys=10, rng=0)
    else:
        found = bs.extract(data, bs.Gaussian(mass, 2 / mass))
    upper = panels(found, panel=panel)[0]
    assert heights(upper, "B of the S+B fit")[10:] == pytest.approx(background[10:], rel=0.1)
    peaks = [each for each in upper.patches if " at " in str(each.get_label())]
    masses = sorted(round(float(each.get_label().split()[-2])) for each in peaks)
    modelled = {round(each.mass) for each in found.background.peaks}
    assert masses == sorted(modelled | {130, 170, mass or 130})
    assert len({each.get_facecolor() for each in peaks}) == len(peaks)


def test_the_further_peaks_of_a_search_on_a_function_are_named_too():
    data, background = two_peaks()
    found = bs.search(
        data.restrict(110, 200), 0.014, background=bs.ExpPolynomial(2), toys=10, rng=0
    )
    upper = panels(found, panel="subtracted")[0]
    assert heights(upper, "B of the S+B fit") == pytest.approx(background[10:], rel=0.05)
    assert labelled(upper, f"Peak at {found.others[0].mass:.5g} GeV")


def test_the_rival_that_the_verdict_names_is_drawn():
    found = bs.search(DATA, 0.04, toys=10, rng=0)
    rival = np.linspace(5000, 100, len(DATA))
    named = replace(found, rival="a step", rival_background=rival)
    assert heights(panels(named)[0], "Rival: a step") == pytest.approx(rival)
    unnamed = replace(found, rival="", rival_background=None)
    assert not any("Rival" in word for word in words(panels(unnamed)[0]))


def test_the_lower_panel_can_show_the_residuals_of_the_whole_fit():
    found = bs.search(two_peaks()[0], 0.014, toys=10, rng=0)
    assert np.sort(residuals(panels(found)[1])[[29, 69]])[0] > 10
    upper, lower = panels(found, panel="residuals")
    assert "Against the whole fit" in words(upper)
    assert residuals(lower).std() == pytest.approx(1, abs=0.25)


def test_the_axis_is_linear_below_two_decades_unless_one_chooses():
    flat, steep = bs.GaussianProcess().fit(two_peaks()[0]), bs.Dijet(3).fit(bs.demo_spectrum(0))
    for fit, default in (flat, "linear"), (steep, "log"):
        scales = [panels(fit, y_scale=each)[0].get_yscale() for each in (None, "linear", "log")]
        assert scales == [default, "linear", "log"]


def test_residuals_are_against_the_fit_without_the_signal():
    found = bs.extract(bs.demo_spectrum(0, rng=3).restrict(600, 1600), bs.Gaussian(640, 0.06))
    assert np.abs(found.joint_background - found.background.expected).max() > 20
    upper, lower = panels(found)
    assert heights(upper, "Background-only fit") == pytest.approx(found.background.expected)
    assert np.abs(residuals(lower)).max() < 3


def test_the_dijets_show_no_bin_at_three_sigma(shared_data):
    data = bs.read_spectrum(shared_data / "spectra" / "atlas_dijet_37fb.csv", column="count")
    for found in bs.search(data, 0.05, toys=10, rng=0), bs.extract(data, bs.Gaussian(1200, 0.05)):
        assert np.abs(residuals(panels(found)[1])).max() < 2.5


def test_residuals_beside_a_peak_say_what_they_are_against():
    found = bs.search(DATA, 0.04, toys=10, rng=0)
    upper, lower = panels(found)
    assert "Against B of the S+B fit" in words(upper)
    assert heights(upper, "B of the S+B fit") == pytest.approx(found.joint_background)
    lower = panels(found, panel="subtracted")[1]
    assert lower.lines[0].get_ydata() == pytest.approx(DATA.values() - found.joint_background)
    assert lower.patches[1].get_data().values == pytest.approx(found.joint_signal)


def test_a_veto_shows_its_data_and_a_blinded_range_none():
    data = DATA.veto(800, 1000).blind(1200, 1300)
    upper, lower = panels(bs.Dijet(3).fit(data))
    assert upper.lines[0].get_xdata().tolist() == data.centres[~data.blinded].tolist()
    assert not residuals(lower)[~data.usable].any()
    assert labelled(upper, "Vetoed").get_hatch()
    assert not labelled(upper, "Blinded").get_hatch()
    subtracted = panels(bs.Dijet(3).fit(data), panel="subtracted")[1]
    assert subtracted.lines[0].get_xdata().tolist() == data.centres[data.usable].tolist()


def crosses(line, mass):
    x, y = line.get_xydata().T
    return bool(((x[:-1] < mass) & (x[1:] > mass) & np.isfinite(y[:-1] + y[1:])).any())


def test_curves_break_at_a_veto_and_between_ranges():
    signals = [bs.Gaussian(mass, 0.03) for mass in (700, 750, 1100, 1150)]
    limits = bs.limits(DATA, signals, veto=[(800, 1000)])
    ranges = [(700, 1200), (1240, 1500)]
    found = bs.search(DATA, 0.03, veto=[(800, 1000)], mass_range=ranges, toys=10, rng=0)
    for result, kind in (limits, "limits"), (limits, "local p"), (found, "local p"):
        line = panels(result, kind)[0].lines[0]
        assert [crosses(line, mass) for mass in (725, 900, 1125, 1220)] == [1, 0, 1, 0]
    drawn = panels(limits, "local p")[0].lines[0].get_ydata()
    assert drawn[np.isfinite(drawn)] == pytest.approx(np.minimum(limits.local_p, 0.5))


def test_limits_join_no_masses_far_apart_and_skip_a_vetoed_width():
    signals = [bs.Gaussian(mass, 0.02) for mass in (700, 720, 740, 1400, 1420, 1440)]
    signals += [bs.Gaussian(900, width) for width in (0.02, 0.05)]
    assert not crosses(panels(bs.limits(DATA, signals[:6]))[0].lines[0], 1000)
    assert list(bs.limits(DATA, signals, veto=[(800, 1000)]).plots()) == ["limits", "local p"]


def test_known_peaks_are_background():
    found = bs.search(DATA, 0.04, known=[bs.Gaussian(900, 0.04)], toys=10, rng=0)
    upper, lower = panels(found)
    known = labelled(upper, "of which known peaks").get_data()
    assert known.values == pytest.approx(heights(upper, "Background-only fit"))
    assert (known.values - known.baseline).sum() == pytest.approx(1000, abs=300)
    assert np.abs(residuals(lower)).max() < 3.5
    assert np.isnan(heights(upper, "±1σ"))[[0, 15, -1]].tolist() == [False, True, False]


def test_residuals_allow_for_the_errors_of_a_template():
    rng, edges = np.random.default_rng(0), np.linspace(100, 300, 201)
    data, template = (bs.Spectrum(edges, rng.poisson(9e3 * np.exp(-edges[1:] / 90))) for _ in "ab")
    upper, lower = panels(bs.GaussianProcess(template=template).fit(data))
    assert residuals(lower).std() == pytest.approx(1, abs=0.12)
    assert heights(upper, "Template, scaled") == pytest.approx(template.values(), rel=0.02)


def test_a_dip_is_drawn_below_the_background():
    shape = bs.Interference(1000, 0.03, 0.05, 1.2)
    smooth = bs.Dijet(3).fit(bs.demo_spectrum(0).restrict(600, 1600)).expected
    data = DATA.with_values(np.round(smooth + 2000 * shape.in_bins(DATA.edges)))
    upper = panels(bs.extract(data, shape, background=smooth))[0]
    assert np.nanmin(heights(upper, "S+B fit") - smooth) < -50


@pytest.mark.parametrize("bins", [2000, 100_000])
def test_many_bins_are_merged_without_losing_a_peak(bins):
    edges = np.linspace(0, 1000, bins + 1)
    background, signal = np.full(bins, 2e4 / bins), 500 * np.diff(ndtr((edges - 500) / 2))
    shown = with_signal(edges, background, signal)
    merged = shown.for_display(PlotStyle())
    assert 0.8 < merged.spectrum.widths[0] <= 2
    assert merged.spectrum.values().sum() == pytest.approx(20_500)
    assert len(shown.for_display(PlotStyle(rebin=1)).spectrum) == bins


def test_uneven_bins_show_events_per_unit_mass_on_a_logarithmic_axis():
    edges = np.geomspace(1.2, 150, 61)
    data = bs.Spectrum(edges, np.round(1e5 * np.diff(edges)), unit="GeV")
    upper = panels(bs.ExpPolynomial(2).fit(data))[0]
    assert (upper.get_xscale(), upper.get_ylabel()) == ("log", "Events / GeV")
    assert upper.lines[0].get_ydata() == pytest.approx(1e5, rel=1e-3)


def channel(bins, density, events, low=100, high=160):
    """Flat, with exactly its expected events."""
    edges = np.linspace(low, high, bins + 1)
    background, signal = density * np.diff(edges), events * np.diff(ndtr((edges - 125) / 2))
    return with_signal(edges, background, signal)


def test_weights_are_purities_and_keep_the_signal():
    channels = [channel(600, 10, 50), channel(450, 1000, 200), channel(100, 5, 0)]
    weights = channel_weights(channels, 125, 2)
    purities = [0.6827 * s / (0.6827 * s + 4 * b) for b, s in ((10, 50), (1000, 200))]
    assert weights[0] / weights[1] == pytest.approx(purities[0] / purities[1], rel=1e-3)
    assert weights[2] == 0
    assert weighted_sum(channels, weights).signal.sum() == pytest.approx(250)


@given(st.lists(st.tuples(st.integers(8, 90), st.floats(80, 110), st.floats(0.1, 3)), min_size=1))
def test_a_sum_of_flat_channels_is_flat_whatever_their_bins(settings):
    channels = [channel(bins, 7, 0, low) for bins, low, _ in settings]
    weights = np.array([weight for *_, weight in settings])
    total = weighted_sum(channels, weights)
    assert total.spectrum.values() / total.spectrum.widths == pytest.approx(7 * weights.sum(), 1e-5)
    assert total.background == pytest.approx(total.spectrum.values())


def test_the_sum_has_the_spread_that_its_errors_say():
    rng, (fine, coarse) = np.random.default_rng(0), (channel(70, 50, 0), channel(30, 400, 0))
    pulls = []
    for _ in range(100):
        toys = [
            Shown.of(each.spectrum.with_values(rng.poisson(each.background)), each.background)
            for each in (fine, coarse)
        ]
        total = weighted_sum(toys, np.array([3, 0.5]))
        pulls.append((total.spectrum.values() - total.background) / total.bars().mean(axis=0))
    assert np.std(pulls) == pytest.approx(1, abs=0.05)


def test_the_main_plot_of_channels_shows_each_and_their_sum():
    spectra = {"fine": DATA, "coarse": bs.demo_spectrum(rng=1).restrict(700, 1600).rebin(3)}
    found = bs.extract(spectra, bs.Gaussian(900, 0.04))
    axes = panels(found)
    assert axes[0].get_ylabel() == "S/(S+B) weighted events / 60 GeV"
    for ax, data in zip(axes[1:3], spectra.values(), strict=True):
        assert ax.lines[0].get_ydata() == pytest.approx(data.values())
    assert {word.split(",")[0] for word in words(axes[0]) if ", weight" in word} == {*spectra}
