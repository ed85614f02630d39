"""The BumpHunter statistic of one channel or of several, and its global p-value."""

from __future__ import annotations

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.poisson import log_p_from_z, log_tail
from bumpscope.scan.hunt.coincidence import Coincidence, Placed
from bumpscope.scan.hunt.scan import Boxes
from bumpscope.scan.hunt.scanner import Best, Scanner
from bumpscope.scan.hunt.tilts import Response, WindowTilts
from bumpscope.scan.hunt.windows import sizes
from bumpscope.toys.blocks import one_blas_thread
from bumpscope.toys.far_tail import Proposal, TailEstimate, tail_probability
from bumpscope.toys.mixture import Mixture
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
# Channels share the level of the statistic in steps of about this size.
_LEVEL_STEP = 4.0


@dataclass(frozen=True, eq=False)
class Hunter:
    """A channel's statistic is its largest t = −ln p.

    Several channels give the sum of theirs if their most significant windows share a region, and
    0 otherwise (Choudalakis, arXiv:1101.0390).
    """

    scanners: Sequence[Scanner]

    @cached_property
    def edges(self) -> list[FloatArray]:
        """Along each axis, those that all channels have between them."""
        return [_merged(axis) for axis in zip(*(s.grid.edges for s in self.scanners), strict=True)]

    @cached_property
    def places(self) -> list[Boxes]:
        """Each channel's windows, as boxes on `edges`."""
        places = [scanner.boxes.copy() for scanner in self.scanners]
        for scanner, boxes in zip(self.scanners, places, strict=True):
            for axis, (common, own) in enumerate(zip(self.edges, scanner.grid.edges, strict=True)):
                nearest = np.searchsorted((common[:-1] + common[1:]) / 2, own)
                boxes[:, 2 * axis : 2 * axis + 2] = nearest[boxes[:, 2 * axis : 2 * axis + 2]]
        return places

    @property
    def block(self) -> int:
        is_refitted = any(scanner.tuned for scanner in self.scanners)
        span = _REFIT_BLOCK_NANOSECONDS if is_refitted else _BLOCK_NANOSECONDS
        toys = span / sum(scanner.nanoseconds for scanner in self.scanners)
        return math.ceil(toys / LANES) * LANES

    def __call__(self, values: FloatArray) -> FloatArray:
        """The statistic of events, (toys, cells), with the channels end to end."""
        return self.statistic(self.bests(values))

    def bests(self, values: FloatArray, refits: FloatArray | None = None) -> list[Best]:
        """Each channel's `Scanner.best`."""
        ends = np.cumsum([len(scanner.source) for scanner in self.scanners])[:-1]
        given = (np.split(each, ends, axis=1) for each in (values, refits) if each is not None)
        return list(map(Scanner.best, self.scanners, *given))

    def sample(self, generator: np.random.Generator, toys: int) -> FloatArray:
        """The statistic of new toys, (1, toys). For several channels, each one's row follows."""
        found = [scanner.sample(generator, toys) for scanner in self.scanners]
        own = [best for best, _ in found]
        return np.array(own if len(own) == 1 else [self.statistic(found), *own])

    def statistic(self, bests: Sequence[Best]) -> FloatArray:
        if len(bests) == 1:
            return bests[0][0]
        (lows, highs), best = self._overlaps(bests), np.array([t for t, _ in bests])
        return best.sum(axis=0) * ((lows < highs).all(axis=1) & best.all(axis=0))

    def regions(self, bests: Sequence[Best]) -> FloatArray:
        """What the channels' windows have in common: (toys, axes, 2), and NaN if nothing."""
        lows, highs = self._overlaps(bests)
        ends = [[e[lows[:, axis]], e[highs[:, axis]]] for axis, e in enumerate(self.edges)]
        return np.where(self.statistic(bests) > 0, ends, np.nan).transpose(2, 0, 1)

    def local_log_p(self, statistic: float) -> float:
        """Fisher's combination, since a product of p-values is not itself one."""
        return float(log_tail(len(self.scanners) - 1, statistic, upper=False))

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
            proposal = self._proposal(level)
        return tail_probability(self, proposal, level, seed, executor) if proposal else None

    @cached_property
    def responses(self) -> list[Response]:
        with one_blas_thread():
            return list(map(Response.of, self.scanners))

    def _overlaps(self, bests: Sequence[Best]) -> tuple[Boxes, Boxes]:
        pairs = zip(self.places, bests, strict=True)
        boxes = np.array([places.take(at, axis=0) for places, (_, at) in pairs])
        return boxes.max(axis=0)[:, ::2], boxes.min(axis=0)[:, 1::2]

    def _proposal(self, level: float) -> Proposal | None:
        """A window is much like as many others as it has cells."""
        if len(self.scanners) == 1:
            tilts = WindowTilts.reaching(self.responses[0], np.array([level]))
            return Mixture.of(tilts, sizes(tilts.boxes)) if tilts else None
        levels, channels = np.linspace(0, level, int(np.clip(level / _LEVEL_STEP, 4, 24)) + 1), []
        width, height = np.max([each.max(axis=0) for each in self.places], axis=0)[1::2].tolist()
        for response, places in zip(self.responses, self.places, strict=True):
            if (tilts := WindowTilts.reaching(response, levels)) is None:
                return None
            # With one spread, every way of sharing the level has the same product of shares.
            mixture = Mixture.of(tilts, np.tile(sizes(tilts.boxes), len(levels)), spreads=[2])
            channels.append(Placed(mixture, places[tilts.windows], (width, height)))
        return product if (product := Coincidence(channels)).total > 0 else None


def _merged(edges: Sequence[FloatArray]) -> FloatArray:
    """Edges that differ by rounding are one, or windows that only touch would overlap."""
    together = np.sort(np.concatenate(edges))
    slack = 1e-3 * min(np.diff(each).min() for each in edges)
    return together[np.diff(together, prepend=-np.inf) > slack]
