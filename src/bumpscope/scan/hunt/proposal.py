"""Toys with a bump in them, for the far tail of a bump hunt.

A toy picks a cell, shares the level of the statistic among the channels, and in each channel tilts
one window that covers the cell. Its weight sums over every such choice, which factorises by cell
and is a convolution over the shares. For one channel that is just a mixture of its windows.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.scan.hunt.scan import Boxes
from bumpscope.scan.hunt.tilts import Response, Tilts
from bumpscope.scan.hunt.windows import sizes

# Limits on hypotheses × levels, for the cost of a toy, and on that × cells, for the set-up.
_MAX_TERMS = 200_000
_MAX_ELEMENTS = 200_000_000
# The higher the level, the closer a window must be to stand in for another.
_WINDOWS_PER_LEVEL = 2000
_LEVEL_STEP = 4.0
# Terms of the toys that are drawn together. Another value would change every seeded result.
_ELEMENTS_AT_ONCE = 1 << 17


class _Channel:
    def __init__(self, tilts: Tilts, places: Boxes, shape: tuple[int, int]) -> None:
        self.tilts, self.places, self.shape = tilts, places, shape
        # Wide windows are nearly alike, and divergences are rough, so both count for less.
        log_shares = -tilts.divergences / 2 - np.log(sizes(tilts.boxes))
        log_shares -= log_shares.max()
        self.shares = np.exp(log_shares)
        self._constants = log_shares - tilts.offsets
        x0, x1, y0, y1 = places.T
        corners = np.array([x0, x1, x0, x1]) * (shape[1] + 1) + [y0, y1, y1, y0]
        entries = np.repeat([1.0, 1.0, -1.0, -1.0], len(places))
        columns = np.tile(np.arange(len(places)), 4)
        size = (shape[0] + 1) * (shape[1] + 1), len(places)
        self._corners = sparse.csc_array((entries, (corners.ravel(), columns)), size)

    def cover(self, terms: FloatArray) -> FloatArray:
        """(..., hypotheses) summed over the windows that cover each cell: (..., cells)."""
        if self.shape == (1, 1):
            return terms.sum(axis=-1, keepdims=True)
        steps = (self._corners @ terms.reshape(-1, terms.shape[-1]).T).T
        sums = steps.reshape(-1, self.shape[0] + 1, self.shape[1] + 1).cumsum(axis=1).cumsum(axis=2)
        sums = sums[:, :-1, :-1].reshape(*terms.shape[:-1], -1)
        return np.where(sums > 1e-12 * sums.max(axis=-1, keepdims=True), sums, 0)

    def draw(self, generator: np.random.Generator, cells: IntArray, levels: IntArray) -> FloatArray:
        x, y = np.divmod(cells[:, None], self.shape[1])
        x0, x1, y0, y1 = self.places.T
        covering = (x0 <= x) & (x < x1) & (y0 <= y) & (y < y1)
        means = self.tilts.means(levels, _choose(generator, self.shares[levels] * covering))
        return self.tilts.source.draw_counts(generator, means)

    def ratios(self, counts: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Share × likelihood ratio by (toy, level, cell), and the log of each toy's scale."""
        terms = self.tilts.projections(counts)[:, None] * self.tilts.slopes
        terms += self._constants
        top = terms.max(axis=(1, 2), keepdims=True)
        terms -= top
        return self.cover(np.exp(np.maximum(terms, -300, out=terms), out=terms)), top[:, 0, 0]


class WindowProposal:
    def __init__(self, channels: Sequence[_Channel]) -> None:
        self.channels = channels
        self._shares = [channel.cover(channel.shares) for channel in channels]
        self._running = _convolutions(self._shares)
        self.total = float(self._running[-1][-1].sum())

    def draw(self, generator: np.random.Generator, toys: int) -> tuple[FloatArray, FloatArray]:
        terms = max(channel.shares.size + self._shares[0].size for channel in self.channels)
        at_once = max(_ELEMENTS_AT_ONCE // terms, 1)
        parts = [
            self._draw(generator, min(at_once, toys - done)) for done in range(0, toys, at_once)
        ]
        return np.vstack([p[0] for p in parts]), np.concatenate([p[1] for p in parts])

    def _draw(self, generator: np.random.Generator, toys: int) -> tuple[FloatArray, FloatArray]:
        cells = _choose(generator, np.tile(self._running[-1][-1], (toys, 1)))
        steps = np.arange(len(self._shares[0]))
        left = np.full(toys, steps[-1])
        counts: list[FloatArray] = []
        for index in reversed(range(len(self.channels))):
            levels = left
            if index:
                rest = left[:, None] - steps
                others = self._running[index - 1][rest, cells[:, None]] * (rest >= 0)
                levels = _choose(generator, self._shares[index][:, cells].T * others)
            counts.insert(0, self.channels[index].draw(generator, cells, levels))
            left = left - levels
        ratios, scales = zip(*map(_Channel.ratios, self.channels, counts), strict=True)
        mixture = _convolutions(ratios)[-1][:, -1].sum(axis=-1) / self.total
        values = [n * c.tilts.source.weights for n, c in zip(counts, self.channels, strict=True)]
        return np.hstack(values), -np.log(np.maximum(mixture, 1e-300)) - sum(scales)


def window_proposal(
    responses: Sequence[Response], places: Sequence[Boxes], level: float
) -> WindowProposal | None:
    """None if the windows are too many, or none of them can reach the level."""
    if len(responses) == 1:
        levels, shape = np.array([level]), (1, 1)
        places = [np.broadcast_to(np.array([0, 1, 0, 1], np.int32), places[0].shape)]
    else:
        levels = np.linspace(0, level, int(np.clip(level / _LEVEL_STEP, 4, 24)) + 1)
        shape = max(int(p[:, 1].max()) for p in places), max(int(p[:, 3].max()) for p in places)
    channels = []
    for response, boxes in zip(responses, places, strict=True):
        signs = np.array(response.scanner.settings.signs, float)
        windows = _thinned(response, len(levels) * len(signs), level)
        if not len(windows):
            return None
        windows, signs = np.tile(windows, len(signs)), np.repeat(signs, len(windows))
        tilts = Tilts.reaching(response, windows, signs, levels)
        if np.isinf(tilts.divergences).all():
            return None
        channels.append(_Channel(tilts, boxes[windows], shape))
    proposal = WindowProposal(channels)
    return proposal if proposal.total > 0 else None


def _thinned(response: Response, copies: int, level: float) -> IntArray:
    """Too many windows are thinned, the wide ones most, since a neighbour stands in for those."""
    scanner, windows = response.scanner, np.flatnonzero(response.usable)
    cells = len(scanner.source)
    most = min(int(copies * max(_WINDOWS_PER_LEVEL * level, 8 * cells)), _MAX_TERMS)
    if not scanner.is_exact:
        most = min(most, _MAX_ELEMENTS // cells)
    if len(windows) * copies <= most:
        return windows
    size = sizes(scanner.boxes[windows])
    keys = np.random.default_rng(0).random(len(windows)) * size
    kept = np.argsort(keys)[: most // copies]
    # Nothing stands in for the narrowest windows.
    return windows[np.sort(kept) if keys[kept].max(initial=0) >= size.min() else []]


def _convolutions(tables: Sequence[FloatArray]) -> list[FloatArray]:
    """Of the first 1, 2, ... tables, (..., levels, cells), along their levels."""
    running = [tables[0]]
    for index, table in enumerate(tables[1:], 2):
        total, count = np.zeros_like(table), table.shape[-2]
        # Of the whole convolution only the last level is used.
        for level in range(count - 1 if index == len(tables) else 0, count):
            pairs = running[-1][..., : level + 1, :] * table[..., level::-1, :]
            total[..., level, :] = pairs.sum(axis=-2)
        running.append(total)
    return running


def _choose(generator: np.random.Generator, weights: FloatArray) -> IntArray:
    """One column of each row, in proportion to the weights."""
    running = np.cumsum(weights, axis=1)
    return np.argmax(running > generator.random((len(running), 1)) * running[:, -1:], axis=1)
