"""For each window, the most probable way for the background to make it significant.

A window's gap, count less background, is about linear in the counts: a·n. The most probable way to
widen it multiplies the mean of each cell by exp(λa). For a fixed background, a is 1 in the window
and 0 outside. A background that follows the data takes away its own response, H: a = (1 − H)ᵀw.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bumpscope.arrays import (
    CACHE_ELEMENTS,
    MEMORY_ELEMENTS,
    BoolArray,
    FloatArray,
    IntArray,
    batches,
)
from bumpscope.poisson import z_from_log_p
from bumpscope.roots import crossing
from bumpscope.scan.hunt.scan import Boxes, box_sums, covers
from bumpscope.scan.hunt.scanner import Scanner
from bumpscope.scan.hunt.windows import sizes
from bumpscope.toys.source import ToySource

# The toys that measure the response: as many as this number of toys × cells allows, within bounds.
_RESPONSE_ELEMENTS, _RESPONSE_TOYS = 4_000_000, (96, 1024)
_WEAKEST_MODE = 0.03
_STEEPEST = 100.0
# Limits on the tilts, for the cost of a toy, and on those that change every cell × cells.
_MAX_TILTS, _TILTS_PER_CELL, _MAX_ELEMENTS = 200_000, 8, 200_000_000
# The higher the level, the closer a window must be to stand in for another.
_WINDOWS_PER_LEVEL = 2000


@dataclass(frozen=True, eq=False)
class Response:
    """How the background follows the counts, in low rank: H = `loads`ᵀ `modes`, (rank, cells).

    The other arrays have an entry for each window. Under side-band normalisation a is also
    multiplied by `gains`.
    """

    scanner: Scanner
    loads: FloatArray
    modes: FloatArray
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
        means, gram, parts = np.where(usable, means, 1), right @ right.T, []
        for boxes in batches(scanner.boxes, len(left), MEMORY_ELEMENTS):
            loads, back = (
                box_sums(each * root, scanner.grid.height, boxes) for each in (left, right)
            )
            parts.append([np.sum(loads * back, axis=0), np.sum(loads * (gram @ loads), axis=0)])
        absorbed, added = np.hstack(parts) / means
        spreads = gains**2 * np.maximum(1 - 2 * absorbed + added, 0)
        inside = gains * np.maximum(1 - absorbed, 1e-3)
        return cls(
            scanner=scanner,
            loads=left * root,
            modes=right / np.where(root > 0, root, 1),
            usable=usable,
            gains=gains,
            means=means,
            dispersions=variances / means**2,
            inside=inside,
            rest=np.maximum(spreads - inside**2, 0) * (means + variances),
            widest_spread=float(np.sqrt(spreads[usable].max(initial=1e-6))),
        )

    def thinned(self, copies: int, level: float) -> IntArray:
        """Windows for `copies` tilts each. The wide ones go first, as a neighbour stands in."""
        windows, cells = np.flatnonzero(self.usable), len(self.scanner.source)
        needed = _TILTS_PER_CELL * cells
        most = min(int(copies * max(_WINDOWS_PER_LEVEL * level, needed)), max(_MAX_TILTS, needed))
        if not self.scanner.is_poisson:
            most = min(most, _MAX_ELEMENTS // cells)
        if len(windows) * copies <= most:
            return windows
        size = sizes(self.scanner.boxes[windows])
        keys = np.random.default_rng(0).random(len(windows)) * size
        kept = np.argsort(keys)[: most // copies]
        # Nothing stands in for the narrowest windows.
        return windows[np.sort(kept) if keys[kept].max(initial=0) >= size.min() else []]


@dataclass(frozen=True, eq=False)
class WindowTilts:
    """Some of a scanner's `windows`, each in one direction, pushed to each of some levels of t.

    `slopes` (λ) and `offsets` (K) are (levels, windows), and the tilts are numbered row by row.
    The first windows have `loads`, (rank, windows), and change every cell; the rest only their own.
    """

    source: ToySource
    height: int
    modes: FloatArray
    windows: IntArray
    boxes: Boxes
    gains: FloatArray
    loads: FloatArray
    slopes: FloatArray
    offsets: FloatArray
    divergences: FloatArray

    @classmethod
    def reaching(cls, response: Response, levels: FloatArray) -> WindowTilts | None:
        """None if the windows are too many, or none of them can reach a level."""
        scanner, signs = response.scanner, np.array(response.scanner.settings.signs, float)
        if not len(windows := response.thinned(len(levels) * len(signs), levels[-1])):
            return None
        # Among very many cells, the background barely follows a narrow window, so those go last.
        windows = windows[np.argsort((response.inside / response.gains)[windows], kind="stable")]
        windows, signs = np.repeat(windows, len(signs)), np.tile(signs, len(windows))
        spread = 0 if scanner.is_exact else _MAX_ELEMENTS // len(scanner.source) // len(levels)
        slopes, possible = _solve(response, windows, signs, levels)
        if not possible.any():
            return None
        boxes, means = scanner.boxes[windows], response.means[windows]
        gains = np.append(response.gains[windows[:spread]], response.inside[windows[spread:]])
        offsets = means * np.expm1(np.minimum(slopes * gains, _STEEPEST))
        divergences = slopes * gains * (means + offsets) - offsets
        loads = box_sums(response.loads, scanner.grid.height, boxes[:spread])
        parts = windows, boxes, gains, loads, slopes, offsets, divergences
        tilts = cls(scanner.source, scanner.grid.height, response.modes, *parts)._normalised()
        # A tilt that was held back lies nearer to the background, but the level is no nearer.
        least = np.where(np.abs(tilts.slopes) < np.abs(slopes), levels[:, None], 0)
        divergences = np.where(possible, np.maximum(tilts.divergences, least), np.inf)
        return replace(tilts, divergences=divergences.ravel())

    def log_ratios(self, counts: FloatArray) -> FloatArray:
        gaps = box_sums(counts, self.height, self.boxes)
        gaps[:, : self.loads.shape[1]] -= counts @ self.modes.T @ self.loads
        gaps *= self.gains
        ratios = gaps[:, None] * self.slopes
        ratios -= self.offsets
        return ratios.reshape(len(counts), -1)

    def means(self, chosen: IntArray) -> FloatArray:
        slopes = self.slopes.ravel()[chosen, None] * self._coefficients(chosen % len(self.boxes))
        return self.source.tilted(slopes)[0]

    def _coefficients(self, windows: IntArray) -> FloatArray:
        """a, (windows, cells)."""
        a = covers(self.boxes[windows], np.arange(len(self.source)), self.height).astype(float)
        spread = windows < self.loads.shape[1]
        a[spread] -= self.loads[:, windows[spread]].T @ self.modes
        return self.gains[windows, None] * a

    def _normalised(self) -> WindowTilts:
        """With offsets summed over all cells, and no λ that would send a mean to infinity."""
        lowered, offsets, divergences = np.array([self.slopes, self.offsets, self.divergences])
        steepest = self.source.steepest_slopes
        for part in batches(np.arange(self.loads.shape[1]), len(self.source), CACHE_ELEMENTS):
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
    """H in units of each cell's error: the principal components of refits, and their causes."""
    source = scanner.source
    if scanner.tuned is None:
        return np.empty((0, len(source))), np.empty((0, len(source)))
    count = int(np.clip(_RESPONSE_ELEMENTS // len(source), *_RESPONSE_TOYS))
    toys = source.draw(np.random.default_rng(0), count)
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
