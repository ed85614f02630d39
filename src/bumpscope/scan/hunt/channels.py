"""From what a user passes to channels that are ready to scan."""

from __future__ import annotations

from typing import Any

from bumpscope.background.preparing import backgrounds_by_channel, known_by_channel
from bumpscope.data.channels import naming
from bumpscope.errors import InputError
from bumpscope.scan.hunt.expectation import expectation_of
from bumpscope.scan.hunt.grid import as_grid
from bumpscope.scan.hunt.scanner import Scanner
from bumpscope.scan.hunt.settings import HuntSettings
from bumpscope.spectrum import as_data
from bumpscope.toys.blocks import one_blas_thread


def prepare_scanners(
    histograms: Any,
    backgrounds: Any,
    known: Any = None,
    *,
    are_expected: bool = False,
    **options: Any,
) -> dict[str, Scanner]:
    """Each channel's, by its name. `options` are those of `HuntSettings.checked`.

    Histograms that `are_expected` events, rather than data, are their own default background.
    """
    inputs = backgrounds_by_channel(histograms, backgrounds)
    grids = []
    for name, histogram, _ in inputs:
        with naming(name):
            grids.append(as_grid(histogram))
    if len({len(grid.edges) for grid in grids}) > 1:
        raise InputError("the channels must all have one axis, or all have two")
    if len(grids[0].edges) == 1 and not are_expected:
        as_data([grid.cells for grid in grids])
    settings = HuntSettings.checked(len(grids[0].edges), **options)
    cells: Any = {name: grid.cells for (name, _, _), grid in zip(inputs, grids, strict=True)}
    scanners, shapes = {}, known_by_channel(cells, known)
    for (name, _, background), grid, own in zip(inputs, grids, shapes, strict=True):
        with naming(name), one_blas_thread():
            if are_expected and background is None:
                background = grid.cells.values().reshape(grid.shape)
            expectation = expectation_of(grid, background, own, settings.normalise)
            scanners[name] = Scanner.of(grid, expectation, settings)
    return scanners
