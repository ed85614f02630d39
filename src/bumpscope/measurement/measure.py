"""`measure`: from a user's spectrum and rough peaks to their parameters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.goodness import Goodness, variations
from bumpscope.background.model import comparable
from bumpscope.binning import coarse_notes
from bumpscope.data.channels import as_spectra
from bumpscope.hypotheses.signal_input import Shares
from bumpscope.inference.backgrounds import Branch, Envelope
from bumpscope.inference.notes import fit_notes
from bumpscope.measurement.backgrounds import fit_over, shortfall, tuned_beside
from bumpscope.measurement.estimates import measured_peaks
from bumpscope.measurement.fitting import WEAK, JointFit
from bumpscope.measurement.inputs import as_peaks, other_known
from bumpscope.measurement.result import MeasuredPeak, Measurement
from bumpscope.signals.lines import LineShape
from bumpscope.toys.blocks import one_blas_thread


@one_blas_thread()
@np.errstate(all="ignore")  # A fit that goes astray says so in its result.
def measure(
    spectrum: Any,
    peaks: Any,
    *,
    free: Any = None,
    background: Any = None,
    shares: Shares = None,
    known: Any = None,
    veto: Any = None,
    common: Any = None,
    constraints: Any = None,
) -> Measurement:
    """Fit the peaks' yields and their `free` parameters together with the background.

    `peaks` is a list of signals, whose parameters are rough starting values. `free` names those to
    fit, in every peak that has them, or is a list with the names for each peak. By default they are
    the mass, and the natural width or else the width. Those named in `common` are fitted as one for
    all peaks, and keep the proportions of their starts. `constraints`, as `{"sigma": 0.1}`, gives
    the errors of starts that were measured elsewhere. Each interval is where the profile of -2 ln L
    rises by 1. `background`, `known` and `veto` are as in `extract`, and `background="none"` fits
    the peaks alone.

    A list or dict of spectra holds channels, and a peak may then be a list or dict with its shape
    in each. Its yield in each channel is fitted, unless `shares` fixes their proportions.

    >>> import bumpscope as bs
    >>> edges = np.linspace(100, 160, 121)
    >>> counts = 500 + 3000 * bs.Gaussian(125, sigma=1.5).in_bins(edges)
    >>> (peak,) = bs.measure(bs.Spectrum(edges, counts), bs.Gaussian(124, sigma=2)).peaks
    >>> round(peak.mass, 1), round(peak.sigma, 1)
    (125.0, 1.5)
    """
    spectra = as_spectra(spectrum, veto)
    moving = as_peaks(spectra, peaks, shares, free, common, constraints)
    known, notes = other_known(spectra, known, moving)
    if is_alone := isinstance(background, str | int) and background in ("none", 0):
        # An event where the peaks have none then has a likelihood, though a tiny one.
        floors = [1e-6 * each.weights for each in spectra]
        background = floors if len(floors) > 1 else floors[0]
    envelope = background if isinstance(background, Envelope) else None
    given = envelope.models if envelope else [background]
    models = comparable([tuned_beside(each, spectra, moving, known) for each in given])
    branches, fits = zip(*(fit_over(each, moving) for each in models), strict=True)
    penalties = [envelope.penalty_of(each.tuned.freed()) if envelope else 0 for each in branches]
    rises, fits, ends = _profiled(fits, np.array(penalties))
    branch, fit = branches[rises.argmin()], fits[rises.argmin()]

    measured = tuple(measured_peaks(branch, fit, ends))
    goodness, lost = fit.goodness, shortfall(branch, fit)
    if lost > WEAK:
        goodness = min(goodness, Goodness.of(lost**2, 1), key=lambda each: each.p_value)
        notes.append(
            f"a peak seems to have another shape than was given, and has lost {lost:.1f} errors of "
            "its yield to the background; give it tails, or add a wider peak with a common mass"
        )
    named = [k for p in moving.each for k in fit.rank + p.columns[moving.names[p.columns] != ""]]
    covariance, own = fit.covariance[np.ix_(named, named)], slice(fit.rank)
    modes = variations(fit.likelihood.basis, fit.background, fit.covariance[own, own])
    names = ("; ".join(dict.fromkeys(each.model for each in b.tuned.fits)) for b in branches)
    return Measurement(
        peaks=measured,
        correlations=covariance / np.sqrt(np.outer(*[np.diag(covariance)] * 2)),
        spectra=tuple(spectra),
        channels=tuple(spectra.names),
        background=branch.tuned.in_events(fit.background, fit.expected - fit.background),
        background_errors=np.linalg.norm(modes, axis=0),
        known=tuple(tuple(p.component() for p in each.known) for each in branch.tuned.channels),
        models=dict(zip(["none"] if is_alone else names, rises.tolist(), strict=True)),
        goodness=goodness,
        converged=fit.converged,
        notes=tuple(dict.fromkeys([*notes, *_notes(branch, fit, ends, measured)])),
    )


def _profiled(
    fits: Sequence[JointFit], penalties: FloatArray
) -> tuple[FloatArray, tuple[JointFit, ...], FloatArray]:
    """Each model's -2 ln L above the best, its fit, and intervals that span every model's part."""
    # Likelihoods can be compared only on the same bins.
    fits, parts = list(fits), []
    if len(fits) > 1 or any(peak.noise.any() for peak in fits[0].peaks.each):
        common = np.min([fit.with_noise for fit in fits], axis=0)
        fits = [fit.on_bins(common) for fit in fits]
    for index in np.argsort([fit.nll for fit in fits] + penalties):
        nlls = [fit.nll for fit in fits] + penalties
        if (room := 1 - 2 * np.nan_to_num(nlls[index] - nlls.min())) > 0:
            fits[index], ends = fits[index].profiled(room**0.5)
            parts.append(ends)
    nlls = [fit.nll for fit in fits] + penalties
    ends = np.array([np.min(parts, axis=(0, 1)), np.max(parts, axis=(0, 1))])
    return 2 * (nlls - nlls.min()), tuple(fits), ends


def _notes(
    branch: Branch, fit: JointFit, ends: FloatArray, measured: Sequence[MeasuredPeak]
) -> Iterator[str]:
    fits = branch.tuned.fits
    yield from fit_notes(branch.tuned)
    for other in branch.peaks:
        where = f"{other.mass:.5g} {fits[0].spectrum.unit}".strip()
        yield f"the data show another peak at {where}, which is fitted as part of the background"
    for number, (peak, found) in enumerate(zip(fit.peaks.each, measured, strict=True), 1):
        for name, side in peak.cut(ends == fit.peaks.bounds):
            yield (
                f"the interval of peak {number}'s {name} reaches its bound, "
                f"{found.intervals[name][side]:.3g}, so the data limit it on that side no further"
            )
        width = found.width
        if isinstance(shape := peak.shapes[0], LineShape):
            width = shape.varied(**found.parameters).locate(peak.edges[0])[1]
        yield from coarse_notes(peak.edges, found.mass, width)
