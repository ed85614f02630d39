"""For each window, the most probable way for the background to make it significant.

A window's gap, count less background, is about linear in the counts: a·n. The most probable way to
widen it multiplies the mean of each cell by exp(λa). For a fixed background, a is 1 in the window
and 0 outside. A background that follows the data takes away its own response, H: a = (1 − H)ᵀw.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bumpscope.arrays import CACHE_ELEMENTS, BoolArray, FloatArray, IntArray, batches
from bumpscope.poisson import z_from_log_p
from bumpscope.roots import crossing
from bumpscope.scan.hunt.scan import Boxes, box_sums
from bumpscope.scan.hunt.scanner import Scanner
from bumpscope.toys.source import ToySource

_RESPONSE_TOYS = 1024
_WEAKEST_MODE = 0.03
_STEEPEST = 100.0


@dataclass(frozen=True, eq=False)
class Response:
    """How the background follows the counts, in low rank: H = √μ Lᵀ R / √μ.

    `modes` is R / √μ, (rank, cells), and `loads` is each window's sum of L √μ, (rank, windows).
    """

    scanner: Scanner
    modes: FloatArray
    loads: FloatArray
    usable: BoolArray
    gains: FloatArray
    means: FloatArray
    dispersions: FloatArray
    #: The mean of a inside each window, and the variance of a·n that this leaves unexplained.
    inside: FloatArray
    rest: FloatArray
    #: The largest ratio of a gap's true spread to the one that its p-value assumes.
    widest_spread: float

    @classmethod
    def of(cls, scanner: Scanner) -> Response:
        source = scanner.source
        root = np.sqrt(source.means)
        means, variances = scanner.sums(np.array([root**2, source.dispersions * root**4]))
        usable, gains = means > 1e-100, np.ones(len(means))
        if scanner.settings.normalise:
            outside = 1 - means / source.means.sum()
            usable &= outside > 1e-9
            gains /= np.where(usable, outside, 1)
            left = right = root[None] / np.linalg.norm(root)
        else:
            left, right = _refit_response(scanner)
        loads, means = scanner.sums(left * root), np.where(usable, means, 1)
        absorbed = np.sum(loads * scanner.sums(right * root), axis=0) / means
        added = np.sum(loads * (right @ right.T @ loads), axis=0) / means
        spreads = gains**2 * np.maximum(1 - 2 * absorbed + added, 0)
        inside = gains * np.maximum(1 - absorbed, 1e-3)
        return cls(
            scanner=scanner,
            modes=right / np.where(root > 0, root, 1),
            loads=loads,
            usable=usable,
            gains=gains,
            means=means,
            dispersions=variances / means**2,
            inside=inside,
            rest=np.maximum(spreads - inside**2, 0) * (means + variances),
            widest_spread=float(np.sqrt(spreads[usable].max(initial=1e-6))),
        )


@dataclass(frozen=True, eq=False)
class Tilts:
    """The chosen `windows`, each with one of its `signs`, pushed to each of the `levels` of t.

    `slopes` (λ), `offsets` and `divergences` are (levels, hypotheses). The likelihood of a
    hypothesis over that of the background is exp(λ a·n − offset). One that no count can bring to
    its level has an infinite divergence.
    """

    source: ToySource
    height: int
    modes: FloatArray
    boxes: Boxes
    gains: FloatArray
    loads: FloatArray
    slopes: FloatArray
    offsets: FloatArray
    divergences: FloatArray

    @classmethod
    def reaching(
        cls, response: Response, windows: IntArray, signs: FloatArray, levels: FloatArray
    ) -> Tilts:
        scanner, means = response.scanner, response.means[windows]
        slopes, possible = _solve(response, windows, signs, levels)
        offsets = means * np.expm1(slopes) if scanner.is_exact else np.zeros_like(slopes)
        tilts = cls(
            source=scanner.source,
            height=scanner.height,
            modes=response.modes,
            boxes=scanner.boxes[windows],
            gains=response.gains[windows],
            loads=response.loads[:, windows],
            slopes=slopes,
            offsets=offsets,
            divergences=slopes * (means + offsets) - offsets,
        )
        tilts = tilts if scanner.is_exact else tilts._normalised()
        return replace(tilts, divergences=np.where(possible, tilts.divergences, np.inf))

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

    def _normalised(self) -> Tilts:
        """With offsets summed over all cells, and no λ that would send a mean to infinity."""
        lowered, offsets, divergences = np.empty((3, *self.slopes.shape))
        steepest = self.source.steepest_slopes
        for part in batches(np.arange(len(self.boxes)), len(self.source), CACHE_ELEMENTS):
            a = self._coefficients(part)
            room = a / steepest
            up, down = room.max(axis=1, initial=0), room.min(axis=1, initial=0)
            for level, slopes in enumerate(self.slopes[:, part]):
                slopes = slopes / np.maximum(np.maximum(slopes * up, slopes * down), 1)
                means, offset = self.source.tilted(slopes[:, None] * a)
                lowered[level, part], offsets[level, part] = slopes, offset
                divergences[level, part] = slopes * np.vecdot(a, means) - offset
        return replace(self, slopes=lowered, offsets=offsets, divergences=divergences)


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
