"""What a validation measures in a batch of toys, besides what its two searches find."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from scipy.special import gammaincc, kolmogorov

from bumpscope.arrays import FloatArray
from bumpscope.background.goodness import pearson_chi2
from bumpscope.background.model import Model
from bumpscope.inference.toy_fits import fit_toys
from bumpscope.studies.batches import FIT_ERRORS, Records
from bumpscope.studies.finders import PeakFinder, WindowFinder
from bumpscope.studies.placement import Placement
from bumpscope.studies.power import Null
from bumpscope.studies.truth import fitted_truth

#: The shapes of one toy's figures in `background_fits`, `own_toys` and `whole_search`.
FITS = {"ks_p": (), "chi2_ndf": (), "z": (), "peak": (2,), "t": (), "window": (2,)}
OWN = {"z": (), "t": (), "fixed_t": (), "fixed_window": (2,)}
WHOLE = {"p": (), "peak": (2,)}
#: The figures of `yield_fits`, each with an entry for every signal.
YIELDS = "events", "error", "inside", "covered"

# The toys behind the global p of one whole search. Flatness needs no more.
_TOYS_IN_A_SEARCH = 200


def background_fits(
    peaks: PeakFinder,
    windows: WindowFinder,
    tuned: Model,
    values: FloatArray,
    generator: np.random.Generator,
) -> Records:
    """Goodness of fit and both scans of signal-free toys."""
    expected, inverse = tuned.refit(values), tuned.inverse_weights
    sound = np.isfinite(expected.sum(axis=1))
    values, expected = values[sound], expected[sound]
    entries, means = ((each * inverse)[:, inverse > 0] for each in (values, expected))
    figures = ks_p(entries, means, generator), _reduced_chi2(tuned, values, expected)
    scans = peaks.find(tuned, values), windows.find(tuned, values, refits=expected)
    records = {name: np.full((len(sound), *shape), np.nan) for name, shape in FITS.items()}
    for name, found in zip(FITS, (*figures, *scans[0].values(), *scans[1].values()), strict=True):
        records[name][sound] = found
    return records


def own_toys(
    peaks: PeakFinder,
    windows: WindowFinder,
    tuned: Model,
    values: FloatArray,
    generator: np.random.Generator,
) -> Records:
    """The toys that give the analyses their p-values."""
    z, t = (finder.find(tuned, values)["statistic"] for finder in (peaks, windows))
    return dict(zip(OWN, (z, t, *windows.quoted(tuned, values, generator).values()), strict=True))


def whole_search(
    peaks: PeakFinder, tuned: Model, _: FloatArray, generator: np.random.Generator
) -> Records:
    """A toy is searched as data are, and held against toys of its own."""
    own = peaks.find(tuned, tuned.source().draw(generator, _TOYS_IN_A_SEARCH))["statistic"]
    z, interval = peaks.observed(tuned).values()
    return {"p": Null(own).p(z, generator.random()), "peak": interval}


def yield_fits(
    signals: Sequence[Placement],
    injected: float,
    tuned: Model,
    values: FloatArray,
    _: np.random.Generator,
) -> Records:
    """Each is (toys, signals). The toys hold `injected` events of the signal."""
    table, tuned = np.full((len(YIELDS), len(values), len(signals)), np.nan), tuned.freed()
    for column, each in enumerate(signals):
        with suppress(*FIT_ERRORS):
            fits = fit_toys(
                tuned, each.signal, values, limits=False, true_events=injected, shares=each.parts
            )
            inside = (fits.low <= injected) & (injected <= fits.high)
            figures = np.array([fits.events, fits.error, inside, fits.covered], float)
            sound = fits.converged & np.isfinite(figures).all(axis=0)
            table[:, :, column] = np.where(sound, figures, np.nan)
    return dict(zip(YIELDS, table, strict=True))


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


def _reduced_chi2(tuned: Model, values: FloatArray, expected: FloatArray) -> FloatArray:
    inverse = tuned.inverse_weights * ~tuned.masked
    fitted = np.hstack([fitted_truth(channel).values() for channel in tuned.channels])
    spent = pearson_chi2(tuned.values * inverse, fitted * inverse)[1] - sum(
        f.ndf for f in tuned.fits
    )
    each = map(pearson_chi2, values * inverse, expected * inverse)
    return np.array([chi2 / max(terms - spent, 1) for chi2, terms in each])
