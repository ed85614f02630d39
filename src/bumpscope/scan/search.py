"""The search for a peak of unknown mass."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np
from scipy.sparse import csr_array

from bumpscope.background.goodness import goodness_of
from bumpscope.background.peaks import SAME
from bumpscope.binning import coarse_notes
from bumpscope.data.channels import as_spectra
from bumpscope.data.masks import Mask
from bumpscope.hypotheses.hypotheses import Hypotheses
from bumpscope.hypotheses.signal_input import Shares, as_hypotheses, share_notes
from bumpscope.inputs import (
    Backgrounds,
    Histograms,
    Known,
    Signals,
    Widths,
)
from bumpscope.poisson import p_from_z
from bumpscope.scan.measured import measure_excesses
from bumpscope.scan.scanning import Scan
from bumpscope.scan.search_result import Search
from bumpscope.signals.recipe import Lines
from bumpscope.signals.signal import describe_kind
from bumpscope.toys.blocks import one_blas_thread
from bumpscope.toys.engine import checked_count
from bumpscope.toys.seeds import Seed, seed_of
from bumpscope.toys.significance import Significance, global_p


@one_blas_thread()
def search(
    spectrum: Histograms,
    width: Widths = None,
    *,
    signal: Signals = None,
    background: Backgrounds = None,
    known: Known = None,
    veto: Mask = None,
    mass_range: Mask = None,
    shares: Shares = None,
    toys: int = 10_000,
    rng: Seed = None,
    executor: Executor | None = None,
    calibration: Callable[..., Significance] = global_p,
) -> Search:
    """Scan for a peak by the likelihood ratio, with the background free.

    The signal is a Gaussian whose sigma / mass is `width`: one number, several, a function of the
    mass, a dict by channel, or None for a ladder from about one bin up. For any other shape give
    `signal`: a function such as `lambda m: CrystalBall(m, 0.006 + 1.2 / m)`, a list of such
    functions, or a list of Templates at several masses.

    The global p-value covers every signal at every mass, or at those in `mass_range`, which is
    (low, high) or a list of such. It comes from toys that are refitted and scanned, and
    it allows for any other form of background that explains the peak nearly as well.

    `background` is a model, by default `GaussianProcess()`, or expected events to hold fixed.
    `known` lists the rough shapes of resonances that belong to it, and `veto` the ranges that
    are neither fitted nor scanned.

    A list or dict of spectra are channels with one signal. A function for `signal` may then return
    a list or dict, with one shape each. Each channel receives its part of `shares`, which may be a
    function of the mass. `calibration` turns the statistic into its global p-value; `survey`
    passes one that stops early.

    >>> import bumpscope as bs
    >>> found = bs.search(bs.demo_spectrum(), width=0.04, toys=1000, rng=0)
    >>> round(found.mass, -1), found.global_z > 3
    (900.0, True)
    """
    spectra, seed, toys = as_spectra(spectrum, veto), seed_of(rng), checked_count("toys", toys)
    hypotheses = as_hypotheses(spectra, width, signal, shares, mass_range)
    scan = Scan.of(spectra, hypotheses, background, known)
    tuned, grid, statistic, excesses = scan.tuned, scan.grid, scan.statistic, scan.excesses()
    first, observed = excesses.found[0].peak, excesses.found[0].statistic
    significance = calibration(
        replace(statistic, level=observed),
        tuned.source(),
        observed,
        toys=toys,
        rng=seed,
        executor=executor,
        directions=partial(statistic.directions, observed),
        block=statistic.block_for(toys),
    )
    (best, *others), fits = measure_excesses(spectra, excesses, grid, significance)
    model, shift = excesses.tuned, grid.channels.shift
    shape = csr_array(first.in_bins(grid.channels)[None])
    (is_held,), (likeness,) = model.replaced_by(shape), model.correlations(shape, model.found)
    instead = [peak.instead for peak in compress(model.found, likeness > SAME)]
    tested = fits[1] if best.events > 0 and not is_held.any() else None
    goodness = goodness_of(model.holding(model.peaks), model.values, tested)
    if is_held.any() and len(spectra) == 1 and not grid.templates.is_signed:
        # The model's own peak, with its tails, describes the data best.
        events = np.array([peak.expected for peak in model.peaks])
        fits[:2] = model.truth + ~is_held @ events, is_held @ events
    is_ladder = width is None and (
        signal is None or (isinstance(signal, Lines) and not signal.has_width)
    )
    coarse = () if is_ladder else coarse_notes(grid.channels.edges, grid.masses, grid.widths)
    seen = abs(grid.templates) @ np.ones(len(model.truth))
    rival = model.in_events(fits[0] + sum(instead)) if best.rival and instead else None
    return Search(
        **vars(best) | significance.figures,
        signal=describe_kind(first.signal),
        local_p=p_from_z(best.local_z),
        statistic=observed,
        others=tuple(others),
        background=tuned.fits[0],
        further_backgrounds=tuned.fits[1:],
        joint_background=model.in_events(fits[0], fits[1]),
        joint_signal=fits[1],
        joint_chi2=goodness.chi2,
        without_signal=model.in_events(fits[2]),
        rival_background=rival,
        masses=grid.masses - shift,
        widths=grid.widths,
        family_numbers=grid.family_numbers,
        families=_labels(grid),
        ranges=_ranges(grid, is_limited=mass_range is not None),
        local_zs=excesses.local_zs,
        efficiencies=statistic.scan().screen.efficiency * np.sqrt(seen),
        names=tuple(spectra.names),
        shares=tuple(grid.channels.shares_at([first.mass])[0].tolist()),
        seed=seed,
        goodness=goodness,
        unlisted=excesses.unlisted,
        shift=shift,
        notes=(*coarse, *share_notes(spectra, shares)),
    )


def _labels(grid: Hypotheses) -> tuple[str, ...]:
    """Each family's widths, with its number if those do not tell it from the others."""
    labels = []
    for number in range(len(grid.families)):
        widths = grid.widths[grid.family_numbers == number]
        ends = (f"{end(widths):.2%}" for end in (np.min, np.max) if len(widths))
        labels.append(" to ".join(dict.fromkeys(ends)))
    return tuple(
        f"{label} (signal {number})" if labels.count(label) > 1 else label
        for number, label in enumerate(labels, 1)
    )


def _ranges(grid: Hypotheses, is_limited: bool) -> tuple[tuple[float, float], ...]:
    """Those scanned, if the user or the signal's own span has limited them."""
    lows, highs = zip(*(family.span for family in grid.families), strict=True)
    first, last = (end(np.concatenate(grid.channels.edges)) for end in (np.min, np.max))
    if not is_limited and min(lows) <= first and max(highs) >= last:
        return ()
    spans = np.clip(grid.ranges, max(min(lows), first), min(max(highs), last)) - grid.channels.shift
    return tuple((low, high) for low, high in spans.tolist() if low < high)
