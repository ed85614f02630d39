"""What the contents of bins show of how they were filled: their weights, and their scatter."""

from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bumpscope.arrays import FloatArray

# A ratio of variance to value is too noisy to use below this many effective entries.
_ENTRIES_FOR_WEIGHT = 50
# Of the squared fourth difference over its Poisson variance. A Poisson sample's median is 0.45.
SMOOTH = 0.01
# A common factor that chance would give more often than this proves nothing.
_CHANCE = 1e-6
_RUNS = (48, 32, 24, 16, 12, 8, 6)
_SLIGHT = 0.05


def bin_weights(sums: FloatArray, variances: FloatArray) -> FloatArray:
    """Events per effective entry, w, for which w × Poisson(mean / w) overstates no excess.

    It is variance / value, pooled over neighbours where a bin has few entries. Pooling hides a
    heavy event, so a bin with more variance than that ratio explains keeps its own. Then w is such
    that an event which dominates its bin is an excess of 1σ, which is all that it shows.
    """
    pooled = _pooled_weights(sums.clip(0), variances)
    # Negative weights lower the ratio of a bin that is high by chance, so others' must count too.
    pooled = np.maximum(pooled, _running_median(pooled, 5, "edge"))
    ratios = np.divide(variances, sums, out=pooled.copy(), where=(sums > 0) & (variances > 0))
    usual = np.minimum(pooled, _running_median(ratios, 5, "reflect"))
    heavy = np.sqrt((variances - usual * sums).clip(0))
    rest = np.maximum(sums - heavy, usual)
    # The mean at which a Gaussian has the deviance that `heavy` more events on `rest` have.
    step = np.maximum(heavy / rest, 1e-4)
    mean = rest * step**2 / (2 * ((1 + step) * np.log1p(step) - step))
    # Where negative weights cancel, a low sum is chance, and the neighbours tell the mean.
    level = _running_median(sums, 2, "reflect")
    return np.maximum(pooled, np.where(heavy > 0, variances / np.maximum(mean, level), 0))


def _running_median(values: FloatArray, reach: int, ends: Literal["edge", "reflect"]) -> FloatArray:
    return np.median(sliding_window_view(np.pad(values, reach, ends), 2 * reach + 1), axis=1)


def _pooled_weights(values: FloatArray, variances: FloatArray) -> FloatArray:
    """Over the narrowest neighbourhood that has enough entries."""
    index = np.arange(len(values))
    # From the end, or a steep spectrum's tail would be lost in the rounding of the running total.
    summed = np.cumsum(np.pad([values, variances], ((0, 0), (0, 1)))[:, ::-1], axis=1)[:, ::-1]
    weights = np.full(len(values), variances.sum() / values.sum())
    for reach in [*(2 ** np.arange(len(values).bit_length()))[::-1], 0]:
        low, high = np.maximum(index - reach, 0), np.minimum(index + reach + 1, len(values))
        value, variance = summed[:, low] - summed[:, high]
        enough = (value**2 >= _ENTRIES_FOR_WEIGHT * variance) & (variance > 0)
        weights[enough] = variance[enough] / value[enough]
    return weights


def without_slight_negatives(shape: FloatArray) -> FloatArray:
    """A signal's shape, in which negative weights may leave a few per cent of it below 0."""
    return shape.clip(0) if -shape.clip(max=0).sum() <= _SLIGHT * shape.sum() else shape


def roughness(places: FloatArray, logs: FloatArray, entries: FloatArray) -> FloatArray:
    """The fourth divided difference of `logs` in each run of five bins, over its Poisson error.

    A cubic leaves it at 0.
    """
    places, logs, entries = (sliding_window_view(each, 5) for each in (places, logs, entries))
    apart = (places[:, :, None] - places[:, None]) / np.ptp(places, axis=1)[:, None, None]
    stencil = 1 / (apart + np.eye(5)).prod(axis=2)
    return np.vecdot(stencil, logs) / np.sqrt(np.vecdot(stencil**2, 1 / entries))


def scatters(values: FloatArray, edges: FloatArray) -> bool:
    """Whether they jump about as a sample does, where a curve of expected events is smooth."""
    if len(values) < 12 or (filled := sliding_window_view(values, 5).min(axis=1) > 0).sum() < 8:
        return False
    entries = np.where(values > 0, values, 1)
    pulls = roughness(edges[1:] + edges[:-1], np.log(entries / np.diff(edges)), entries)[filled]
    # Noise changes sign in 80% of the steps, and a curve's bends in few.
    return bool(np.median(pulls**2) > SMOOTH and np.mean(np.diff(pulls > 0)) > 0.5)


def common_factor(values: FloatArray) -> tuple[int, int, int] | None:
    """(factor, first bin, last bin) of a run of whole numbers that are all multiples of it."""
    whole = np.where((values == np.rint(values)) & (values < 2**53), values, 1).astype(np.int64)
    filled = np.flatnonzero(whole)
    if len(filled) < _RUNS[-1]:
        return None
    # A long run has a common factor only if the shortest one at its start has.
    shortest = np.gcd.reduce(sliding_window_view(whole[filled], _RUNS[-1]), axis=1)
    candidates = np.flatnonzero(shortest > 1)
    for length in (size for size in _RUNS if size <= len(filled)):
        starts = candidates[candidates <= len(filled) - length]
        runs = sliding_window_view(whole[filled], length)[starts]
        factors = np.gcd.reduce(runs, axis=1)
        distinct = np.count_nonzero(np.diff(np.sort(runs)), axis=1)
        proven = distinct * np.log(factors) > np.log(len(filled) / _CHANCE)
        # Round numbers on a line or a parabola are a curve, typed in.
        proven &= (distinct >= 5) & np.diff(runs, 3).any(axis=1)
        if proven.any():
            start = starts[proven][0]
            return int(factors[proven][0]), int(filled[start]), int(filled[start + length - 1])
    return None
