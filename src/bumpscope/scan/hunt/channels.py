"""From what a user passes to channels that are ready to scan."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from bumpscope.errors import InputError
from bumpscope.scan.hunt.expectation import Expectation, expectation_of
from bumpscope.scan.hunt.grid import Grid, as_grid
from bumpscope.scan.hunt.scanner import Scanner
from bumpscope.scan.hunt.settings import HuntSettings
from bumpscope.spectrum import as_data
from bumpscope.toys.blocks import one_blas_thread


@dataclass(frozen=True)
class Channel:
    name: str
    grid: Grid
    expectation: Expectation
    scanner: Scanner


def prepare_channels(
    histograms: Any, backgrounds: Any, *, are_expected: bool = False, **options: Any
) -> list[Channel]:
    """`options` are those of `HuntSettings.checked`.

    Histograms that `are_expected` events, rather than data, are their own default background.
    """
    inputs = by_channel(histograms, backgrounds, "background")
    grids = []
    for name, histogram, _ in inputs:
        with _naming(name):
            grids.append(as_grid(histogram))
    if len({len(grid.edges) for grid in grids}) > 1:
        raise InputError("the channels must all have one axis, or all have two")
    if len(grids[0].edges) == 1 and not are_expected:
        as_data([grid.cells for grid in grids])
    settings = HuntSettings.checked(len(grids[0].edges), **options)
    channels = []
    for (name, _, background), grid in zip(inputs, grids, strict=True):
        with _naming(name), one_blas_thread():
            if are_expected and background is None:
                background = grid.cells.values().reshape(grid.shape)
            expectation = expectation_of(grid, background, settings.normalise)
            channels.append(Channel(name, grid, expectation, Scanner(grid, expectation, settings)))
    return channels


def by_channel(histograms: Any, others: Any, what: str) -> list[tuple[str, Any, Any]]:
    """(name, histogram, other) for each channel. A lone histogram has no name."""
    if not isinstance(histograms, Mapping) and not _is_collection(histograms):
        return [("", histograms, others)]
    if not isinstance(histograms, Mapping):
        histograms = {f"channel {n}": each for n, each in enumerate(histograms, 1)}
    if not histograms:
        raise InputError("expected at least one channel; got none")
    if isinstance(others, Mapping):
        if others.keys() != histograms.keys():
            raise InputError(f"the channels are {list(histograms)}; the {what}s are {list(others)}")
        others = [others[name] for name in histograms]
    elif not isinstance(others, list | tuple | np.ndarray):
        others = [others] * len(histograms)
    elif len(others) != len(histograms):
        raise InputError(f"{len(histograms)} channels need one {what} each; got {len(others)}")
    return list(zip(map(str, histograms), histograms.values(), others, strict=True))


def _is_collection(histograms: Any) -> bool:
    """Rather than NumPy's tuple of values and edges, or a list of numbers."""
    return isinstance(histograms, list | tuple) and all(
        hasattr(each, "axes") or isinstance(each, tuple) for each in histograms
    )


@contextmanager
def _naming(channel: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if not channel:
            raise
        raise InputError(f"{channel}: {error}") from error
