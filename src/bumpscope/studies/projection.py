"""Projection of a spectrum to another luminosity, with its tail extended."""

from __future__ import annotations

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.fit import Fit
from bumpscope.background.functions.exponentials import Dijet
from bumpscope.data.channels import named, naming
from bumpscope.data.masks import Mask
from bumpscope.errors import InputError
from bumpscope.inputs import (
    Backgrounds,
    ByChannel,
    Histograms,
    Known,
)
from bumpscope.spectrum import MAX_BINS, Spectrum
from bumpscope.studies.truth import as_truth
from bumpscope.summary import span

_TAIL_PARAMETERS = 3
# The bins from which the growth of the new bins is taken.
_LAST_BINS = 6
# The share of the fitted range over which the seam's correction levels off.
_FADE = 0.5


def project(
    spectrum: Histograms | ByChannel[Fit],
    scale: float,
    *,
    extend_to: float | None = None,
    tail_from: float | None = None,
    sqrt_s: float = 13000,
    smooth: bool | None = None,
    background: Backgrounds = None,
    known: Known = None,
    veto: Mask = None,
) -> Spectrum | list[Spectrum] | dict[str, Spectrum]:
    """The expected events with `scale` times the luminosity, as a truth for the other studies.

    It is a `Spectrum`, or for a list or dict of channels, a list or dict of those. Data are
    smoothed first, as in `validate`: beside the `known` resonances, which are scaled too, and on
    the template of `background`, if that has one. The ranges in `veto` stay vetoed.

    With `extend_to`, bins are added up to that mass. They follow p0 (1 - x)^p1 x^p2, with
    x = m / `sqrt_s`, fitted from `tail_from` up (by default to the upper half of the range) and
    joined on without a step or a kink, which would be a bump.

    `smooth` overrides the choice of what counts as data.

    >>> import bumpscope as bs
    >>> data = bs.demo_spectrum(0).restrict(600, 1400)
    >>> round(bs.project(data, 10).values().sum() / data.values().sum())
    10
    """
    if not (isinstance(scale, Real) and 0 < scale < math.inf):
        raise InputError(f"scale is new over old luminosity, a number above 0; got {scale!r}")
    if extend_to is None and tail_from is not None:
        raise InputError("tail_from is for extending the tail, so give extend_to as well")
    truths, projected = as_truth(spectrum, smooth, background, known, veto)[0], []
    for name, truth in named(truths).items():
        with naming(name):
            projected.append(_projected(truth, scale, extend_to, tail_from, sqrt_s))
    if isinstance(spectrum, Mapping):
        return dict(zip(spectrum, projected, strict=True))
    return projected if truths.names[0] else projected[0]


def _projected(
    truth: Spectrum, scale: float, extend_to: float | None, tail_from: float | None, sqrt_s: float
) -> Spectrum:
    edges, values = truth.edges, truth.values()
    notes = [*truth.notes, f"projected to {scale:.4g} times the luminosity"]
    if extend_to is not None:
        added = _further_edges(edges, extend_to)
        tail = truth.restrict((edges[0] + edges[-1]) / 2 if tail_from is None else tail_from)
        values = np.append(values, _continued(tail, added, sqrt_s))
        edges = np.append(edges, added)
        notes.append(
            f"the bins from {span((truth.edges[-1], edges[-1]), truth.unit)} extend a dijet "
            f"function of {_TAIL_PARAMETERS} parameters, fitted from {tail.edges[0]:.8g}"
        )
    weights = np.pad(truth.weights, (0, len(values) - len(truth)), "edge")
    variances = scale * values * weights if truth.has_variances else None
    kept: dict[str, Any] = {"label": truth.label, "unit": truth.unit, "notes": notes}
    vetoed = np.pad(truth.vetoed, (0, len(values) - len(truth)))
    return Spectrum(edges, scale * values, variances, vetoed=vetoed, **kept)


def _further_edges(edges: FloatArray, end: Any) -> FloatArray:
    """Whole bins up to `end`: as wide as the last one, or growing with the mass if those do."""
    widths = np.diff(edges[-_LAST_BINS - 1 :])
    growing = len(widths) > 1 and edges[-2] > 0 and np.all(np.diff(widths) > 1e-6 * widths[-1])
    forward, back = (np.log, np.exp) if growing else (np.positive, np.positive)
    last, step = forward(edges[-1]), forward(edges[-1]) - forward(edges[-2])
    is_beyond = isinstance(end, Real) and edges[-1] < end < math.inf
    if not is_beyond or (count := int((forward(end) - last) / step + 1e-6)) < 1:
        raise InputError(f"extend_to must be a bin or more above {edges[-1]:.8g}; got {end!r}")
    if len(edges) - 1 + count > MAX_BINS:
        raise InputError(f"extending to {end:g} would give more than {MAX_BINS:,} bins")
    return back(last + step * np.arange(1, count + 1))


def _continued(tail: Spectrum, added: FloatArray, sqrt_s: float) -> FloatArray:
    """A fit predicts its blinded bins, so the new ones enter as such."""
    if not (tail.usable & (tail.values() > 0))[-2:].all():
        raise InputError(
            "the last bins expect no events or are vetoed, so there is no tail to extend"
        )
    new = np.arange(len(tail) + len(added)) >= len(tail)
    values = np.pad(tail.values(), (0, len(added)))
    hidden = new | np.pad(tail.vetoed, (0, len(added)))
    whole = Spectrum(np.append(tail.edges, added), values, unit=tail.unit, blinded=hidden)
    expected = Dijet(_TAIL_PARAMETERS, sqrt_s).fit(whole).expected
    density = (expected / whole.widths)[len(tail) - 1 :]
    if (rising := np.flatnonzero(np.diff(density) > 0)).size:
        raise InputError(
            f"the fitted tail rises from {whole.edges[len(tail) + rising[0]]:.8g} on; "
            "change tail_from or sqrt_s, or extend less far"
        )
    # The function's misfit goes on with its last slope and then levels off, so there is no kink.
    last, centres = slice(len(tail) - 2, len(tail)), whole.centres
    before, at = np.log(tail.values()[last] / expected[last])
    slope, reach = (at - before) / np.ptp(centres[last]), _FADE * np.ptp(tail.edges)
    fading = -np.expm1((tail.centres[-1] - centres[new]) / reach)
    return expected[new] * np.exp(at + slope * reach * fading)
