"""The search for a peak of unknown mass."""

from __future__ import annotations

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np

from bumpscope.background.goodness import pearson_chi2
from bumpscope.background.joint import as_channels, as_spectra, prepare_channels
from bumpscope.likelihood.hypotheses import Hypotheses, ladder
from bumpscope.poisson import log_p_from_z, p_from_log_p
from bumpscope.scan.excesses import Excesses
from bumpscope.scan.search_result import Search
from bumpscope.scan.search_statistic import SearchStatistic
from bumpscope.toys.blocks import one_blas_thread
from bumpscope.toys.engine import checked_count
from bumpscope.toys.seeds import Seed, seed_of
from bumpscope.toys.significance import global_p


@one_blas_thread()
def search(
    spectrum: Any,
    width: float | Sequence[float] | None = None,
    *,
    background: Any = None,
    mass_range: tuple[float, float] | None = None,
    shares: Sequence[float] | None = None,
    toys: int = 10_000,
    rng: Seed = None,
    executor: Executor | None = None,
) -> Search:
    """Scan for a Gaussian peak by the likelihood ratio, with the background free.

    `width` is sigma / mass: one, several, or None for a ladder from about one bin up. The global
    p-value covers every width and every mass, or those in `mass_range`. It comes from toys that
    are re-tuned, refitted and scanned as the data are. `background` is a model, by default
    `GaussianProcess()`, or expected events to hold fixed. A list of spectra is a list of channels
    with one signal, of which each receives its part of `shares`.
    """
    spectra, seed, toys = as_spectra(spectrum), seed_of(rng), checked_count("toys", toys)
    channels = as_channels(spectra, shares)
    widths = ladder(channels, width)
    tuned = prepare_channels(spectra, background, widths)
    grid = Hypotheses.grid(channels, widths)
    for peak in tuned.peaks if width is None else ():
        if peak.width < widths[0] / 1.5:  # No rung could describe a tall spike in one bin.
            grid = grid.with_peak(channels, peak.mass, peak.width)
    grid = grid.testable(tuned.inverse_weights > 0, mass_range or (0, math.inf))
    statistic = SearchStatistic(tuned, grid.templates, grid.handicaps)
    excesses = Excesses(statistic.scan(), tuned.values, channels, grid)
    best = excesses.found[0]
    # The data go the toys' way. Only beside a second peak can that overstate the first.
    observed = min(float(statistic(tuned.values[None])[0]), best.local_z)
    significance = global_p(
        statistic,
        tuned.source(),
        observed,
        toys=toys,
        rng=seed,
        executor=executor,
        directions=partial(statistic.directions, observed),
        block=statistic.block_for(toys),
    )
    entries = tuned.inverse_weights * [tuned.values, excesses.background + excesses.signal]
    return Search(
        mass=best.mass,
        width=best.width,
        interval=best.interval,
        events=best.events,
        error=best.error,
        local_z=best.local_z,
        local_p=p_from_log_p(float(log_p_from_z(best.local_z))),
        global_p=significance.p,
        global_p_error=significance.error,
        global_z=significance.z,
        significance=significance,
        statistic=observed,
        others=excesses.found[1:],
        background=tuned.fit,
        further_backgrounds=tuned.fits[1:],
        joint_background=excesses.background,
        joint_signal=excesses.signal,
        joint_chi2=pearson_chi2(*entries)[0],
        masses=grid.masses,
        widths=grid.widths,
        local_zs=excesses.local_zs,
        efficiencies=statistic.scan().efficiency * np.sqrt(grid.templates.sum(axis=1)),
        shares=tuple(channels.shares),
        seed=seed,
    )
