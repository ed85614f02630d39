"""The goodness of a hunt's background, taken outside the bumps so that a real one is no failure."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.background.fit import FAILED_P
from bumpscope.background.goodness import Goodness, goodness_of, pearson_chi2
from bumpscope.likelihood.poisson import Likelihood
from bumpscope.scan.hunt.scanner import Scanner, Windows

# Flanks and further bumps are left out only while this share of the cells stays in the test.
_TESTED = 0.5


def goodness_outside_bumps(scanner: Scanner, windows: Windows, scale: float) -> Goodness | None:
    """None if no cell is left to test. `scale` is what side-band normalisation multiplied by.

    It takes the spectrum's own errors, as the hunt does, even where a model has widened them.
    """
    cells, expectation = scanner.grid.cells, scanner.expectation
    values, tuned = cells.values(), expectation.tuned
    used = ~expectation.hidden & (expectation.truth > 0)
    expected = np.where(used, expectation.truth * scale, 1)
    # The events that one entry of an uncertain background stands for.
    own = 0 if expectation.variances is None else expectation.variances * scale**2 / expected
    variances = expected * (cells.weights + own)
    planes = (np.array([values - expected, variances]) * used).reshape(2, -1, scanner.grid.height)
    kept = used & ~_bumps(scanner, windows, _Residuals(*planes)).ravel()
    if tuned is not None:
        kept &= ~tuned.masked
        basis = tuned.holding(tuned.peaks).basis
        if kept.sum() <= np.count_nonzero(basis.precision == 0):
            return None
        return goodness_of(Likelihood.fitted(basis, kept / (cells.weights + own), values), values)
    if not kept.any():
        return None
    if is_scaled := scanner.settings.normalise:
        factor = values[kept].sum() / expected[kept].sum()
        expected, own = expected * factor, own * factor
    # Data and an uncertain background are two samples, whose pooled mean gives the variance.
    spread = cells.weights + own
    pooled = (values * own + expected * cells.weights) / spread**2
    chi2, terms = pearson_chi2((pooled + (values - expected) / spread)[kept], pooled[kept])
    return Goodness.of(chi2, max(terms - is_scaled, 1))


@dataclass(frozen=True)
class _Residuals:
    """(x, y) arrays. A box is the (start, end) of its cells along each axis in turn."""

    excesses: FloatArray
    variances: FloatArray

    def pull(self, box: IntArray) -> float:
        cells = _cells(box)
        return float(self.excesses[cells].sum() / np.sqrt(self.variances[cells].sum() + 1e-300))

    def with_flanks(self, box: IntArray, room: float) -> IntArray:
        """Grown, to at most `room` cells, while the band beside it deviates in the same way."""
        sign, shape, before = np.sign(self.pull(box)), self.excesses.shape, box[:0]
        while not np.array_equal(box, before):
            before = box
            for axis, step in itertools.product((0, 1), (-1, 1)):
                own, edge = slice(2 * axis, 2 * axis + 2), 2 * axis + (step > 0)
                band, grown = box.copy(), box.copy()
                far = box[edge] + step * max(int(np.ptp(box[own])) // 4, 1)
                band[own] = np.clip(sorted([box[edge], far]), 0, shape[axis])
                grown[edge] += step
                if sign * self.pull(band) > 1 and self.excesses[_cells(grown)].size <= room:
                    box = grown
        return box


def _bumps(scanner: Scanner, windows: Windows, residuals: _Residuals) -> BoolArray:
    """The flagged window with its flanks, and any further peaks on a fixed background."""
    bumps = np.zeros(residuals.excesses.shape, bool)
    if (winner := int(windows.best[1][0])) < 0:
        return bumps
    boxes, room = scanner.boxes.astype(np.int64), (1 - _TESTED) * bumps.size
    box = residuals.with_flanks(boxes[winner], room)
    # A deviation that the whole range shows more clearly is a wrong normalisation, not a bump.
    whole = np.array([0, scanner.grid.shape[0], 0, scanner.grid.height])
    if residuals.pull(whole) * np.sign(pull := residuals.pull(box)) > abs(pull):
        return bumps
    # A fitted model has found its own peaks.
    further = (windows.counts > windows.means) & (scanner.expectation.tuned is None)
    further &= windows.statistics > np.log(len(boxes) / FAILED_P)
    while True:
        bumps[_cells(box)] = True
        further &= ((boxes[:, ::2] >= box[1::2]) | (boxes[:, 1::2] <= box[::2])).any(axis=1)
        if not further.any():
            return bumps
        left = room - bumps.sum()
        box = residuals.with_flanks(boxes[np.argmax(windows.statistics * further)], left)
        if bumps[_cells(box)].size > left:
            return bumps


def _cells(box: IntArray) -> tuple[slice, slice]:
    return slice(box[0], box[1]), slice(box[2], box[3])
