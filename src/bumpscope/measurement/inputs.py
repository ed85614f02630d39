"""From a user's rough peaks to those that a fit moves."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.gaussian_process import smoothed
from bumpscope.background.peaks import SAME
from bumpscope.background.preparing import known_by_channel
from bumpscope.data.channels import Spectra
from bumpscope.errors import InputError
from bumpscope.hypotheses.signal_input import Shares, as_channels, shapes_in
from bumpscope.measurement.parameters import Parameter, free_names, starting_values
from bumpscope.measurement.peaks import MovingPeak, Peaks
from bumpscope.signals import Signal, Template
from bumpscope.signals.signal import Shapes
from bumpscope.spectrum import Spectrum

MAX_PEAKS = 20
# A channel holds a peak if at least this share of its shape lies in bins that are in use.
_LEAST_SEEN = 0.1


def as_peaks(
    spectra: Spectra, peaks: Any, shares: Shares, free: Any, common: Any, constraints: Any
) -> Peaks:
    """With the arguments of `measure`."""
    listed = list(peaks) if isinstance(peaks, list | tuple) else [peaks]
    if not 0 < len(listed) <= MAX_PEAKS:
        raise InputError(f"expected 1 to {MAX_PEAKS} peaks to measure; got {len(listed):,}")
    shapes, edges = [shapes_in(spectra, each) for each in listed], [s.edges for s in spectra]
    if len(set(shapes)) < len(shapes):
        raise InputError("two of the peaks are the same; start them at different masses or widths")
    shapes = [tuple(map(_smooth, own, edges)) for own in shapes]
    parts = [_parts(spectra, own, shares) for own in shapes]
    channels = [part[0].argmax() for part in parts]
    leads = [(own[k], edges[k]) for own, k in zip(shapes, channels, strict=True)]
    starts = [starting_values(*each) for each in leads]
    options = {"free": free, "common": common or (), "constraints": constraints or ()}
    frees, commons, errors = (free_names(given, starts, name) for name, given in options.items())
    # A common parameter is that of the first peak that has it.
    parameters: dict[tuple[int | None, str | int], Parameter] = {}
    moving = []
    for number, (own, part, start) in enumerate(zip(shapes, parts, starts, strict=True)):
        named = frees[number] | commons[number] | errors[number]
        keys: list[tuple[int | None, str | int]] = [(number, k) for k in range(len(part))]
        # A peak that could turn into a dip would go off after the background.
        parameters[keys[0]] = Parameter("events", (0 if named else -math.inf, math.inf))
        parameters |= dict.fromkeys(keys[1:], Parameter(""))
        for name in (name for name in start if name in named):
            keys.append((None if name in commons[number] else number, name))
            new = Parameter.of(name, *leads[number], named[name])
            if not parameters.setdefault(keys[-1], new).precision and new.precision:
                raise InputError(f"the {name} is common, so constrain it in the first peak")
        columns = np.array(list(map(list(parameters).index, keys)))
        own_free = [parameters[key] for key in keys[len(part) :]]
        moving.append(MovingPeak(own, edges, part, start, own_free, columns))
    each = [(p.name, p.bounds, p.precision) for p in parameters.values()]
    names, bounds, precision = map(np.array, zip(*each, strict=True))
    return Peaks(moving, names, bounds.T, precision)


def _smooth(shape: Signal, edges: FloatArray) -> Signal:
    """A template gets its own edges, and loses its noise, whose slopes would fix a false mass."""
    if not isinstance(shape, Template):
        return shape
    shares, edges = shape.shares, edges if shape.edges is None else shape.edges
    if shape.noise:
        with suppress(InputError):  # In a few bins, a template has no slopes to speak of.
            shares = smoothed(Spectrum(edges, shares, shares * shape.noise))
    smooth = Template((shares, edges), shape.mass, signed=True)
    smooth.noise = shape.noise
    return smooth


def _parts(spectra: Spectra, shapes: Shapes, shares: Shares) -> FloatArray:
    """A `MovingPeak`'s shares: those given, or a free yield in each channel that holds the peak."""
    inside = [
        np.abs(own.in_bins(s.edges)) @ s.usable for own, s in zip(shapes, spectra, strict=True)
    ]
    seen = np.array(inside) >= _LEAST_SEEN
    mass = shapes[0].locate(spectra[0].edges)[0]
    (given,) = as_channels(spectra, shares).shares_at([mass])
    if not given @ seen:
        raise InputError(
            f"the peak at {mass:g} lies outside {spectra[0]!r}, "
            "or in a range that is blinded or vetoed"
        )
    if shares is not None:
        return given[None]
    first, *others = np.eye(len(spectra))[seen]
    return np.array([seen / seen.sum(), *(each - first for each in others)])


def other_known(spectra: Spectra, known: Any, peaks: Peaks) -> tuple[list[Any], list[str]]:
    """Without those that are to be measured, which would be fitted twice; and a note of each."""
    listed, taken = list(zip(*known_by_channel(spectra, known), strict=True)), {}
    pairs = [list(zip(own, spectra, strict=True)) for own in listed]
    theirs = [
        np.hstack([s.in_bins(on.edges) if s else 0 * on.widths for s, on in own]) for own in pairs
    ]
    for number, peak in enumerate(peaks.each if listed else (), 1):
        sizes = np.linalg.norm(theirs, axis=1) * np.linalg.norm(peak.nominal) + 1e-300
        if (likeness := theirs @ peak.nominal / sizes).max() > SAME:
            mass = next(s.locate(on.edges)[0] for s, on in pairs[likeness.argmax()] if s)
            taken[likeness.argmax()] = (
                f"peak {number} takes the place of the known one at {mass:.5g}"
            )
    kept = (each for k, each in enumerate(listed) if k not in taken)
    return [each if len(each) > 1 else each[0] for each in kept], list(taken.values())
