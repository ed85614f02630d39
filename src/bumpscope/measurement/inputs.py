"""From a user's rough peaks to those that a fit moves."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.linalg import norm

from bumpscope.arrays import FloatArray
from bumpscope.background.gaussian_process import smoothed
from bumpscope.background.peaks import SAME
from bumpscope.background.preparing import known_by_channel
from bumpscope.data.channels import Spectra
from bumpscope.errors import InputError
from bumpscope.inference.analysis import Analysis
from bumpscope.measurement.parameters import Parameter, free_names, starting_values
from bumpscope.measurement.peaks import MovingPeak, Peaks
from bumpscope.signals import Signal, Template
from bumpscope.spectrum import Spectrum

# A channel holds a peak if at least this share of its shape lies in bins that are in use.
_LEAST_SEEN = 0.1


def as_peaks(analysis: Analysis, free: Any, common: Any, constraints: Any) -> Peaks:
    """With the arguments of `measure`."""
    if len(set(analysis.signals)) < len(analysis.signals):
        raise InputError("two of the peaks are the same; start them at different masses or widths")
    edges = [each.edges for each in analysis.spectra]
    shapes = [tuple(map(smooth, own, edges)) for own in analysis.signals]
    parts = [_parts(analysis, number) for number in range(len(shapes))]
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


def smooth(shape: Signal, edges: FloatArray) -> Signal:
    """A template gets its own edges, and loses its noise, whose slopes would fix a false mass."""
    if not isinstance(shape, Template):
        return shape
    shares, edges = shape.shares, edges if shape.edges is None else shape.edges
    if shape.noise:
        with suppress(InputError):  # In a few bins, a template has no slopes to speak of.
            shares = smoothed(Spectrum(edges, shares, shares * shape.noise)).total
    even = Template((shares, edges), shape.mass, signed=True)
    even.noise = shape.noise
    return even


def _parts(analysis: Analysis, number: int) -> FloatArray:
    """A `MovingPeak`'s shares: those given, or a free yield in each channel that holds the peak."""
    model, spectra = analysis.model, analysis.spectra
    pairs = zip(model.stacks, spectra, strict=True)
    seen = np.array([np.abs(stack.nominal[number]) @ s.usable for stack, s in pairs]) >= _LEAST_SEEN
    if not model.shares[number] @ seen:
        raise InputError(
            f"the peak at {model.masses[number]:g} lies outside {spectra[0]!r}, "
            "or in a range that is blinded or vetoed"
        )
    if analysis.shares is not None:
        return model.shares[[number]]
    first, *others = np.eye(len(spectra))[seen]
    return np.array([seen / seen.sum(), *(each - first for each in others)])


def other_known(spectra: Spectra, known: Any, peaks: Peaks) -> tuple[list[Any], list[str]]:
    """Without those that are to be measured, which would be fitted twice; and a note of each."""
    listed, taken = list(zip(*known_by_channel(spectra, known), strict=True)), {}
    pairs = [list(zip(own, spectra, strict=True)) for own in listed]
    theirs = [np.hstack([s.in_bins(c.edges) if s else 0 * c.widths for s, c in p]) for p in pairs]
    for number, peak in enumerate(peaks.each if listed else (), 1):
        likeness = np.nan_to_num([t @ peak.nominal / norm(t) / norm(peak.nominal) for t in theirs])
        if likeness[k := likeness.argmax()] > SAME:
            mass = next(s.locate(on.edges)[0] for s, on in pairs[k] if s)
            taken[k] = f"peak {number} takes the place of the known one at {mass:.5g}"
    kept = (each for k, each in enumerate(listed) if k not in taken)
    return [each if len(each) > 1 else each[0] for each in kept], list(taken.values())
