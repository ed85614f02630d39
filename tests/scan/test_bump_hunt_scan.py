"""The scan against pyBumpHunter and against a plain loop over windows."""

import numpy as np
import pyBumpHunter
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

import bumpscope as bs
from bumpscope.scan.hunt.channels import prepare_scanners
from bumpscope.toys.tables import table_counts

EDGES = np.arange(51.0)
FALLING = 2e4 * np.exp(-EDGES[1:] / 5)


def toy(seed, means=FALLING):
    return np.random.default_rng(seed).poisson(means).astype(float)


def peer_scan(data, background, peer=pyBumpHunter.BumpHunter1D, multi_chan=False, **options):
    hunter = peer(**{"bins": EDGES, "npe": 1, "nworker": 1, "seed": 0} | options)
    hunter.bump_scan(data, background, is_hist=True, multi_chan=multi_chan)
    return hunter


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"mode": "deficit"}, {"mode": "deficit"}),
        ({"step": "half"}, {"scan_step": "half"}),
        ({"step": "full", "width_step": 3}, {"scan_step": "full", "width_step": 3}),
        ({"step": 3}, {"scan_step": 3}),
        ({"normalise": True}, {"use_sideband": True}),
        ({"normalise": True, "sideband_bins": 8}, {"use_sideband": True, "sideband_width": 8}),
    ],
)
def test_windows_and_local_p_match_pybumphunter(ours, theirs):
    background = FALLING * (0.5 if "normalise" in ours else 1)
    for seed in range(8):
        peer = peer_scan(toy(seed), background, width_min=2, width_max=12, **theirs)
        found = bs.bump_hunt(
            bs.Spectrum(EDGES, toy(seed)), background, bins=(2, 12), toys=100, rng=0, **ours
        )
        assert found.interval == (peer.min_loc_ar[0], peer.min_loc_ar[0] + peer.min_width_ar[0])
        assert found.local_p == pytest.approx(peer.min_Pval_ar[0], rel=1e-6)
        assert found.observed - found.expected == pytest.approx(peer.signal_eval)
        assert found.scanned.scale == pytest.approx(peer.norm_scale or 1)
        every = np.sort(np.concatenate(peer.res_ar))
        assert np.exp(found.scanned.log_p) == pytest.approx(every[every < 1], rel=1e-6)


def test_global_p_matches_pybumphunter():
    peer = peer_scan(toy(3), FALLING, width_min=2, width_max=6, npe=4000)
    found = bs.bump_hunt(bs.Spectrum(EDGES, toy(3)), FALLING, bins=(2, 6), toys=200_000, rng=0)
    assert 0.05 < found.global_p < 0.95
    assert found.global_p == pytest.approx(peer.global_Pval, abs=0.025)


def test_two_axes_match_pybumphunter():
    background, edges = np.outer(FALLING[15:27], FALLING[20:29]) / 1e3, [EDGES[:13], EDGES[:10]]
    for seed in range(4):
        data = toy(seed, background)
        sizes = {"width_min": [1, 2], "width_max": [4, 3], "bins": edges}
        peer = peer_scan(data, background, pyBumpHunter.BumpHunter2D, **sizes)
        found = bs.bump_hunt((data, *edges), background, bins=((1, 4), (2, 3)), toys=100, rng=0)
        (x, y), (width, height) = peer.min_loc_ar[0], peer.min_width_ar[0]
        assert (found.interval, found.y_interval) == ((x, x + width), (y, y + height))
        assert found.local_p == pytest.approx(peer.min_Pval_ar[0], rel=1e-6)


@pytest.mark.parametrize("second", [21, 35])
def test_the_statistic_of_channels_matches_pybumphunter(second):
    data = [toy(0), toy(1)]
    data[0][20:23] += 60
    data[1][second : second + 2] += 60
    peer = peer_scan(data, [FALLING] * 2, multi_chan=True, width_max=5, bins=[EDGES] * 2)
    spectra = [bs.Spectrum(EDGES, each) for each in data]
    found = bs.bump_hunt(spectra, [FALLING] * 2, bins=(1, 5), toys=100, rng=0)
    assert found.statistic == pytest.approx(peer.t_ar[0])
    assert (found.statistic > 0) == (second == 21)


def two_sided_p(count, mean, variance):
    if not variance:
        return stats.poisson.sf(count - 1, mean) if count > mean else stats.poisson.cdf(count, mean)
    entries, share = mean**2 / variance, variance / (mean + variance)
    if count > mean:  # The binomial test of the count against the background's entries.
        return special.betainc(count, entries + 1, share)
    return special.betaincc(count + 1, entries, share)


def test_a_sampled_background_gives_the_binomial_test():
    found = bs.bump_hunt(bs.Spectrum([0, 1], [14]), bs.Spectrum([0, 1], [5 / 3], [5 / 9]), rng=0)
    assert found.local_p == pytest.approx(stats.binomtest(14, 19, 1 / 4, "greater").pvalue)


@pytest.mark.parametrize("uncertainty", [0, 0.5])
@pytest.mark.parametrize("veto", [False, True])
def test_veto_and_uncertainty_match_a_plain_loop(veto, uncertainty):
    data, variances = toy(5), uncertainty * FALLING
    data[20:27] += 90

    def p(low, high):
        return two_sided_p(*(each[max(low, 0) : high].sum() for each in (data, FALLING, variances)))

    def passes(low, high):
        half = max((high - low) // 2, 1)
        return (low == 0 or p(low - half, low) > 1e-3) and (
            high == 50 or p(high, high + half) > 1e-3
        )

    windows = [(x, x + w) for w in range(1, 5) for x in range(51 - w)]
    best = min((w for w in windows if not veto or passes(*w)), key=lambda w: p(*w))
    background = bs.Spectrum(EDGES, FALLING, variances)
    found = bs.bump_hunt(
        bs.Spectrum(EDGES, data), background, bins=(1, 4), mode="both", veto=veto, toys=100, rng=0
    )
    assert found.interval == best
    assert found.local_p == pytest.approx(p(*best), rel=1e-6, abs=0)
    assert (found.local_z < 4) == veto


def scanner_of(histogram, background, **options):
    return prepare_scanners(histogram, background, are_expected=True, **options)[""]


@given(
    top=st.floats(-3, 13),
    fall=st.floats(0, 20),
    height=st.sampled_from([1, 1, 4]),
    mode=st.sampled_from(["excess", "deficit", "both"]),
    widest=st.integers(1, 24),
)
def test_screened_toys_equal_the_full_scan(top, fall, height, mode, widest):
    means = np.logspace(top, top - fall, 24)
    plane = (means.reshape(-1, height), EDGES[: 24 // height + 1], EDGES[: height + 1])
    scanner = scanner_of(plane, None, mode=mode, bins=(1, widest))
    best, winners = scanner.sample(np.random.default_rng(0), 1000)
    toys = next(table_counts(np.random.default_rng(0), means, 1000))
    full, full_winners = scanner.best(toys)
    assert np.allclose(best, full, rtol=1e-6)
    if top - fall > -6:  # Emptier bins make windows differ by rounding alone.
        assert np.mean(winners == full_winners) > 0.99
    unpruned = [scanner.windows(each).statistics.max() for each in toys[:20]]
    assert full[:20] == pytest.approx(unpruned)


@given(st.floats(-2, 4), st.floats(-4, 2))
def test_pruning_keeps_the_best_window_of_an_uncertain_background(log_mean, log_dispersion):
    means = np.logspace(log_mean, log_mean - 2, 50)
    background = bs.Spectrum(EDGES, means, means**2 * 10**log_dispersion)
    scanner = scanner_of(background, background, mode="both", bins=(1, 3))
    toys = scanner.source.draw(np.random.default_rng(0), 40)
    assert scanner.best(toys)[0] == pytest.approx(
        [scanner.windows(each).statistics.max() for each in toys]
    )


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({"widths": (30, 200)}, lambda low, high: 30 <= high - low <= 200),
        (
            {"relative_widths": (0.1, 0.3)},
            lambda low, high: 0.1 <= 2 * (high - low) / (high + low) <= 0.3,
        ),
        ({"tail": True}, lambda low, high: high == 2600),
    ],
)
def test_windows_by_mass_and_tails(options, wanted):
    edges = 100 + EDGES**2
    boxes = scanner_of(bs.Spectrum(edges, FALLING), None, **options).boxes
    every = [(low, high) for low in edges for high in edges if low < high]
    assert sorted(map(tuple, edges[boxes[:, :2]])) == [pair for pair in every if wanted(*pair)]


def test_default_windows_of_a_long_spectrum_stay_few():
    boxes = scanner_of(bs.Spectrum(np.arange(2001), np.ones(2000)), None).boxes
    widths = np.unique(boxes[:, 1] - boxes[:, 0])
    assert len(boxes) <= 250_000
    assert list(widths[:19]) == list(range(2, 21))
    assert 950 <= widths[-1] <= 1000
