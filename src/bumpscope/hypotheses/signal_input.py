"""From what a user says of the signal to each channel's share of it, and to what a scan tries."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bumpscope.data.channels import as_spectra, in_order
from bumpscope.data.masks import windows
from bumpscope.data.support import dead_bins
from bumpscope.data.vetoes import open_ranges
from bumpscope.errors import InputError
from bumpscope.hypotheses.channels import Channels
from bumpscope.hypotheses.grid import ladder
from bumpscope.hypotheses.hypotheses import Hypotheses
from bumpscope.signals.by_mass import Picklable, as_by_mass, value_at
from bumpscope.signals.family import Family, InOrder, as_families
from bumpscope.signals.recipe import Lines
from bumpscope.signals.signal import Shapes, as_shapes
from bumpscope.spectrum import Spectrum

Shares = Sequence[Any] | Mapping[str, Any] | Callable[[float], Any] | None


def as_channels(spectra: Sequence[Spectrum], shares: Shares, shift: float = 0.0) -> Channels:
    """`shares` are the channels' parts of the signal, in any normalisation; equal by default.

    They may be a function of the mass, and so may each of them, or a formula of m.
    """
    edges, ordered = [each.edges + shift for each in spectra], _in_order(spectra)
    if callable(shares):
        given: Any = Picklable(shares)
    else:
        listed = [1.0] * len(edges) if shares is None else ordered(shares, "share")
        given = [as_by_mass(each, "share") for each in np.atleast_1d(np.array(listed, object))]
    by_mass = partial(_shares_at, given, len(edges), ordered)
    if isinstance(given, list) and all(isinstance(each, float) for each in given):
        return Channels(edges, by_mass(math.nan), shift)
    return Channels(edges, [1 / len(edges)] * len(edges), shift, by_mass)


def share_notes(spectra: Sequence[Spectrum], shares: Shares) -> list[str]:
    """What a result says where `as_channels` had to assume the shares."""
    if shares is not None or len(spectra) == 1:
        return []
    return ["no shares were given, so each channel is assumed to get an equal part of the signal"]


def shapes_in(spectra: Sequence[Spectrum], signal: Any) -> Shapes:
    """One signal for every channel, or a list or dict with its shape in each."""
    return as_shapes(_in_order(spectra)(signal, "signal"), len(spectra))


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
    scanned = open_ranges(spectra, mass_range)
    ranges = [(max(low + shift, 0), high + shift) for low, high in scanned]
    ends = (windows(mass_range, "mass_range").ravel() + shift).tolist()
    return Hypotheses.grid(channels, _families(spectra, signal, shift), ranges, ends)


def scanned_signals(
    spectra: Any, signal: Any, masses: Sequence[float] = (), mass_range: Any = None
) -> list[Shapes]:
    """Each family of `signal` at these `masses`, or at those that a search would scan."""
    spectra = as_spectra(spectra)
    if len(masses):
        return [family.at(mass) for family in _families(spectra, signal) for mass in masses]
    live = ~np.concatenate([dead_bins(each) | each.vetoed for each in spectra])
    grid = as_hypotheses(spectra, None, signal, None, mass_range, may_shift=False).testable(live)
    return [grid.signal(index) for index in range(len(grid.masses))]


def _families(spectra: Sequence[Spectrum], signal: Any, shift: float = 0.0) -> list[Family]:
    """`signal` is `Lines`, or whatever `search` takes by that name."""
    channels = as_channels(spectra, None, shift)
    if not isinstance(signal, Lines):
        return as_families(signal, channels.edges, _in_order(spectra))
    signal = signal if signal.has_width else replace(signal, width=ladder(channels))
    return signal.families(len(spectra), _in_order(spectra), shift)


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
