"""`measure`: from a user's spectrum and rough peaks to their parameters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.channels import Spectra, as_spectra
from bumpscope.background.goodness import variations
from bumpscope.background.peaks import SAME
from bumpscope.background.preparing import known_by_channel
from bumpscope.background.signal_input import Shares, as_channels, shapes_in
from bumpscope.binning import coarse_notes
from bumpscope.errors import InputError
from bumpscope.inference.backgrounds import Branch, Envelope
from bumpscope.inference.notes import fit_notes
from bumpscope.measurement.backgrounds import fit_over
from bumpscope.measurement.fitting import JointFit
from bumpscope.measurement.parameters import Parameter, free_names, starting_values
from bumpscope.measurement.peaks import MovingPeak, Peaks
from bumpscope.measurement.result import MeasuredPeak, Measurement
from bumpscope.signals.signal import Shapes

MAX_PEAKS = 20
# A channel holds a peak if at least this share of its shape lies in bins that are in use.
_LEAST_SEEN = 0.1


def measure(
    spectrum: Any,
    peaks: Any,
    *,
    free: Any = None,
    background: Any = None,
    shares: Shares = None,
    known: Any = None,
    veto: Any = None,
) -> Measurement:
    """Fit the peaks' yields and their `free` parameters together with the background.

    `peaks` is a list of signals, whose parameters are rough starting values. `free` names those to
    fit, in every peak that has them, or is a list with the names for each peak. By default they are
    the mass, and the natural width or else the width. Each interval is where the profile of -2 ln L
    rises by 1. `background`, `known` and `veto` are as in `extract`.

    A list or dict of spectra holds channels, and a peak may then be a list or dict with its shape
    in each. Its yield in each channel is fitted, unless `shares` fixes their proportions.
    """
    spectra = as_spectra(spectrum, veto)
    moving = _moving_peaks(spectra, peaks, free, shares)
    known, notes = _other_known(spectra, known, moving)
    models = background.models if isinstance(background, Envelope) else [background]
    branches, firsts = zip(
        *(fit_over(each, spectra, moving, known) for each in models), strict=True
    )
    penalties = [_penalty(background, *pair) for pair in zip(branches, firsts, strict=True)]
    rises, fits, ends = _profiled(firsts, np.array(penalties))
    branch, fit = branches[rises.argmin()], fits[rises.argmin()]

    named, rank = np.flatnonzero(moving.names), len(fit.coefficients)
    covariance = fit.covariance[np.ix_(rank + named, rank + named)]
    modes = variations(fit.likelihood.basis, fit.background, fit.covariance[:rank, :rank])
    each_peak = moving.columns, moving.each(fit.coordinates), fit.significances.tolist()
    measured = tuple(
        _measured(peak, fit.coordinates[own], ends[:, own], events, z)
        for peak, own, events, z in zip(moving, *each_peak, strict=True)
    )
    return Measurement(
        peaks=measured,
        correlations=covariance / np.sqrt(np.outer(*[np.diag(covariance)] * 2)),
        spectra=tuple(spectra),
        channels=tuple(spectra.names),
        background=fit.background,
        background_errors=np.linalg.norm(modes, axis=0),
        known=tuple(tuple(p.component() for p in each.known) for each in branch.tuned.channels),
        models={_name(each): rise for each, rise in zip(branches, rises.tolist(), strict=True)},
        goodness=fit.goodness,
        converged=fit.converged,
        notes=tuple(dict.fromkeys([*notes, *_model_notes(branch), *_peak_notes(moving, measured)])),
    )


def _moving_peaks(spectra: Spectra, peaks: Any, free: Any, shares: Shares) -> Peaks:
    listed = list(peaks) if isinstance(peaks, list | tuple) else [peaks]
    if not 0 < len(listed) <= MAX_PEAKS:
        raise InputError(f"expected 1 to {MAX_PEAKS} peaks to measure; got {len(listed):,}")
    shapes = [shapes_in(spectra, each) for each in listed]
    if len(set(shapes)) < len(shapes):
        raise InputError("two of the peaks are the same; start them at different masses or widths")
    edges = [each.edges for each in spectra]
    parts = [_parts(spectra, own, shares) for own in shapes]
    leads = [int(each[0].argmax()) for each in parts]
    starts = [starting_values(own[k], edges[k]) for own, k in zip(shapes, leads, strict=True)]
    moving = []
    for number, names in enumerate(free_names(free, starts)):
        lead, values = leads[number], starts[number]
        mass, width = shapes[number][lead].locate(edges[lead])
        if names and not (mass > 0 and width > 0):
            raise InputError(f"a peak that moves needs a mass and a width above 0; got {mass:g}")
        parameters = [Parameter.of(k, values[k], width) for k in names]
        moving.append(MovingPeak(shapes[number], edges, parts[number], values, parameters))
    return Peaks(moving)


def _parts(spectra: Spectra, shapes: Shapes, shares: Shares) -> FloatArray:
    """A `MovingPeak`'s shares: those given, or a free yield in each channel that holds the peak."""
    seen = np.array(
        [
            np.abs(shape.in_bins(each.edges)) @ each.usable >= _LEAST_SEEN
            for shape, each in zip(shapes, spectra, strict=True)
        ]
    )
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


def _other_known(spectra: Spectra, known: Any, peaks: Peaks) -> tuple[list[Shapes], list[str]]:
    """Without those that are to be measured, which would be fitted twice; and a note of each."""
    listed = list(zip(*known_by_channel(spectra, known), strict=True))
    if not listed:
        return [], []
    theirs = np.hstack(
        [
            [np.zeros(len(s)) if own[k] is None else own[k].in_bins(s.edges) for own in listed]
            for k, s in enumerate(spectra)
        ]
    )
    taken = {}
    for number, peak in enumerate(peaks, 1):
        sizes = np.linalg.norm(theirs, axis=1) * np.linalg.norm(peak.nominal) + 1e-300
        if (likeness := theirs @ peak.nominal / sizes).max() > SAME:
            pairs = zip(listed[index := int(likeness.argmax())], spectra, strict=True)
            mass = next(own.locate(s.edges)[0] for own, s in pairs if own is not None)
            taken[index] = f"peak {number} takes the place of the known one at {mass:.5g}"
    return [each for k, each in enumerate(listed) if k not in taken], list(taken.values())


def _penalty(background: Any, branch: Branch, fit: JointFit) -> float:
    if not isinstance(background, Envelope):
        return 0.0
    added = len(fit.coefficients) - branch.likelihood.basis.rank
    return background.penalty_of(branch.tuned) + background.penalty * added / 2


def _profiled(
    fits: Sequence[JointFit], penalties: FloatArray
) -> tuple[FloatArray, list[JointFit], FloatArray]:
    """Each model's -2 ln L above the best, its fit, and intervals that span every model's part."""
    if len(fits) > 1:  # Likelihoods can be compared only on the same bins.
        common = np.min([fit.likelihood.inverse_weights for fit in fits], axis=0)
        fits = [fit.on_bins(common) for fit in fits]
    fits, parts = list(fits), []
    for index in np.argsort([fit.nll for fit in fits] + penalties):
        nlls = [fit.nll for fit in fits] + penalties
        if (room := 1 - 2 * (nlls[index] - nlls.min())) > 0:
            fits[index], ends = fits[index].profiled(room**0.5)
            parts.append(ends)
    nlls = [fit.nll for fit in fits] + penalties
    ends = np.array([np.min(parts, axis=(0, 1)), np.max(parts, axis=(0, 1))])
    return 2 * (nlls - nlls.min()), fits, ends


def _measured(
    peak: MovingPeak, best: FloatArray, ends: FloatArray, expected: FloatArray, z: float
) -> MeasuredPeak:
    points, yields = np.vstack([ends[0], best, ends[1]]).T, best[: len(peak.shares)]
    found = {"events": points[0].tolist()} | {
        each.name: each.value(own).tolist()
        for each, own in zip(peak.free, points[len(yields) :], strict=True)
    }
    limits = {each.name: each.limits for each in peak.free}
    errors = dict.fromkeys(peak.starts, 0.0)
    for name, (low, value, high) in found.items():
        # A side that a bound cuts short says nothing of the error.
        is_cut = name in limits and np.isclose([low, high], limits[name], 1e-9, 0).any()
        errors[name] = max(value - low, high - value) if is_cut else (high - low) / 2
    values = peak.starts | {name: each[1] for name, each in found.items()}
    return MeasuredPeak(
        shape=" + ".join(dict.fromkeys(type(shape).__name__ for shape in peak.shapes)),
        mass=values.pop("mass"),
        mass_error=errors.pop("mass"),
        events=values.pop("events"),
        error=errors.pop("events"),
        parameters=values,
        errors=errors,
        intervals={name: (low, high) for name, (low, _, high) in found.items()},
        shares=tuple((yields @ peak.shares / (yields[0] or 1)).tolist()),
        expected=expected,
        z=z,
    )


def _name(branch: Branch) -> str:
    return "; ".join(dict.fromkeys(fit.model for fit in branch.tuned.fits))


def _model_notes(branch: Branch) -> Iterator[str]:
    fits = branch.tuned.fits
    yield from fit_notes(fits)
    for peak in branch.peaks:
        where = f"{peak.mass:.5g} {fits[0].spectrum.unit}".strip()
        yield f"the data show another peak at {where}, which is fitted as part of the background"


def _peak_notes(peaks: Peaks, measured: Sequence[MeasuredPeak]) -> Iterator[str]:
    cores = []
    for number, (peak, found) in enumerate(zip(peaks, measured, strict=True), 1):
        cores.append((found.mass, peak.core(found.parameters)))
        for each in peak.free:
            for end, limit in zip(found.intervals[each.name], each.limits, strict=True):
                if np.isclose(end, limit, 1e-9, 0):
                    yield (
                        f"the interval of peak {number}'s {each.name} reaches its bound, "
                        f"{limit:.3g}, so the data limit it on that side no further"
                    )
    yield from coarse_notes(peaks[0].edges, *np.transpose(cores))
