"""The pseudo-experiments of a validation. Where a fit fails, its figures are NaN."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import numpy as np
from scipy.special import gammaincc, kolmogorov

from bumpscope.arrays import FloatArray
from bumpscope.background.goodness import pearson_chi2
from bumpscope.background.model import Background, Tuned
from bumpscope.inference.toy_fits import fit_toys
from bumpscope.spectrum import Spectrum
from bumpscope.studies.batches import FIT_ERRORS, Records, joined, ready_for
from bumpscope.studies.finders import PeakFinder, WindowFinder, p_values
from bumpscope.studies.placement import Placement
from bumpscope.studies.truth import draw

# The toys behind the global p of one whole search. Flatness needs no more.
_TOYS_IN_A_SEARCH = 200


def background_fits(
    peaks: PeakFinder,
    windows: WindowFinder,
    truth: Spectrum,
    generator: np.random.Generator,
    toys: int,
) -> Records:
    """Goodness of fit and both scans of signal-free toys, and the first toy with its fit."""
    values = draw(truth, generator, toys)
    records = {name: np.full(toys, np.nan) for name in ("ks_p", "chi2_ndf", "z", "t")}
    records |= {name: np.full((toys, 2), np.nan) for name in ("peak", "window")}
    expected = np.full(values.shape, np.nan)
    with suppress(*FIT_ERRORS):
        tuned = peaks.prepare(truth).adapted(values)
        expected = tuned.refit(values)
        sound = np.isfinite(expected).all(axis=1)
        kept, fitted, inverse = values[sound], expected[sound], tuned.inverse_weights
        entries, means = ((each * inverse)[:, inverse > 0] for each in (kept, fitted))
        found = {"chi2_ndf": _reduced_chi2(tuned, kept, fitted)}
        found["ks_p"] = ks_p(entries, means, generator)
        found["z"], found["peak"] = peaks.find(tuned, kept)
        found["t"], found["window"] = windows.find(tuned, kept, fitted * (inverse > 0))
        for name, figures in found.items():
            records[name][sound] = figures
    return records | {"example": np.array([[values[0], expected[0]]])}


def own_toys(
    peaks: PeakFinder,
    windows: WindowFinder,
    truth: Spectrum,
    generator: np.random.Generator,
    toys: int,
) -> Records:
    """The toys that give the analyses their p-values, which come from the model's own fit."""
    records = {name: np.full(toys, np.nan) for name in ("z", "t", "fixed_t")}
    records["fixed_window"] = np.full((toys, 2), np.nan)
    with suppress(*FIT_ERRORS):
        tuned = peaks.prepare(truth)
        values = tuned.source().draw(generator, toys)
        records["fixed_t"], records["fixed_window"] = windows.quoted(tuned, generator, toys)
        records["z"], records["t"] = peaks.find(tuned, values)[0], windows.find(tuned, values)[0]
    return records


def whole_searches(
    peaks: PeakFinder, truth: Spectrum, generator: np.random.Generator, toys: int
) -> Records:
    """Each toy is searched as data are: tuned from scratch, and held against its own toys."""
    p, intervals = np.full(toys, np.nan), np.full((toys, 2), np.nan)
    for row, values in enumerate(draw(truth, generator, toys)):
        with suppress(*FIT_ERRORS):
            tuned = peaks.prepare(truth.with_values(values))
            if tuned.fit.converged:
                own = peaks.quoted(tuned, generator, _TOYS_IN_A_SEARCH)[0]
                (z,), (intervals[row],) = peaks.observed(tuned)
                p[row] = p_values(z, own, generator.random())
    return {"p": p, "peak": intervals}


def yield_fits(
    model: Background,
    expected: Spectrum,
    signals: Sequence[Placement],
    injected: float,
    generator: np.random.Generator,
    toys: int,
) -> Records:
    """Each is (toys, signals). `expected` holds `injected` events of the signal."""
    return _yields(model, expected, signals, injected, draw(expected, generator, toys))


def whole_yield_fits(
    model: Background,
    expected: Spectrum,
    signals: Sequence[Placement],
    injected: float,
    generator: np.random.Generator,
    toys: int,
) -> Records:
    """`yield_fits`, with each toy tuned from scratch."""
    each = map(expected.with_values, draw(expected, generator, toys))
    return joined([_yields(model, toy, signals, injected, toy.values()[None]) for toy in each])


def ks_p(entries: FloatArray, means: FloatArray, generator: np.random.Generator) -> FloatArray:
    """Kolmogorov and Smirnov's p that the bins' significances are normal, for each toy.

    A count's tail probability is drawn from within its step, so that it is uniform also where bins
    are nearly empty. Without that, a perfect fit to a sparse tail would fail.
    """
    below = np.where(entries > 0, gammaincc(np.maximum(entries, 1e-9), means), 0)
    levels = below + generator.random(entries.shape) * (gammaincc(entries + 1, means) - below)
    root = math.sqrt(entries.shape[1])
    # Stephens' correction makes the limiting distribution good from five bins up.
    return kolmogorov((root + 0.12 + 0.11 / root) * distance_from_flat(levels))


def distance_from_flat(levels: FloatArray) -> FloatArray:
    """The greatest gap between the share of `levels` (..., n) below any x, and x."""
    count = levels.shape[-1]
    gaps = np.sort(levels) - (np.arange(count) + 0.5) / count
    return np.abs(gaps).max(axis=-1) + 0.5 / count


def _yields(
    model: Background,
    tuned_on: Spectrum,
    signals: Sequence[Placement],
    injected: float,
    values: FloatArray,
) -> Records:
    table = np.full((4, len(values), len(signals)), np.nan)

    @cache
    def tuned() -> Tuned:
        return ready_for(model.prepare(tuned_on), values).freed()

    for column, placement in enumerate(signals):
        with suppress(*FIT_ERRORS):
            fits = fit_toys(tuned(), placement.signal, values, limits=False, true_events=injected)
            inside = (fits.low <= injected) & (injected <= fits.high)
            figures = np.array([fits.events, fits.error, inside, fits.covered], float)
            sound = fits.converged & np.isfinite(figures).all(axis=0)
            table[:, :, column] = np.where(sound, figures, np.nan)
    return dict(zip(("events", "error", "inside", "covered"), table, strict=True))


def _reduced_chi2(tuned: Tuned, values: FloatArray, expected: FloatArray) -> FloatArray:
    inverse = tuned.inverse_weights * ~tuned.masked
    spent = pearson_chi2(tuned.values * inverse, tuned.fit.expected * inverse)[1] - tuned.fit.ndf
    each = map(pearson_chi2, values * inverse, expected * inverse)
    return np.array([chi2 / max(terms - spent, 1) for chi2, terms in each])
