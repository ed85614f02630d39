"""Spectra and options on which a measurement could be wrong in silence."""

import numpy as np
import pytest
from click.testing import CliRunner
from iminuit import Minuit
from iminuit.cost import poisson_chi2
from pulls import CASES, EDGES, falling, pulls
from scipy import stats

import bumpscope as bs
from bumpscope.cli.main import main

SMOOTH, SLOPE, PEAK = falling(EDGES, 1e5), bs.ExpPolynomial(1), bs.Gaussian(125, 0.012)


def drawn(expected, edges=EDGES, seed=0):
    return bs.Spectrum(edges, np.random.default_rng(seed).poisson(expected))


def gaussian(edges, mass, sigma):
    return np.diff(stats.norm.cdf(edges, mass, sigma))


@pytest.mark.parametrize(
    "feature", [1, stats.norm.cdf(EDGES[1:], 115, 6)], ids=["plain", "turn-on"]
)
@pytest.mark.parametrize("events", [500, 4000])
def test_a_held_shape_has_one_yield_in_search_extract_and_measure(feature, events):
    data = drawn(SMOOTH * feature + events * PEAK.in_bins(EDGES))
    found = bs.search(data, 0.012, mass_range=(122, 128), toys=20, rng=0)
    shape = bs.Gaussian(found.mass, found.width)
    (ours,) = bs.measure(data, shape, free=()).peaks
    for theirs in found, bs.extract(data, shape):
        assert ours.events == pytest.approx(theirs.events, abs=0.1 * theirs.error)
        assert ours.error == pytest.approx(theirs.error, rel=0.03)
        assert ours.robust_z == pytest.approx(theirs.robust_z, abs=0.1)


@pytest.mark.parametrize("level", [1000, 5000])
@pytest.mark.parametrize("seed", range(2))
def test_a_wide_core_does_not_go_to_the_background_in_silence(seed, level):
    edges = np.linspace(1.78, 1.95, 86)
    peak = 30_000 * gaussian(edges, 1.865, 0.006) + 15_000 * gaussian(edges, 1.865, 0.013)
    data = drawn(level * np.exp(-3 * (edges[1:] - 1.78)) + peak, edges, seed)
    assert bs.measure(data, bs.Gaussian(1.865, 0.004)).goodness.failed
    both = bs.measure(data, [bs.Gaussian(1.865, w) for w in (0.003, 0.008)], common="mass")
    error = both.covariance[np.ix_([0, 3], [0, 3])].sum() ** 0.5
    assert sum(each.events for each in both.peaks) == pytest.approx(45_000, abs=3 * error)
    assert not both.goodness.failed


@pytest.mark.parametrize("background", [None, bs.Bernstein(1)])
@pytest.mark.parametrize("start", [-0.004, 0, 0.003])
def test_a_peak_near_zero_is_measured_as_it_is_far_from_it(start, background):
    edges = np.linspace(-0.2, 0.2, 81)
    data = drawn(200 * (1 - edges[1:]) + 3000 * gaussian(edges, -0.002, 0.015), edges)
    measured = bs.measure(data, bs.Gaussian(start, sigma=0.02), background=background)
    moved = bs.Spectrum(edges + 50, data.values())
    (far,) = bs.measure(moved, bs.Gaussian(50, sigma=0.02), background=background).peaks
    (near,) = measured.peaks
    for name, truth in {"mass": -0.002, "sigma": 0.015, "events": 3000}.items():
        value, error = near.estimate(name)
        assert value == pytest.approx(truth, abs=3 * error)
        assert error == pytest.approx(
            far.estimate(name)[1], rel=0.2 if background is None else 0.01
        )
    assert "σ" in str(measured)


def test_a_template_slides_through_zero():
    edges = np.linspace(-0.2, 0.2, 81)
    data = bs.Spectrum(edges, 200 + 3000 * gaussian(edges, -0.006, 0.018))
    (peak,) = bs.measure(data, bs.Template(gaussian(edges, 0, 0.015)), background=SLOPE).peaks
    assert (peak.mass, peak.sigma, peak.events) == pytest.approx((-0.006, 0.018, 3000), rel=0.02)


@pytest.mark.parametrize(("n", "free"), [(0.8, None), (3, ("mass", "width", "alpha", "n"))])
def test_a_tail_with_a_power_below_one_has_its_yield_in_the_range(n, free):
    edges = np.linspace(2.6, 3.5, 91)
    shares = bs.CrystalBall(3.097, sigma=0.03, alpha=1.8, n=0.8).in_bins(edges)
    data = drawn(50_000 * shares / shares.sum() + 300 * np.exp(2.6 - edges[1:]), edges)
    measured = bs.measure(data, bs.CrystalBall(3.1, 0.01, 1.8, n), free=free, background=SLOPE)
    (peak,) = measured.peaks
    assert peak.events_in_range == pytest.approx(50_000, abs=3 * peak.error_in_range)
    assert 224 < peak.error_in_range < 700
    assert peak.n == pytest.approx(0.8, abs=3 * peak.n_error)
    assert "events in the range" in str(measured)


def test_the_errors_of_a_template_count():
    pulls = []
    for seed in range(60):
        events = np.random.default_rng([1, seed]).normal(125, 2, 1000)
        template = bs.Template(bs.Spectrum(EDGES, np.histogram(events, EDGES)[0]), mass=125)
        data = drawn(SMOOTH / 10 + 5000 * gaussian(EDGES, 125, 2), seed=seed)
        measured = bs.measure(data, template, background=SLOPE)
        (peak,) = measured.peaks
        assert not measured.goodness.failed
        pulls.append([(peak.mass - 125) / peak.mass_error, (peak.events - 5000) / peak.error])
    assert np.sqrt(np.mean(np.square(pulls), axis=0)) == pytest.approx(1, abs=0.3)


def test_simulated_signal_alone_has_its_tails_fitted(tmp_path):
    def cost(p):
        below = stats.crystalball.cdf(EDGES, p[3], p[4], p[1], p[1] * p[2])
        return poisson_chi2(data.values(), p[0] * np.diff(below) + 1e-6)

    data = drawn(2e4 * bs.CrystalBall(130, 0.012, 1.2, 4).in_bins(EDGES))
    start, free = bs.CrystalBall(129, 0.007, 2, 8), ("mass", "width", "alpha", "n")
    measured = bs.measure(data, start, free=free, background="none")
    peer = Minuit(cost, [2e4, 130, 0.012, 1.2, 4]).migrad().hesse()
    for name, value, error in zip(("events", *free), peer.values, peer.errors, strict=True):
        assert measured.peaks[0].estimate(name) == pytest.approx((value, error), abs=0.05 * error)
    assert list(measured.models) == ["none"]
    table = np.column_stack([EDGES[:-1], EDGES[1:], data.values()])
    np.savetxt(
        path := tmp_path / "mc.csv", table, delimiter=",", header="low,high,count", comments=""
    )
    options = (
        "--mass 129 --sigma 1 --low-tail 1.2 4 --background none --constrain sigma 1 --no-plot"
    )
    outcome = CliRunner().invoke(
        main, ["measure", str(path), *options.split(), "--save", str(tmp_path / "m.json")]
    )
    assert outcome.exit_code == 0, outcome.output
    (saved,) = bs.load(tmp_path / "m.json").peaks
    assert saved.events == pytest.approx(data.values().sum(), abs=0.3 * saved.error)


def test_each_channel_has_the_error_that_it_has_alone():
    data = {
        name: drawn(SMOOTH + n * PEAK.in_bins(EDGES), seed=n)
        for name, n in (("ee", 3000), ("μμ", 9000))
    }
    measured = bs.measure(data, PEAK, free=(), background=SLOPE)
    alone = [bs.extract(each, PEAK, background=SLOPE) for each in data.values()]
    assert measured.peaks[0].channel_events == pytest.approx([e.events for e in alone], abs=1)
    assert measured.peaks[0].channel_errors == pytest.approx([e.error for e in alone], rel=0.01)
    assert "events in μμ" in str(measured)


def test_common_and_constrained_parameters_combine_as_measurements_do():
    shapes = [bs.Gaussian(mass, 0.01) for mass in (115, 145)]
    data = drawn(SMOOTH + sum(8000 * each.in_bins(EDGES) for each in shapes))

    def widths(**options):
        peaks = bs.measure(data, shapes, background=SMOOTH, **options).peaks
        return np.array([peak.estimate("width") for peak in peaks])

    def mean(estimates):
        values, errors = np.transpose(estimates)
        return np.average(values, weights=errors**-2), np.sum(errors**-2) ** -0.5

    apart = widths()
    for found in widths(common="width"):
        assert found == pytest.approx(mean(apart), abs=5e-6)
    first, second = widths(constraints=[{"sigma": 115 * 2e-4}, {}])
    assert first == pytest.approx(mean([apart[0], (0.01, 2e-4)]), abs=5e-6)
    assert second == pytest.approx(apart[1], abs=5e-6)
    with pytest.raises(bs.InputError, match="an error above 0"):
        widths(constraints={"width": 0})
    with pytest.raises(bs.InputError, match="constrain it in the first peak"):
        widths(common="width", constraints=[{}, {"width": 1e-4}])


def test_empty_bins_after_the_z_change_nothing(shared_data):
    data = bs.read_spectrum(shared_data / "spectra" / "cms_open_zmumu.csv")
    edges = np.append(data.edges, data.edges[-1] + data.widths[-1] * np.arange(1, 6))
    longer = bs.Spectrum(edges, np.pad(data.values(), (0, 5)))
    z = bs.Voigt(91, sigma=1.3, gamma=2.5)
    plain, padded = (bs.measure(each, z).peaks[0] for each in (data, longer))
    assert padded.events == pytest.approx(plain.events, abs=0.1 * plain.error)


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("cms_x6900", [(6.552, 0.012, 0.124), (6.927, 0.016, 0.122), (7.287, 0.018, 0.095)]),
        ("belle_zb", [(10.61, 0.003, 0.018), (10.655, 0.003, 0.012)]),
    ],
)
def test_published_lines_stay_near_their_starts_or_are_flagged(shared_data, name, lines):
    data = bs.read_spectrum(shared_data / "peaks" / f"{name}.csv")
    measured = bs.measure(data, [bs.Voigt(m, sigma=s, gamma=g) for m, s, g in lines])
    assert measured.background.min() > 0
    for peak, (mass, _, gamma) in zip(measured.peaks, lines, strict=True):
        assert peak.is_weak or (
            abs(peak.mass - mass) < gamma and gamma / 3 < peak.gamma < 3 * gamma
        )
    assert not all(peak.is_weak for peak in measured.peaks)


@pytest.mark.parametrize("seed", range(3))
def test_the_unit_and_the_order_of_the_peaks_change_nothing(seed):
    rng = np.random.default_rng(seed)
    masses, factor = rng.uniform([112, 135], [125, 150]), 10 ** rng.uniform(-3, 3)
    counts = rng.poisson(SMOOTH + sum(5000 * gaussian(EDGES, mass, 1.5) for mass in masses))
    starts = [bs.Gaussian(mass + 1, 0.015) for mass in masses]
    plain = bs.measure(bs.Spectrum(EDGES, counts), starts).peaks
    scaled = [each.changed(factor) for each in starts[::-1]]
    others = bs.measure(bs.Spectrum(factor * EDGES, counts), scaled).peaks[::-1]
    for ours, other in zip(plain, others, strict=True):
        assert other.events == pytest.approx(ours.events, abs=0.05 * ours.error)
        assert other.mass / factor == pytest.approx(ours.mass, abs=0.05 * ours.mass_error)


@pytest.mark.parametrize("background", [None, bs.Bernstein()])
def test_a_shape_with_tails_that_leave_no_background_gives_a_result(background):
    data = drawn(0.05 + 1e6 * gaussian(EDGES, 103, 0.4))
    measured = bs.measure(data, bs.Voigt(102.5, sigma=0.5, gamma=0.5), background=background)
    assert measured.goodness.failed
    assert np.isfinite(measured.correlations).all()


def test_a_peak_that_ends_far_from_its_start_has_a_note():
    data = drawn(SMOOTH + 1e5 * gaussian(EDGES, 125, 3))
    near, far = (bs.measure(data, bs.Gaussian(m, sigma=1), background=SLOPE) for m in (123, 119))
    assert far.peaks[0].mass == pytest.approx(near.peaks[0].mass, abs=1e-3)
    assert "peak 1 ended far from its start" in far.notes[-1]
    assert not near.notes


def test_the_lines_of_a_doublet_are_not_rivalled_by_their_common_tails():
    """Tuning fits those tails by a third, wide peak, which can move into either line's place."""
    assert pulls(CASES["Two overlapping Voigts, default"], 3)[2] == 0
