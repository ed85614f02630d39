"""The BumpHunter statistic of one channel or of several, and its global p-value."""

from __future__ import annotations

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from functools import cached_property

import numpy as np

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.poisson import log_p_deficit, log_p_from_z
from bumpscope.scan.hunt.grid import Grid
from bumpscope.scan.hunt.proposal import window_proposal
from bumpscope.scan.hunt.scan import Boxes
from bumpscope.scan.hunt.scanner import Scanner
from bumpscope.scan.hunt.tilts import Response
from bumpscope.toys.blocks import one_blas_thread
from bumpscope.toys.far_tail import TailEstimate, tail_probability
from bumpscope.toys.seeds import child_seed
from bumpscope.toys.significance import Significance
from bumpscope.toys.tables import LANES

_BLOCK_NANOSECONDS = 1e7
# A refit is many NumPy calls, whatever its number of toys.
_REFIT_BLOCK_NANOSECONDS = 5e7
# Beyond this statistic the union bound is within 0.3 sigma of the truth, and costs nothing.
_UNION_BEYOND = 700.0
_UNION_BEYOND_CHANNELS = 150.0
# A relative error e in a proposal's aim multiplies the variance by exp(e² z²). Further out a
# background that is not exact cannot be aimed at, and the p-value here serves as a bound.
_FURTHEST_SIGMA = 12.0


class Hunter:
    """A channel's statistic is its largest t = −ln p.

    Several channels give the sum of theirs if their most significant windows share a region, and
    0 otherwise (Choudalakis, arXiv:1101.0390). `places` holds each channel's windows as boxes on
    the `edges` that all channels have between them.
    """

    def __init__(self, scanners: Sequence[Scanner], grids: Sequence[Grid]) -> None:
        self.scanners = scanners
        self.edges = [_merged(axis) for axis in zip(*(grid.edges for grid in grids), strict=True)]
        self.places = list(map(self._placed, scanners, grids))

    @property
    def block(self) -> int:
        is_refitted = any(scanner.tuned for scanner in self.scanners)
        span = _REFIT_BLOCK_NANOSECONDS if is_refitted else _BLOCK_NANOSECONDS
        toys = span / sum(scanner.nanoseconds for scanner in self.scanners)
        return math.ceil(toys / LANES) * LANES

    def __call__(self, values: FloatArray) -> FloatArray:
        """The statistic of events, (toys, cells), with the channels end to end."""
        ends = np.cumsum([len(scanner.source) for scanner in self.scanners])
        parts = np.split(values, ends[:-1], axis=1)
        return self.combined(list(map(Scanner.best, self.scanners, parts)))

    def sample(self, generator: np.random.Generator, toys: int) -> FloatArray:
        """The statistic of new toys, (1, toys). For several channels, each one's row follows."""
        found = [scanner.sample(generator, toys) for scanner in self.scanners]
        own = [best for best, _ in found]
        return np.array(own if len(own) == 1 else [self.combined(found), *own])

    def shared_region(self, winners: Sequence[int]) -> list[tuple[float, float]]:
        """Along each axis, what one window of each channel has in common with the rest."""
        boxes = np.array([places[at] for places, at in zip(self.places, winners, strict=True)])
        lows, highs = boxes[:, ::2].max(axis=0), boxes[:, 1::2].min(axis=0)
        return [(float(e[lows[axis]]), float(e[highs[axis]])) for axis, e in enumerate(self.edges)]

    def local_log_p(self, statistic: float) -> float:
        """Fisher's combination, since a product of p-values is not itself one."""
        return float(log_p_deficit(len(self.scanners) - 1, statistic))

    def far_tail(
        self, found: Significance, observed: float, seed: int, executor: Executor | None
    ) -> Significance:
        """Improve on plain toys, of which too few reached `observed`."""
        is_exact = all(scanner.is_exact for scanner in self.scanners)
        if is_exact:
            ceiling = _UNION_BEYOND if len(self.scanners) == 1 else _UNION_BEYOND_CHANNELS
            levels = [observed] if observed <= ceiling else []
        else:
            spread = max(response.widest_spread for response in self.responses)
            highest = min(observed, -float(log_p_from_z(_FURTHEST_SIGMA * spread)))
            levels = [highest, highest / 2, highest / 4]
        for attempt, level in enumerate(levels):
            if estimate := self.tail(level, child_seed(seed, attempt), executor):
                found = found.refined(estimate, is_bound=level < observed)
            if not found.is_unresolved:
                return found
        trials = sum(math.log(len(s.boxes) * len(s.settings.signs)) for s in self.scanners)
        return found.bounded(trials + self.local_log_p(observed)) if is_exact else found

    def tail(self, level: float, seed: int, executor: Executor | None) -> TailEstimate | None:
        """P(statistic ≥ level) by importance sampling, if the scan is small enough for it."""
        with one_blas_thread():
            proposal = window_proposal(self.responses, self.places, level)
        return tail_probability(self, proposal, level, seed, executor) if proposal else None

    @cached_property
    def responses(self) -> list[Response]:
        with one_blas_thread():
            return list(map(Response.of, self.scanners))

    def combined(self, found: Sequence[tuple[FloatArray, IntArray]]) -> FloatArray:
        """The statistic, from each channel's `Scanner.best`."""
        if len(found) == 1:
            return found[0][0]
        boxes = np.array(
            [p.take(at, axis=0) for p, (_, at) in zip(self.places, found, strict=True)]
        )
        lows, highs, best = boxes.max(axis=0), boxes.min(axis=0), np.array([t for t, _ in found])
        overlap = (lows[:, 0] < highs[:, 1]) & (lows[:, 2] < highs[:, 3]) & best.all(axis=0)
        return best.sum(axis=0) * overlap

    def _placed(self, scanner: Scanner, grid: Grid) -> Boxes:
        places = scanner.boxes.copy()
        for axis, (common, own) in enumerate(zip(self.edges, grid.edges, strict=True)):
            nearest = np.searchsorted((common[:-1] + common[1:]) / 2, own)
            places[:, 2 * axis : 2 * axis + 2] = nearest[places[:, 2 * axis : 2 * axis + 2]]
        return places


def _merged(edges: Sequence[FloatArray]) -> FloatArray:
    """Edges that differ by rounding are one, or windows that only touch would overlap."""
    together = np.sort(np.concatenate(edges))
    slack = 1e-3 * min(np.diff(each).min() for each in edges)
    return together[np.diff(together, prepend=-np.inf) > slack]
