"""From what a user says of the signal to each channel's share of it, and to what a scan tries."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bumpscope.arrays import runs
from bumpscope.background.channels import as_spectra, in_order
from bumpscope.background.masks import windows
from bumpscope.background.support import dead_bins
from bumpscope.errors import InputError
from bumpscope.likelihood.hypotheses import Channels, Hypotheses, Ranges, ladder
from bumpscope.signals.by_mass import Portable, as_by_mass, value_at
from bumpscope.signals.family import Family, InOrder, as_families
from bumpscope.signals.recipe import Lines
from bumpscope.signals.signal import Shapes
from bumpscope.spectrum import Spectrum

Shares = Sequence[Any] | Mapping[str, Any] | Callable[[float], Any] | None


def as_channels(spectra: Sequence[Spectrum], shares: Shares, shift: float = 0.0) -> Channels:
    """`shares` are the channels' parts of the signal, in any normalisation; equal by default.

    They may be a function of the mass, and so may each of them, or a formula of m.
    """
    edges, ordered = [each.edges + shift for each in spectra], _in_order(spectra)
    if callable(shares):
        given: Any = Portable(shares)
    else:
        listed = [1.0] * len(edges) if shares is None else ordered(shares, "share")
        given = [as_by_mass(each, "share") for each in np.atleast_1d(np.array(listed, object))]
    by_mass = partial(_shares_at, given, len(edges), ordered)
    if isinstance(given, list) and all(isinstance(each, float) for each in given):
        return Channels(edges, by_mass(math.nan), shift)
    return Channels(edges, [1 / len(edges)] * len(edges), shift, by_mass)


def as_hypotheses(
    spectra: Any,
    width: Any = None,
    signal: Any = None,
    shares: Shares = None,
    mass_range: Any = None,
    *,
    may_shift: bool = True,
) -> Hypotheses:
    """What `search` tries for these arguments. It depends on no fit, and it can be pickled."""
    spectra = as_spectra(spectra)
    if width is not None and signal is not None:
        raise InputError("give a width or a signal, not both: a signal has a width of its own")
    signal = Lines(width) if signal is None else signal
    shift = _shift(spectra) if may_shift and isinstance(signal, Lines) else 0.0
    channels = as_channels(spectra, shares, shift)
    ranges = [(max(low + shift, 0), high + shift) for low, high in _ranges(spectra, mass_range)]
    return Hypotheses.grid(channels, families_of(spectra, signal, shift), ranges)


def families_of(spectra: Sequence[Spectrum], signal: Any, shift: float = 0.0) -> list[Family]:
    """`signal` is `Lines`, or whatever `search` takes by that name."""
    channels = as_channels(spectra, None, shift)
    if not isinstance(signal, Lines):
        return as_families(signal, channels.edges, _in_order(spectra))
    signal = signal if signal.has_width else replace(signal, width=ladder(channels))
    return signal.families(len(spectra), _in_order(spectra), shift)


def scanned_signals(
    spectra: Any, signal: Any, masses: Sequence[float] = (), mass_range: Any = None
) -> list[Shapes]:
    """Each family of `signal` at these `masses`, or at those that a search would scan."""
    spectra = as_spectra(spectra)
    if len(masses):
        return [family.at(mass) for family in families_of(spectra, signal) for mass in masses]
    live = ~np.concatenate([dead_bins(each) | each.vetoed for each in spectra])
    grid = as_hypotheses(spectra, None, signal, None, mass_range, may_shift=False).testable(live)
    return [grid.signal(index) for index in range(len(grid.masses))]


def _in_order(spectra: Sequence[Spectrum]) -> InOrder:
    """It holds the channels' names, and not their data."""
    return partial(in_order, dict.fromkeys(getattr(spectra, "names", [""])))


def _shares_at(given: Any, count: int, ordered: InOrder, mass: float) -> list[float]:
    shares = given(mass) if callable(given) else [value_at(each, mass) for each in given]
    try:
        parts = np.asarray(ordered(shares, "share"), float)
    except InputError:
        raise
    except (TypeError, ValueError):
        parts = np.empty(0)
    if parts.shape != (count,) or not (np.all(parts >= 0) and 0 < parts.sum() < np.inf):
        where = "" if math.isnan(mass) else f" at the mass {mass:.5g}"
        raise InputError(
            f"shares must be {count} numbers, none negative and not all 0; got {shares}{where}"
        )
    return list((parts / parts.sum()).tolist())


def _shift(spectra: Sequence[Spectrum]) -> float:
    """A width cannot be a share of a negative mass, so such an axis starts one range above 0."""
    low, high = min(each.edges[0] for each in spectra), max(each.edges[-1] for each in spectra)
    return float(high - 2 * low) if low < 0 else 0.0


def _ranges(spectra: Sequence[Spectrum], mass_range: Any) -> Ranges:
    """One (low, high) or several, without the masses that every channel there vetoes."""
    if not len(wanted := windows(mass_range, "mass_range")):
        wanted = np.array([[-np.inf, np.inf]])
    vetoes = [each.edges[runs(each.vetoed)] for each in spectra]
    ends = [each.edges[[0, -1]] for each in spectra]
    cuts = np.unique(np.concatenate([each.ravel() for each in (wanted, *vetoes, *ends)]))

    def covered(ranges: Any) -> Any:
        return ((cuts[:-1, None] >= ranges[:, 0]) & (cuts[1:, None] <= ranges[:, 1])).any(axis=1)

    closed = np.array([covered(each) for each in vetoes])
    is_open = (np.array([covered(each[None]) for each in ends]) & ~closed).any(axis=0)
    if not (kept := covered(wanted) & (is_open | ~closed.any(axis=0))).any():
        raise InputError(f"every mass of mass_range {mass_range} is vetoed")
    return [(low, high) for low, high in cuts[runs(kept)].tolist()]
