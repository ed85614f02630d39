"""Peaks that are part of a model, and how they join its background while a signal is tested."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from bumpscope.arrays import FloatArray
from bumpscope.background.fit import Component
from bumpscope.likelihood.basis import Basis
from bumpscope.likelihood.peaks import Peak

#: A signal whose shape is correlated this much with a peak's is that peak. Two equal Gaussians are,
#: up to 1.2 sigmas apart, and so are two at one mass whose widths differ by less than 3.8 times.
SAME = 0.7
# No rival is worth naming that leaves a peak this significance.
_BEYOND_DOUBT = 6.0


@dataclass(frozen=True, eq=False)
class FittedPeak(Peak):
    """It puts `expected` events into the bins, and its Gaussian core has the shape `core`.

    The logarithm of `expected` changes by `columns` (bins, coefficients) times coefficients with
    unit Gaussian priors, which are now at `coefficients`. The best model without the peak, which
    `rival` describes, leaves it a significance of at most `ceiling`. A known resonance has its
    `number` in the user's list.
    """

    expected: FloatArray
    core: FloatArray
    columns: FloatArray
    coefficients: FloatArray
    ceiling: float = math.inf
    rival: str = ""
    number: int | None = None

    def component(self) -> Component:
        kind = "peak with tails" if len(self.coefficients) > 3 else "peak"
        kind = kind if self.number is None else "peak (known)"
        return Component(kind, self.mass, self.width * abs(self.mass), self.expected)

    def padded(self, before: int, after: int) -> FittedPeak:
        """With empty bins for the other channels."""
        ends = before, after
        expected, core = np.pad(self.expected, ends), np.pad(self.core, ends)
        columns = np.pad(self.columns, (ends, (0, 0)))
        return replace(self, expected=expected, core=core, columns=columns)


def with_peaks(basis: Basis, coefficients: FloatArray, peaks: Sequence[FittedPeak]) -> Basis:
    """The sum of a background and peaks, to first order about `coefficients` and their own."""
    background = basis.expected(coefficients)
    total = background + sum(peak.expected for peak in peaks)
    slopes = [basis.slope(background)[:, None] * basis.functions]
    slopes += [peak.expected[:, None] * peak.columns for peak in peaks]
    functions = np.hstack(slopes) / total[:, None]
    fitted = np.concatenate([coefficients, *(peak.coefficients for peak in peaks)])
    precision = np.append(basis.precision, np.ones(len(fitted) - basis.rank))
    return Basis(np.log(total) - functions @ fitted, functions, precision)


def correlations(
    signals: csr_array, peaks: Sequence[FittedPeak], channels: Sequence[slice], weights: FloatArray
) -> FloatArray:
    """(signals, peaks), each in its peak's own channels. `weights` are inverse variances."""
    positive = signals.maximum(0)  # A signed signal stands for the peak under its own.
    found = np.zeros((signals.shape[0], len(peaks)))
    for index, peak in enumerate(peaks):
        own = np.zeros(len(weights))
        for bins in channels:
            own[bins] = weights[bins] * peak.core[bins].any()
        shapes = signals if peak.core.min() < 0 else positive
        sizes = (shapes**2 @ own) * (peak.core**2 @ own)
        found[:, index] = shapes @ (peak.core * own) / np.sqrt(sizes + 1e-300)
    return found


def is_contested(z: float, ceiling: float) -> bool:
    """Whether another background lowers a significance enough to change what one would claim."""
    return bool(ceiling < min(z - 0.5, _BEYOND_DOUBT))
