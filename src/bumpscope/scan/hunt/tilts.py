"""For each window, the most probable way for the background to make it significant.

A window's gap, count less background, is about linear in the counts: a·n. The most probable way to
widen it multiplies the mean of each cell by exp(λa). For a fixed background, a is 1 in the window
and 0 outside. A background that follows the data takes away its own response, H: a = (1 − H)ᵀw.
"""

from __future__ import annotations

import numpy as np
from scipy import special

from bumpscope.arrays import CACHE_ELEMENTS, BoolArray, FloatArray, IntArray, batches
from bumpscope.poisson import z_from_log_p
from bumpscope.roots import crossing
from bumpscope.scan.hunt.scan import Boxes, box_sums
from bumpscope.scan.hunt.scanner import Scanner

_RESPONSE_TOYS = 1024
_WEAKEST_MODE = 0.03
_STEEPEST = 100.0


class Response:
    """How the background follows the counts, in low rank: H = √μ Lᵀ R / √μ.

    `modes` is R / √μ, (rank, cells), and `loads` is each window's sum of L √μ, (rank, windows).
    """

    def __init__(self, scanner: Scanner) -> None:
        self.scanner, source = scanner, scanner.source
        root = np.sqrt(source.means)
        means, variances = scanner.sums(np.array([root**2, source.dispersions * root**4]))
        self.usable, self.gains = means > 1e-100, np.ones(len(means))
        if scanner.settings.normalise:
            outside = 1 - means / source.means.sum()
            self.usable &= outside > 1e-9
            self.gains /= np.where(self.usable, outside, 1)
            left = right = root[None] / np.linalg.norm(root)
        else:
            left, right = _refit_response(scanner)
        self.modes, self.loads = right / np.where(root > 0, root, 1), scanner.sums(left * root)
        self.means = np.where(self.usable, means, 1)
        self.dispersions = variances / self.means**2
        absorbed = np.sum(self.loads * scanner.sums(right * root), axis=0) / self.means
        added = np.sum(self.loads * (right @ right.T @ self.loads), axis=0) / self.means
        spreads = self.gains**2 * np.maximum(1 - 2 * absorbed + added, 0)
        #: The mean of a inside each window, and the variance of a·n that this leaves unexplained.
        self.inside = self.gains * np.maximum(1 - absorbed, 1e-3)
        self.rest = np.maximum(spreads - self.inside**2, 0) * (self.means + variances)
        #: The largest ratio of a gap's true spread to the one that its p-value assumes.
        self.widest_spread = float(np.sqrt(spreads[self.usable].max(initial=1e-6)))


class Tilts:
    """The chosen `windows`, each with one of its `signs`, pushed to each of the `levels` of t.

    `slopes` (λ), `offsets` and `divergences` are (levels, hypotheses). The likelihood of a
    hypothesis over that of the background is exp(λ a·n − offset). One that no count can bring to
    its level has an infinite divergence.
    """

    def __init__(
        self, response: Response, windows: IntArray, signs: FloatArray, levels: FloatArray
    ) -> None:
        scanner = response.scanner
        self.source, self.height, self.modes = scanner.source, scanner.height, response.modes
        self.boxes: Boxes = scanner.boxes[windows]
        self.gains = response.gains[windows]
        self.loads = response.loads[:, windows]
        self.slopes, possible = _solve(response, windows, signs, levels)
        if scanner.is_exact:
            means = response.means[windows]
            self.offsets = means * np.expm1(self.slopes)
            divergences = self.slopes * (means + self.offsets) - self.offsets
        else:
            self.offsets, divergences = self._normalise()
        self.divergences = np.where(possible, divergences, np.inf)

    def projections(self, counts: FloatArray) -> FloatArray:
        """a·n for counts, (toys, cells): (toys, hypotheses)."""
        sums = box_sums(counts, self.height, self.boxes)
        return self.gains * (sums - counts @ self.modes.T @ self.loads) if len(self.modes) else sums

    def means(self, levels: IntArray, hypotheses: IntArray) -> FloatArray:
        """The expected counts under each (level, hypothesis): (toys, cells)."""
        slopes = self.slopes[levels, hypotheses, None] * self._coefficients(hypotheses)
        return self.source.tilted(slopes)[0]

    def _coefficients(self, hypotheses: IntArray) -> FloatArray:
        x, y = np.divmod(np.arange(len(self.source)), self.height)
        x0, x1, y0, y1 = self.boxes[hypotheses].T[:, :, None]
        inside = (x0 <= x) & (x < x1) & (y0 <= y) & (y < y1)
        return self.gains[hypotheses, None] * (inside - self.loads[:, hypotheses].T @ self.modes)

    def _normalise(self) -> tuple[FloatArray, FloatArray]:
        """Also lowers any λ that would send a cell's mean to infinity."""
        offsets, divergences = np.empty((2, *self.slopes.shape))
        steepest = self.source.steepest_slopes
        for part in batches(np.arange(len(self.boxes)), len(self.source), CACHE_ELEMENTS):
            a = self._coefficients(part)
            room = a / steepest
            up, down = room.max(axis=1, initial=0), room.min(axis=1, initial=0)
            for level, slopes in enumerate(self.slopes[:, part]):
                slopes = slopes / np.maximum(np.maximum(slopes * up, slopes * down), 1)
                means, offset = self.source.tilted(slopes[:, None] * a)
                self.slopes[level, part], offsets[level, part] = slopes, offset
                divergences[level, part] = slopes * np.vecdot(a, means) - offset
        return offsets, divergences


def _refit_response(scanner: Scanner) -> tuple[FloatArray, FloatArray]:
    """(L, R): the principal components of refitted toys, and their regression on the counts."""
    source = scanner.source
    if scanner.tuned is None:
        return np.empty((0, len(source))), np.empty((0, len(source)))
    toys = source.draw(np.random.default_rng(0), _RESPONSE_TOYS)
    spread = np.where(source.means > 0, np.sqrt(source.expected * source.weights), np.inf)
    pulls = np.nan_to_num(scanner.expected(toys) - source.expected) / spread
    _, strengths, left = np.linalg.svd(pulls / np.sqrt(len(pulls)), full_matrices=False)
    left = left[strengths > _WEAKEST_MODE]
    fitted = left * ~scanner.tuned.masked
    causes = (toys - source.expected) / spread @ fitted.T
    return left, np.linalg.lstsq(causes, pulls @ left.T, rcond=1e-3)[0].T @ fitted


def _solve(
    response: Response, windows: IntArray, signs: FloatArray, levels: FloatArray
) -> tuple[FloatArray, BoolArray]:
    """λ, and whether any reaches the level.

    The count in the window grows exponentially, and the rest linearly.
    """
    wanted = np.repeat(np.maximum(z_from_log_p(-levels), 0), len(windows))
    parts = response.means, response.dispersions, response.inside, response.rest
    table = np.tile([signs, *(part[windows] for part in parts)], len(levels))

    def beyond(slope: FloatArray, rows: IntArray) -> FloatArray:
        sign, mean, dispersion, inside, rest = table.take(rows, axis=1)
        growth = np.exp(sign * slope)
        count = mean * growth / (1 - dispersion * mean * (growth - 1))
        background = count - inside * (count - mean) - sign * slope / inside * rest
        deviance = special.kl_div(count, background)
        if dispersion.any():
            shape = 1 / np.where(dispersion > 0, dispersion, 1)
            deviance -= (dispersion > 0) * special.kl_div(count + shape, background + shape)
        z = np.sqrt(2 * np.maximum(deviance, 0))
        return np.where((count < 0) | np.isnan(z), np.inf, z - wanted[rows])

    sign, mean, dispersion, inside, rest = table
    variance, slopes = mean * (1 + dispersion * mean), np.zeros(len(wanted))
    with np.errstate(all="ignore"):
        possible = beyond(np.full(len(wanted), _STEEPEST), np.arange(len(wanted))) >= 0
        rows = np.flatnonzero(possible & (wanted > 0))
        start = np.log1p(wanted * np.sqrt(variance) / (inside * variance + rest / inside))[rows]
        slopes[rows] = crossing(lambda x, left: beyond(x, rows[left]), start, start / wanted[rows])
    slopes = sign * np.minimum(slopes, _STEEPEST) / inside
    return slopes.reshape(len(levels), -1), possible.reshape(len(levels), -1)
