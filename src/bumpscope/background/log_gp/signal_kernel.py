"""The recipe's extraction: a local kernel for the signal, added to the background's."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import CACHE_ELEMENTS, BoolArray, FloatArray, batches
from bumpscope.background.log_gp.evidence import maximise
from bumpscope.background.log_gp.rbf import rbf_factor
from bumpscope.background.log_gp.regression import Bounds, LogRegression
from bumpscope.errors import InputError
from bumpscope.spectrum import Spectrum

_AMPLITUDES = (1e-14, 1e3)
# In units of the signal's width: the bounds on l, on the shift of m, and on t.
_LENGTHS, _SHIFT, _WIDTHS = (0.5, 100.0), 0.5, (0.8, 1.25)


@dataclass(frozen=True)
class KernelSplit:
    """Events, (spectra, bins): e^b and e^(s + b) - e^b. `points` are as `evidence` orders them."""

    background: FloatArray
    signal: FloatArray
    points: FloatArray
    converged: BoolArray

    @property
    def events(self) -> FloatArray:
        """The extracted signal of each spectrum."""
        return self.signal.sum(axis=1)


class SignalKernel:
    """S = A exp(-(x - x')² / 2l²) exp(-[(x - m)² + (x' - m)²] / 2t²), with x = ln(mass).

    A and l float, while m and t stay near the signal's ln(`mass`) and `width`.
    """

    def __init__(
        self, spectrum: Spectrum, factors: FloatArray, mass: float, width: float, lengths: Bounds
    ) -> None:
        if not (spectrum.edges[0] < mass < spectrum.edges[-1] and mass > 0):
            raise InputError(f"the mass {mass:g} lies outside {spectrum}")
        if not 0 < width <= 0.5:
            raise InputError(f"width is sigma / mass, above 0 and at most 0.5; got {width}")
        self.lengths = lengths
        self._regression = regression = LogRegression(spectrum, spectrum.usable, factors, lengths)
        offsets, centre = regression.offsets, math.log(mass) - regression.middle
        near = np.exp(-(((offsets - centre) / width) ** 2)) * regression.used
        if near.max() < 0.1:
            raise InputError(
                f"no bin centre outside the blinded and vetoed ranges is near the mass {mass:g}"
            )
        bounds = [
            np.log(_AMPLITUDES),
            np.log(_LENGTHS) + math.log(width),
            centre + np.array([-_SHIFT, _SHIFT]) * width,
            np.log(_WIDTHS) + math.log(width),
        ]
        self.bounds = np.ascontiguousarray(np.hstack([regression.bounds, np.transpose(bounds)]))
        self.nodes = regression.nodes_with(self._shapes(offsets))
        # A climb cannot leave A = 0, so it starts well above the noise.
        amplitude = np.clip(math.log(30 / (regression.precisions @ near)), *bounds[0])
        self._starts = np.array(
            [[amplitude, math.log(ratio * width), centre, math.log(width)] for ratio in (0.8, 5)]
        )

    def split(self, values: FloatArray) -> KernelSplit:
        """Optimise all six parameters for each of `values` (spectra, bins)."""
        parts = map(self._split, batches(values, max(values.shape[1], 200), CACHE_ELEMENTS))
        return KernelSplit(*map(np.concatenate, zip(*parts, strict=True)))

    def _split(self, values: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray, BoolArray]:
        regression = self._regression
        targets, precisions = regression.transform(values)
        starts = np.empty((len(values), len(self._starts), 6))
        starts[..., :2], starts[..., 2:] = regression.solve(values).points[:, None], self._starts
        tried = np.ones(starts.shape[:2], bool)
        points, means, converged = maximise(
            self.nodes, precisions, targets, starts, tried, self.bounds
        )
        logs, bump = means @ self.nodes.functions
        background = np.exp(np.clip(logs - bump, -200, 200))
        points[:, 4] += regression.middle
        return background, np.expm1(bump * regression.used) * background, points, converged

    def _shapes(self, positions: FloatArray) -> FloatArray:
        """Orthonormal functions that span the signal kernel anywhere within its bounds."""
        low, high = self.bounds
        centres, widths = np.linspace(low[4], high[4], 3), np.exp([low[5], high[5]])
        inside = np.abs(positions - centres[1]) < 8 * widths[1]
        factor = rbf_factor(positions[inside], np.array([0, low[3]]), 1e-8)
        envelopes = [
            np.exp(-(((positions[inside] - m) / t) ** 2) / 2) for m in centres for t in widths
        ]
        stacked = np.hstack([envelope[:, None] * factor for envelope in envelopes])
        axes, sizes, _ = np.linalg.svd(stacked, full_matrices=False)
        kept = sizes > 1e-3 * sizes[0]
        shapes = np.zeros((len(positions), np.count_nonzero(kept)))
        shapes[inside] = axes[:, kept]
        return shapes
