"""The likeliest ways for the background to fake a signal, which aim the far tail of a search.

Half of the likelihood ratio statistic has the slope g = ln(fit with signal / fit without) in the
counts. So the likeliest counts that reach a given Z satisfy n = μ exp(λg), where g depends on n.
Iterating that finds them, however few the events and whatever the background absorbs.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.special import kl_div, softmax

from bumpscope.arrays import CACHE_ELEMENTS, BoolArray, FloatArray, IntArray, batches
from bumpscope.background.model import Model
from bumpscope.hypotheses.templates import Templates
from bumpscope.likelihood.poisson import Likelihood
from bumpscope.roots import crossing
from bumpscope.toys.blocks import one_blas_thread

_MAX_ELEMENTS, _FEWEST = 4_000_000, 64
_ITERATIONS = 6
_SETTLED_SIGMA = 0.9
_USABLE_Z = 0.7
_MAX_EXPONENT, _MAX_SCALE = 40, 1000
# Further out few of them settle. Those that fall short still bound the p-value.
_MAX_Z = 12.0
# If fewer settle, as in a nearly empty spectrum, they alone would give too small a p-value.
_MOSTLY = 0.5


def likeliest_fluctuations(
    tuned: Model, templates: Templates, penalties: FloatArray, level: float, rows: IntArray
) -> tuple[FloatArray, IntArray]:
    """Changes of the expected events, (changes, bins), that give Z less its penalty = `level`.

    There is one for each of these `rows` of the templates under each form, since a toy may be
    tuned to any of them. With the changes comes the row of each.
    """
    bins, truth, found = templates.shape[1], tuned.source().expected, []
    # Where there are too many, the forms take turns.
    forms = len(tuned.forms)
    stride = min(math.ceil(len(rows) * forms / most_fluctuations(bins)), forms)
    with one_blas_thread():
        for form in range(forms):
            for part in batches(rows[form % stride :: stride], bins, CACHE_ELEMENTS):
                signals, z = templates[part].toarray(), level + penalties[part]
                values, is_reached = 0 * signals, np.zeros(len(part), bool)
                if level < _MAX_Z:
                    values, is_reached = _likeliest(tuned.likelihood(form), truth, signals, z)
                if is_reached.sum() < _MOSTLY * len(part):
                    plain = _short_of(tuned.likelihood(form), truth, signals, z)
                    values, is_reached = np.where(is_reached[:, None], values, plain), z > 0
                found.append((values[is_reached] - truth, part[is_reached]))
    changes, origins = zip(*found, strict=True)
    return np.vstack(changes), np.concatenate(origins)


def most_fluctuations(bins: int) -> int:
    return max(_MAX_ELEMENTS // bins, _FEWEST)


def sampled(penalties: FloatArray, level: float, size: int) -> FloatArray:
    """How many hypotheses each one stands for in a stratified sample, and 0 if it is not in it."""
    chances = softmax(-((min(level, _MAX_Z) + penalties) ** 2) / 2)
    # Evenly spaced picks could keep step with the bins.
    places = (np.arange(size) + np.random.default_rng(0).random(size)) / size
    picks = np.bincount(np.searchsorted(chances.cumsum()[:-1], places), minlength=len(chances))
    return picks / (size * np.maximum(chances, 1e-300))


def _likeliest(
    likelihood: Likelihood, truth: FloatArray, signals: FloatArray, z: FloatArray
) -> tuple[FloatArray, BoolArray]:
    """The counts for each signal, and whether they bring it to its `z`."""
    basis, inverse = likelihood.basis, likelihood.inverse_weights
    signals = signals * (inverse > 0)
    gaussian = z / np.sqrt(likelihood.response(signals)[1])
    yields = gaussian + z**2 / (6 * abs(signals) @ inverse + 1e-30)
    pull = likelihood.response(signals, yields)[0] * yields[:, None]
    absorbed = pull @ basis.functions.T * basis.slope(likelihood.background) / likelihood.background
    values = truth * np.exp(-np.clip(absorbed, -3, 3)) + yields[:, None] * signals
    values = np.maximum(values, 0)  # A dip cannot take more than there is.
    kept, is_kept, rows = values.copy(), np.zeros(len(z), bool), np.arange(len(z))
    for _ in range(_ITERATIONS):
        null = likelihood.maximise(values, quick=True)
        own, half = signals[rows, None], yields[rows, None] / 2
        best = likelihood.maximise(values, own, start=null.coefficients, yields=half, quick=True)
        sound = np.isfinite(null.nll) & np.isfinite(best.nll) & (best.yields[:, 0] > 0)
        if not len(rows := rows[sound]):
            break
        values, without = values[sound], basis.expected(null.coefficients[sound])
        reached = np.sqrt(2 * np.maximum(null.nll[sound] - best.nll[sound], 0))
        fitted = basis.expected(best.coefficients[sound]) + best.yields[sound] * signals[rows]
        slopes = np.log(np.maximum(fitted / without, 1e-100)) * inverse
        target = np.vecdot(slopes, values) + reached * (z[rows] - reached)
        following = _tilted(truth, slopes, inverse, target)
        usable = np.abs(reached - z[rows]) < _USABLE_Z
        moved = 2 * np.sqrt((np.sqrt(following) - np.sqrt(values)) ** 2 @ inverse)
        settled = usable & (moved < _SETTLED_SIGMA)
        kept[rows[usable]] = np.where(settled[:, None], following, values)[usable]
        is_kept[rows[usable]] = True
        going = (reached > 0) & ~settled
        rows, values = rows[going], following[going]
        if not len(rows):
            break
    return kept, is_kept


def _short_of(
    likelihood: Likelihood, truth: FloatArray, signals: FloatArray, z: FloatArray
) -> FloatArray:
    """Counts with too little of each signal to reach its `z`, which are likelier than any that do.

    The signal would have that z on a known background, or is twice that if it still falls short.
    """
    inverse = likelihood.inverse_weights
    signals = signals * (inverse > 0)
    rough = z / np.sqrt(signals**2 @ (inverse**2 / (truth * inverse + 1)))

    def counts(yields: FloatArray, rows: IntArray | slice = slice(None)) -> FloatArray:
        return np.maximum(truth + yields[:, None] * signals[rows], 0)

    def excess(yields: FloatArray, rows: IntArray) -> FloatArray:
        return np.sqrt(2 * np.maximum(kl_div(counts(yields, rows), truth) @ inverse, 0)) - z[rows]

    yields = np.minimum(crossing(excess, rough, rough), _MAX_SCALE * rough)
    null = likelihood.maximise(values := counts(2 * yields))
    best = likelihood.maximise(values, signals[:, None], yields=2 * yields[:, None])
    yields[np.isfinite(best.nll) & (null.nll < best.nll + z**2 / 2)] *= 2
    return counts(yields)


def _tilted(
    truth: FloatArray, slopes: FloatArray, inverse: FloatArray, target: FloatArray
) -> FloatArray:
    """n = μ exp(λg), with λ such that g·n, in effective entries, is `target`."""
    exponents = np.divide(slopes, inverse, out=np.zeros_like(slopes), where=inverse > 0)
    at_truth = slopes @ truth
    wanted = np.maximum(target - at_truth, 1e-30)

    def tilted(scale: FloatArray, rows: IntArray | slice) -> FloatArray:
        return truth * np.exp(np.minimum(scale[:, None] * exponents[rows], _MAX_EXPONENT))

    def excess(scale: FloatArray, rows: IntArray) -> FloatArray:
        """A logarithm, which is nearly linear in λ."""
        gained = np.vecdot(slopes[rows], tilted(scale, rows)) - at_truth[rows]
        return np.log(np.maximum(gained, 1e-30) / wanted[rows])

    ones = np.ones(len(slopes))
    return tilted(np.minimum(crossing(excess, ones, ones), _MAX_SCALE), slice(None))
