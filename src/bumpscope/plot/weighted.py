"""The sum of several channels, each weighted by S/(S+B) under the signal."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtr

from bumpscope.arrays import FloatArray
from bumpscope.plot.bins import Shown
from bumpscope.spectrum import Spectrum

_CORE = ndtr([-1, 1])


def channel_weights(channels: Sequence[Shown], mass: float, sigma: float) -> FloatArray:
    """S/(S+B) in the central 68% of each one's signal, scaled to leave their sum as it is.

    Only what lies within five `sigma` of `mass` counts as the signal, and a dip counts as a peak.
    """
    sizes, purities = np.zeros((2, len(channels)))
    for index, shown in enumerate(channels):
        spectrum = shown.spectrum
        near = spectrum.overlapping(mass - 5 * sigma, mass + 5 * sigma)
        summed = _cumulative(np.where(near, np.abs(shown.signal), 0))
        if size := summed[-1]:
            core = np.interp(_CORE * size, summed, spectrum.edges)
            under = np.ptp(np.interp(core, spectrum.edges, _cumulative(shown.background)))
            sizes[index], purities[index] = size, 1 / (1 + under / (np.ptp(_CORE) * size))
    if not purities.any():
        return np.ones(len(channels))
    return purities * sizes.sum() / (purities @ sizes)


def weighted_sum(channels: Sequence[Shown], weights: FloatArray) -> Shown:
    """In the bins of the coarsest channel, over the range that all with a weight share.

    A bin that straddles an edge is shared out by its overlap, for the data and the fit alike.
    """
    pairs = [(each, weight) for each, weight in zip(channels, weights, strict=True) if weight]
    edges = _common_edges([each.spectrum.edges for each, _ in pairs])
    parts = [(each, weight * _overlaps(edges, each.spectrum.edges)) for each, weight in pairs]
    values = sum(part @ each.spectrum.values() for each, part in parts)
    variances = sum(part**2 @ each.spectrum.variances() for each, part in parts)
    blinded, vetoed = (
        sum(part @ getattr(each.spectrum, name) for each, part in parts) > 0
        for name in ("blinded", "vetoed")
    )
    curves: dict[str, Any] = defaultdict(int)
    peaks: dict[str, Any] = defaultdict(int)
    for each, part in parts:
        for name, curve in each.curves().items():
            if name == "errors":  # Those of different channels are independent.
                curves[name] = np.hypot(curves[name], part @ curve)
            elif name != "template":
                curves[name] += (part**2 if name == "noise" else part) @ curve
        for name, events in each.peaks.items():
            peaks[name] += part @ events
    first = pairs[0][0]
    names: dict = {"label": first.spectrum.label, "unit": first.spectrum.unit}
    spectrum = Spectrum(edges, values, variances, blinded=blinded, vetoed=vetoed, **names)
    return replace(first, spectrum=spectrum, peaks=peaks, features=(), template=None, **curves)


def _cumulative(events: FloatArray) -> FloatArray:
    return np.append(0, np.cumsum(events))


def _common_edges(every: Sequence[FloatArray]) -> FloatArray:
    """Where the channels share no whole bin, the sum spans them all."""
    low, high = max(edges[0] for edges in every), min(edges[-1] for edges in every)
    slack = 1e-9 * abs(high - low)
    inside = [edges[(edges >= low - slack) & (edges <= high + slack)] for edges in every]
    if len(coarsest := min(inside, key=len)) > 1:
        return coarsest
    ends = np.array([edges[[0, -1]] for edges in every])
    return np.linspace(ends.min(), ends.max(), min(map(len, every)))


def _overlaps(new: FloatArray, old: FloatArray) -> csr_array:
    """(new bins, old bins): the share of each old bin that lies in each new one."""
    cuts = np.union1d(new, old)
    cuts = cuts[(cuts >= max(new[0], old[0])) & (cuts <= min(new[-1], old[-1]))]
    rows, columns = (np.searchsorted(edges, cuts[:-1], "right") - 1 for edges in (new, old))
    shares = np.diff(cuts) / np.diff(old)[columns]
    return csr_array(
        (np.where(shares > 1e-6, shares, 0), (rows, columns)), (len(new) - 1, len(old) - 1)
    )
