"""BumpHunter (Choudalakis, arXiv:1101.0390): a search that assumes no shape for the signal."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np

from bumpscope.background.goodness import worst
from bumpscope.background.robust import matters
from bumpscope.inputs import (
    Backgrounds,
    Histograms,
    Known,
    WindowSizes,
)
from bumpscope.poisson import p_from_log_p, z_from_log_p
from bumpscope.scan.hunt.channels import prepare_scanners
from bumpscope.scan.hunt.goodness import goodness_outside_bumps
from bumpscope.scan.hunt.hunter import Hunter
from bumpscope.scan.hunt.result import BumpHunt, Scanned
from bumpscope.scan.hunt.scanner import Scanner, Windows
from bumpscope.toys.blocks import one_blas_thread
from bumpscope.toys.engine import checked_count
from bumpscope.toys.seeds import Seed, child_seed, seed_of
from bumpscope.toys.significance import Significance, count_toys

__all__ = ["BumpHunt", "bump_hunt"]

_TOMOGRAPHY_WINDOWS = 3000


def bump_hunt(
    spectrum: Histograms,
    background: Backgrounds = None,
    *,
    known: Known = None,
    bins: WindowSizes = None,
    widths: WindowSizes = None,
    relative_widths: WindowSizes = None,
    width_step: int | Sequence[int] = 1,
    step: int | str | Sequence[int | str] = 1,
    mode: str = "excess",
    veto: bool = False,
    normalise: bool = False,
    sideband_bins: int | Sequence[int] = 0,
    tail: bool = False,
    toys: int = 10_000,
    rng: Seed = None,
    executor: Executor | None = None,
) -> BumpHunt:
    """Find the window whose count is least probable, and the global p-value of that from toys.

    `spectrum` is a histogram of one or two axes, or a list or dict of them, one for each channel.
    `background` is a model, which is refitted in every toy (by default `GaussianProcess()`), or is
    held fixed: an array of events per bin, which is exact, or a histogram, whose variances are
    carried into the toys. Channels take one each, or share one model. `known` resonances join the
    background, as in `search`. No window holds a bin that the spectrum has vetoed.

    The windows' (least, greatest) size is given in `bins`, as `widths` in the units of the edges,
    or as `relative_widths`, width over centre. The default is from two bins to half of the range.
    Sizes grow by `width_step` bins, and a window moves by `step` bins, "half" of itself or "full".
    For two axes, each of these is one value for both or a pair of values.

    `mode` is "excess", "deficit" or "both". `veto` drops a window if a neighbouring band of half
    its width has p ≤ 0.001. `normalise` scales the background to the data outside each window, and
    `sideband_bins` at each end are then used but not scanned. `tail` scans only the windows that
    reach the upper end (TailHunter).

    As in `search`, the global p-value allows for other forms of background that explain the bump
    nearly as well. If too few of the `toys` reach the data, importance sampling goes on by itself.

    >>> import bumpscope as bs
    >>> data = bs.demo_spectrum().restrict(600, 1400)
    >>> found = bs.bump_hunt(data, bs.Dijet(3), bins=(2, 8), toys=200, rng=0)
    >>> found.interval[0] < 900 < found.interval[1]
    True
    """
    toys, seed = checked_count("toys", toys), seed_of(rng)
    channels = prepare_scanners(
        spectrum,
        background,
        known,
        bins=bins,
        widths=widths,
        relative_widths=relative_widths,
        width_step=width_step,
        step=step,
        mode=mode,
        veto=veto,
        normalise=normalise,
        sideband_bins=sideband_bins,
        tail=tail,
    )
    scanners = list(channels.values())
    hunters = [Hunter(scanners), *(Hunter([each]) for each in scanners if len(scanners) > 1)]
    with one_blas_thread():
        scans, robust = zip(
            *(s.observe_robustly(s.grid.cells.values()) for s in scanners), strict=True
        )
    whole, bests = hunters[0], [scan.best for scan in scans]
    plain, statistics = ([whole.statistic(each), *(t for t, _ in each)] for each in (bests, robust))
    statistics = np.minimum(plain, statistics)[: len(hunters), 0].tolist()
    found = count_toys(whole.sample, statistics, toys, whole.block, seed, executor)
    for index, (hunter, observed) in enumerate(zip(hunters, statistics, strict=True)):
        if found[index].needs_far_tail:
            own_seed = child_seed(seed, index)
            found[index] = hunter.far_tail(found[index], observed, own_seed, executor)
    alone = statistics[-len(scans) :], found[-len(scans) :]
    own = [
        _channel_result(*each, seed) for each in zip(channels, scanners, scans, *alone, strict=True)
    ]
    if len(own) == 1:
        return own[0]
    region = whole.regions(bests)[0].tolist() if plain[0][0] > 0 else []
    return BumpHunt(
        **_figures(region, whole, float(plain[0][0]), statistics[0], found[0]),
        observed=sum(each.observed for each in own) if region else 0.0,
        expected=sum(each.expected for each in own) if region else 0.0,
        settings=own[0].settings,
        seed=seed,
        name="",
        scanned=None,
        channels=tuple(own),
        notes=(),
        goodness=worst(each.goodness for each in own),
    )


def _channel_result(
    name: str, scanner: Scanner, windows: Windows, robust: float, found: Significance, seed: int
) -> BumpHunt:
    grid, expectation = scanner.grid, scanner.expectation
    order = np.argsort(-windows.statistics, kind="stable")[:_TOMOGRAPHY_WINDOWS]
    order = order[windows.statistics[order] > 0]
    region, statistic, observed, expected, scale = [], 0.0, 0.0, 0.0, 1.0
    if (winner := int(windows.best[1][0])) >= 0:
        box, statistic = scanner.boxes[winner : winner + 1], float(windows.statistics[winner])
        region = grid.ranges(box).reshape(-1, 2).tolist()
        values = grid.cells.values()[None]
        background = scanner.expected(values)[0]
        sums = scanner.sums(np.array([values[0], background, background / grid.cells.weights]))
        if scanner.settings.normalise:
            scale = float(windows.means[winner] / sums[2, winner])
        observed, expected = float(sums[0, winner]), float(sums[1, winner]) * scale
    scanned = Scanned(
        data=grid,
        expected=expectation.shown * scale,
        errors=None if expectation.variances is None else np.sqrt(expectation.variances) * scale,
        fit=expectation.tuned.fits[0] if expectation.tuned else None,
        scale=expectation.scale * scale,
        windows=len(scanner.boxes),
        ranges=grid.ranges(scanner.boxes[order]),
        log_p=-windows.statistics[order],
    )
    return BumpHunt(
        **_figures(region, Hunter([scanner]), statistic, robust, found),
        observed=observed,
        expected=expected,
        settings=scanner.settings,
        seed=seed,
        name=name,
        scanned=scanned,
        channels=(),
        notes=(*grid.cells.notes, *expectation.notes),
        goodness=goodness_outside_bumps(scanner, windows, scale),
    )


def _figures(
    region: Sequence[Any], hunter: Hunter, local: float, robust: float, found: Significance
) -> dict[str, Any]:
    """From the statistic under the chosen background, and what rivals leave of that."""
    log_p, robust_log_p = hunter.local_log_p(local), hunter.local_log_p(robust)
    local_z, robust_z = z_from_log_p([log_p, robust_log_p]).clip(0).tolist()
    peaks = [peak for scanner in hunter.scanners if scanner.tuned for peak in scanner.tuned.found]
    is_contested = peaks and matters(local_z, robust_z)
    return found.figures | {
        "interval": tuple(region[0]) if region else None,
        "y_interval": tuple(region[1]) if len(region) == 2 else None,
        "statistic": robust,
        "local_p": p_from_log_p(log_p),
        "local_log_p": log_p,
        "local_z": local_z,
        "robust_z": robust_z,
        "rival": max(peaks, key=lambda peak: peak.z).rival if is_contested else "",
    }
