"""What a validation measures in its toys. With None for their `values`, the toy is the data."""

from __future__ import annotations

import math

import numpy as np
from numpy.random import Generator
from scipy.special import gammaincc, kolmogorov

from bumpscope.arrays import FloatArray
from bumpscope.background.goodness import pearson_chi2
from bumpscope.background.model import Model
from bumpscope.inference.analysis import Analysis
from bumpscope.inference.toy_fits import fit_data, fit_toys
from bumpscope.studies.batches import TOYS, Records
from bumpscope.studies.finders import Finders
from bumpscope.studies.power import Null
from bumpscope.studies.truth import fitted_truth

#: The shapes of one toy's figures in `background_fits`, `own_toys` and `whole_search`.
FITS = {"ks_p": (), "chi2_ndf": (), "z": (), "peak": (2,), "t": (), "window": (2,)}
OWN = {"z": (), "t": (), "fixed_t": (), "fixed_window": (2,)}
WHOLE = {"p": (), "peak": (2,)}
#: The figures of `yield_fits`, each with an entry for every signal.
YIELDS = "events", "error", "inside", "covered"


def background_fits(
    finders: Finders, tuned: Model, values: FloatArray | None, generator: Generator
) -> Records:
    """Goodness of fit and both scans of signal-free toys."""
    toys = tuned.values[None] if values is None else values
    expected, inverse = tuned.refit(toys), tuned.inverse_weights
    sound = np.isfinite(expected.sum(axis=1))
    toys, expected, values = toys[sound], expected[sound], None if values is None else values[sound]
    entries, means = ((each * inverse)[:, inverse > 0] for each in (toys, expected))
    figures = ks_p(entries, means, generator), _reduced_chi2(tuned, toys, expected)
    scans = finders[0].find(tuned, values), finders[1].find(tuned, values, refits=expected)
    records = {name: np.full((len(sound), *shape), np.nan) for name, shape in FITS.items()}
    for name, found in zip(FITS, (*figures, *scans[0].values(), *scans[1].values()), strict=True):
        records[name][sound] = found
    return records


def own_toys(finders: Finders, tuned: Model, values: FloatArray, generator: Generator) -> Records:
    """As many toys of the model's own fit, which give the analyses their p-values."""
    values = tuned.source().draw(generator, len(values))
    z, t = (finder.find(tuned, values)["statistic"] for finder in finders)
    fixed = finders[1].quoted(tuned, values, generator)
    return dict(zip(OWN, (z, t, *fixed.values()), strict=True))


def whole_search(finders: Finders, tuned: Model, _: None, generator: Generator) -> Records:
    """A toy is searched as data are, and held against toys of its own."""
    own = finders[0].find(tuned, tuned.source().draw(generator, TOYS))["statistic"]
    z, interval = finders[0].find(tuned, None).values()
    return {"p": Null(own).p(z, generator.random()), "peak": interval}


def yield_fits(
    fits: Analysis, true: float, tuned: Model, values: FloatArray | None, _: Generator
) -> Records:
    """Each is (toys, signals), and NaN where a fit fails. The toys hold `true` signal events."""
    found = fit_data(fits, tuned, true) if values is None else fit_toys(fits, tuned, values, true)
    inside = (found.low <= true) & (true <= found.high)
    figures = np.array([found.events, found.error, inside, found.covered], float)
    sound = np.isfinite(figures).all(axis=0)
    return dict(zip(YIELDS, np.where(sound, figures, np.nan), strict=True))


def ks_p(entries: FloatArray, means: FloatArray, generator: Generator) -> FloatArray:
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
    inverse, plain = tuned.inverse_weights * ~tuned.masked, tuned.plain()
    fitted = np.hstack([fitted_truth(channel).values() for channel in plain.channels])
    terms = pearson_chi2(*plain.inverse_weights * ~tuned.masked * [plain.values, fitted])[1]
    spent = terms - sum(fit.ndf for fit in tuned.fits)
    each = map(pearson_chi2, values * inverse, expected * inverse)
    return np.array([chi2 / max(terms - spent, 1) for chi2, terms in each])
