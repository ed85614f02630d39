"""The search for a peak of unknown mass."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from bumpscope.arrays import FloatArray
from bumpscope.background.channels import as_spectra
from bumpscope.background.goodness import goodness_of
from bumpscope.background.joint import Shares, as_channels, prepare_channels
from bumpscope.background.peaks import is_contested
from bumpscope.inference.analysis import Analysis
from bumpscope.inference.measurement import local_z
from bumpscope.inference.method import needs_exact
from bumpscope.likelihood.hypotheses import ladder
from bumpscope.likelihood.peaks import Peak, shapes
from bumpscope.poisson import log_p_from_z, p_from_log_p
from bumpscope.scan.excesses import Candidate
from bumpscope.scan.scanning import Scan
from bumpscope.scan.search_result import Excess, Search
from bumpscope.signals import Gaussian
from bumpscope.spectrum import Spectrum
from bumpscope.toys.blocks import one_blas_thread
from bumpscope.toys.engine import checked_count
from bumpscope.toys.seeds import Seed, seed_of
from bumpscope.toys.significance import Significance, global_p

# No other form of background is worth naming beside a global significance this high.
_BEYOND_DOUBT = 5.5


@one_blas_thread()
def search(
    spectrum: Any,
    width: float | Sequence[float] | None = None,
    *,
    background: Any = None,
    mass_range: tuple[float, float] | None = None,
    shares: Shares = None,
    toys: int = 10_000,
    rng: Seed = None,
    executor: Executor | None = None,
    calibration: Callable[..., Significance] = global_p,
) -> Search:
    """Scan for a Gaussian peak by the likelihood ratio, with the background free.

    `width` is sigma / mass: one, several, or None for a ladder from about one bin up. The global
    p-value covers every width and every mass, or those in `mass_range`. It comes from toys that
    are re-tuned, refitted and scanned, and it allows for any other form of background that
    explains the peak nearly as well. `background` is a model, by default `GaussianProcess()`, or
    expected events to hold fixed. A list of spectra is a list of channels with one signal, of which
    each receives its part of `shares`. `calibration` turns the statistic into its global p-value;
    `survey` passes one that stops early.
    """
    spectra, seed, toys = as_spectra(spectrum), seed_of(rng), checked_count("toys", toys)
    shift = _shift(spectra)
    channels = as_channels(spectra, shares, shift)
    widths, tuned = ladder(channels, width), prepare_channels(spectra, background)
    low, high = (-math.inf, math.inf) if mass_range is None else mass_range
    scan = Scan(tuned, channels, widths, (max(low + shift, 0), high + shift))
    grid, statistic, excesses = scan.grid, scan.statistic, scan.excesses()
    first, observed = excesses.found[0], excesses.found[0].statistic
    significance = calibration(
        statistic,
        tuned.source(),
        observed,
        toys=toys,
        rng=seed,
        executor=executor,
        directions=partial(statistic.directions, observed),
        block=statistic.block_for(toys),
    )
    signals = [Gaussian(each.peak.mass, each.peak.width) for each in excesses.found]
    analysis = Analysis(spectra, signals, excesses.tuned, shares, None, shift)
    (best, *others), (joint_background, joint_signal) = _measured(analysis, excesses.found)
    model, template = excesses.tuned, csr_array(shapes(channels, [first.peak]))
    is_held = model.replaced_by(template).any()
    # Peaks that only a stiff function needs are its own misfit, and must not mend its χ².
    peaks = model.peaks if tuned.masked.any() or not tuned.basis(0).rank else tuned.peaks
    is_free = not model.replaced_by(template, peaks).any()
    signal = joint_signal if is_free and best.events > 0 else None
    goodness = goodness_of(model.holding(peaks), model.values, signal)
    if is_held:  # The model's own peaks, with their tails, describe the data best.
        joint_background = model.truth
        joint_signal = np.sum([peak.expected for peak in model.peaks], axis=0)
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
        others=tuple(others),
        background=tuned.fit,
        further_backgrounds=tuned.fits[1:],
        joint_background=joint_background,
        joint_signal=joint_signal,
        joint_chi2=goodness.chi2,
        masses=grid.masses - shift,
        widths=grid.widths,
        local_zs=excesses.local_zs,
        efficiencies=statistic.scan().efficiency * np.sqrt(grid.templates.sum(axis=1)),
        shares=tuple(channels.shares),
        seed=seed,
        goodness=goodness,
        rival=best.rival * (significance.z < _BEYOND_DOUBT),
        unlisted=excesses.unlisted,
        shift=shift,
    )


def _shift(spectra: Sequence[Spectrum]) -> float:
    """A width cannot be a share of a negative mass, so such an axis starts one range above 0."""
    low, high = min(each.edges[0] for each in spectra), max(each.edges[-1] for each in spectra)
    return float(high - 2 * low) if low < 0 else 0.0


def _measured(
    analysis: Analysis, candidates: Sequence[Candidate]
) -> tuple[list[Excess], tuple[FloatArray, FloatArray]]:
    """Each excess as `extract` finds it, and the two parts of the fit with the first."""
    measured, shift, edges = {}, analysis.channels.shift, analysis.channels.positive_edges()
    for chosen, profile in analysis.profiles(freed=False):
        best, errors = profile.best, profile.errors(profile.best)[:, 0]
        zs = np.maximum(local_z(profile, needs_exact(profile, "auto")), 0)
        for row, index in enumerate(chosen.tolist()):
            candidate, peak = candidates[index], candidates[index].peak
            place, core = peak.shifted(-shift), _core(edges, peak)
            measured[index] = Excess(
                mass=place.mass,
                width=place.width if shift else peak.width,
                interval=(core[0] - shift, core[1] - shift),
                events=float(best.events[row]),
                error=float(errors[row]),
                local_z=float(zs[row]),
                rival=candidate.rival * is_contested(zs[row], candidate.ceiling),
            )
            if index == 0:
                parts = best.background[row], profile.signal(best)[row]
    return [measured[index] for index in range(len(candidates))], parts


def _core(edges: FloatArray, peak: Peak) -> tuple[float, float]:
    """The peak's own bin, and those whose centres lie within 1.5 sigmas."""
    low, high = peak.window(1.5)
    centres = (edges[:-1] + edges[1:]) / 2
    core = (centres >= low) & (centres <= high)
    core[np.searchsorted(edges[1:-1], peak.mass)] = True
    return float(edges[:-1][core][0]), float(edges[1:][core][-1])
