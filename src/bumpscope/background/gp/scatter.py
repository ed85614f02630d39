"""Stretches of bins that scatter more than their errors allow."""

from __future__ import annotations

import numpy as np
from scipy.ndimage import maximum_filter1d, median_filter

from bumpscope.arrays import FloatArray
from bumpscope.background.gp.bins import Bins
from bumpscope.background.gp.candidate import Candidate
from bumpscope.counting import roughness

# A stretch has at least this many bins, starts at one of at most this many places, and must gain
# this much log likelihood.
_SHORTEST, _PLACES, _PRICE = 12, 60, 6.0
# With fewer entries, a squared residual is too skewed to measure a variance.
_ENTRIES = 5
_WINDOW = 61
# The median of the square of a normal variable.
_MEDIAN = 0.455


def rough_scatter(bins: Bins) -> FloatArray:
    """Each variance's factor before any fit, from the median roughness. Tuning starts from it."""
    full = np.flatnonzero(bins.entries >= _ENTRIES)
    if len(full) < 2 * _SHORTEST:
        return np.ones(len(bins))
    logs = np.log(bins.values[full] / bins.sizes[full])
    squares = roughness(bins.centres[full], logs, (bins.entries * bins.effective)[full]) ** 2
    typical = median_filter(squares, min(_WINDOW, len(squares)), mode="reflect") / _MEDIAN
    # The median of so few differences reaches 4 by chance.
    return np.interp(np.arange(len(bins)), full[2:-2], np.where(typical > 4, typical, 1))


def fitted_scatter(fitted: Candidate, bins: Bins, merged: float = 1.0) -> FloatArray:
    """Each variance's factor in `bins`, from the best division of a fit's residuals.

    Groups of `merged` bins each were cut finest where those fluctuate most, and pay for that.
    """
    means, scatter = fitted.point.expected / bins.weights, np.ones(len(bins))
    full = np.flatnonzero(bins.used & (means >= _ENTRIES))
    if len(full) < _SHORTEST:
        return scatter
    squares = 4 * (np.sqrt(np.maximum(bins.entries, 0) + 3 / 8) - np.sqrt(means + 1 / 8)) ** 2
    squares /= fitted.point.shrinking**2
    free = 1 - np.vecdot(fitted.hat, fitted.hat)
    cuts = np.linspace(0, len(full), min(2 * len(full) // _SHORTEST, _PLACES) + 1).astype(int)
    chi2, ndf = (np.append(0, each[full].cumsum())[cuts] for each in (squares, free))
    ndf = np.maximum(ndf - ndf[:, None], 1)
    ratios = np.maximum((chi2 - chi2[:, None]) / ndf, 1)
    gains = ndf * (ratios - 1 - np.log(ratios)) / 2 - _PRICE - np.log(merged)
    gains[cuts - cuts[:, None] < _SHORTEST] = -np.inf
    best, starts = np.zeros(len(cuts)), np.zeros(len(cuts), np.int64)
    for end in range(1, len(cuts)):
        totals = best[:end] + np.maximum(gains[:end, end], 0)
        starts[end], best[end] = totals.argmax(), totals.max()
    end, borders = len(cuts) - 1, np.concatenate([[0], full[cuts[1:-1]], [len(bins)]])
    while end:
        if gains[start := starts[end], end] > 0:
            # One standard deviation up, since too small a variance would overstate a peak.
            factor = ratios[start, end] * (1 + np.sqrt(2 / ndf[start, end]))
            scatter[borders[start] : borders[end]] = factor
        end = start
    # The worst bins at the end of a stretch could otherwise pass for a peak beside it.
    return maximum_filter1d(scatter, _SHORTEST + 1)
