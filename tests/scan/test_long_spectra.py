"""Spectra with so many bins that signals are kept in cells, and the far tail samples them."""

import tracemalloc

import numpy as np
import pytest

import bumpscope as bs
from bumpscope.hypotheses.signal_input import as_hypotheses
from bumpscope.likelihood.ratio import joint_fits
from bumpscope.scan import fluctuations
from bumpscope.scan.scanning import Scan
from bumpscope.toys.significance import global_p


def spectrum(count, events=1e6):
    edges = np.linspace(200, 1700, count + 1)
    expected = -events * np.diff(np.exp(-(edges - 200) / 300))
    return bs.Spectrum(edges, np.random.default_rng(0).poisson(expected))


def scan_of(data, width=None):
    return Scan(bs.GaussianProcess().prepare(data), as_hypotheses(data, width))


def test_cells_give_the_significance_of_single_bins():
    scan = scan_of(data := spectrum(3000), [0.01, 0.1])
    grid, likelihood = scan.grid, scan.tuned.likelihood()
    rows = np.argsort(scan.excesses().local_zs)[-12:]
    exact = grid.channels.in_bins([grid.signal(row) for row in rows], grid.masses[rows])
    assert grid.templates.heights.nnz < 0.5 * grid.templates[:].nnz
    assert scan.excesses().local_zs[rows] == pytest.approx(
        joint_fits(likelihood, data.values(), exact)[0], abs=0.15
    )


def test_a_sample_of_the_signals_gives_the_far_tail_of_all(monkeypatch):
    scan = scan_of(spectrum(300))
    statistic, source = scan.statistic, scan.tuned.source()

    def p_value(level):
        aim = statistic.directions(level)
        return global_p(statistic, source, level, toys=1, rng=0, directions=lambda: aim).p

    whole, bound = p_value(5.5), p_value(11.0)
    monkeypatch.setattr(fluctuations, "_MAX_ELEMENTS", 1)
    assert len(statistic.directions(5.5).shifts) < statistic.templates.shape[0] / 20
    assert p_value(5.5) == pytest.approx(whole, rel=0.3)
    assert 0.2 < p_value(11.0) / bound < 2


def test_a_background_that_can_mimic_any_signal_still_bounds_the_p_value():
    data = bs.Spectrum(np.linspace(100, 500, 41), 1000 * (np.arange(40) == 20))
    found = bs.search(data, toys=20, rng=0)
    # At most a hundredth of an event is expected, and one event alone is no such excess.
    assert found.significance.is_bound
    assert found.global_p < found.background.expected.sum() ** 2 / 2


def test_memory_grows_as_the_bins():
    peaks = []
    for count in (1000, 4000):
        tracemalloc.start()
        bs.search(spectrum(count), toys=20, rng=0)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < min(5 * peaks[0], 100e6)
