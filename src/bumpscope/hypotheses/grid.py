"""Where a scan looks: the masses of a family of signals, and a ladder of widths."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.hypotheses.channels import Channels
from bumpscope.signals.family import Family, Sliding

#: Ranges of mass, (low, high), that are in order and apart.
Ranges = Sequence[tuple[float, float]]

#: The grid's step in sigmas. A peak between two points loses about 2% of its significance.
STEP = 0.5
_RUNG = 1.5
# A wider peak than this share of the range cannot be told from a smooth background.
_WIDEST = 1 / 11
# The masses at which a family's width is looked up, to space its grid.
_PROBES = 17


def ladder(channels: Channels) -> tuple[float, ...]:
    """The widths to scan if none is given: from about one bin up."""
    bins = np.diff(np.log(channels.positive_edges))
    widest = min(bins.sum() * _WIDEST, 0.15)
    narrowest = min(0.6 * np.quantile(bins, 0.1), widest)
    rungs = 1 + math.ceil(math.log(widest / narrowest, _RUNG) - 0.25)
    return tuple(float(f"{width:.3g}") for width in np.geomspace(narrowest, widest, rungs))


def widths_at(channels: Channels, family: Family, masses: FloatArray) -> FloatArray:
    """(masses, channels)."""
    if isinstance(family, Sliding):
        return np.tile(channels.widths(family.shapes), (len(masses), 1))
    widths = [channels.widths(family.at(mass)) for mass in masses.tolist()]
    return np.reshape(widths, (len(masses), len(channels.edges)))


def scanned_spans(channels: Channels, family: Family, ranges: Ranges) -> FloatArray:
    """(spans, 2): the parts of `ranges` that have both bins and a signal."""
    edges = channels.positive_edges
    spans = np.clip(ranges, max(edges[0], family.span[0]), min(edges[-1], family.span[1]))
    return spans[spans[:, 0] < spans[:, 1]]


def scanned_masses(
    channels: Channels, family: Family, ranges: Ranges, ends: Collection[float]
) -> FloatArray:
    """At most two in a bin. The family is asked for no mass outside `ranges`.

    Where the scan stops at one of `ends`, or with the family's own span, that very mass is tested:
    the data go on there, and a signal may well lie on it.
    """
    if not len(limits := scanned_spans(channels, family, ranges)):
        return np.empty(0)
    logs = np.log(edges := channels.positive_edges)
    bins = np.diff(logs)
    if isinstance(family, Sliding):
        widths: Any = min(channels.widths(family.shapes))
    else:
        probes = np.geomspace(limits[:, 0], limits[:, 1], 2 * _PROBES + 1, axis=1)[:, 1::2].ravel()
        _check_follows(family, probes[[0, -1]], channels.edges[0])
        probed = np.log(widths_at(channels, family, probes).min(axis=1))
        widths = np.exp(np.interp(logs[:-1] + bins / 2, np.log(probes), probed))
    steps = np.append(0, np.cumsum(np.minimum(bins / (STEP * widths), 2)))

    def spaced(low: float, high: float) -> FloatArray:
        first, last = np.interp(np.log([low, high]), logs, steps)
        count = math.ceil(last - first - 1e-6)
        return np.exp(np.interp(np.linspace(first, last, count + 1)[1:-1], steps, logs))

    whole, found = spaced(edges[0], edges[-1]), []
    tested = {each for each in (*ends, *family.span) if edges[0] < each < edges[-1]}
    for low, high in limits.tolist():
        if own := sorted(tested & {low, high}):
            found.append(np.union1d(own, spaced(low, high)))
        else:
            within = whole[(whole >= low) & (whole <= high)]
            found.append(within if len(within) else np.array([(low + high) / 2]))
    return np.concatenate(found)


def _check_follows(family: Family, masses: FloatArray, edges: FloatArray) -> None:
    places = [family.at(mass)[0].locate(edges) for mass in masses.tolist()]
    if not np.all(np.isfinite(places) & (np.array(places) > 0)):
        raise InputError(f"a signal's locate must give a mass and a width above 0; got {places}")
    if places[0][0] == places[1][0]:
        raise InputError(
            f"the signal must move with the mass that its function is given, but it stays at "
            f"{places[0][0]:g}. To test one mass, use extract"
        )
