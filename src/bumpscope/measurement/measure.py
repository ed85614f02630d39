"""`measure`: from a user's spectrum and rough peaks to their parameters."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.goodness import Goodness, variations
from bumpscope.background.model import comparable
from bumpscope.binning import coarse_notes
from bumpscope.data.masks import Mask
from bumpscope.errors import InputError
from bumpscope.hypotheses.signal_input import Shares
from bumpscope.inference.analysis import Analysis
from bumpscope.inference.backgrounds import Branch, models_of
from bumpscope.inference.notes import fit_notes
from bumpscope.inference.systematics import Systematics
from bumpscope.inputs import Backgrounds, Histograms, Known, Shape
from bumpscope.measurement.backgrounds import fit_over, shortfall, tuned_beside
from bumpscope.measurement.estimates import measured_peaks
from bumpscope.measurement.fitting import WEAK, JointFit, profiled
from bumpscope.measurement.inputs import as_peaks, other_known
from bumpscope.measurement.peaks import LEASH
from bumpscope.measurement.result import MeasuredPeak, Measurement
from bumpscope.measurement.systematics import with_impacts, with_systematics
from bumpscope.progress import progress_bar
from bumpscope.signals.lines import LineShape
from bumpscope.toys.blocks import one_blas_thread

MAX_PEAKS = 20
#: Parameters for all peaks, or for each.
Names: TypeAlias = Collection[str] | Sequence[Collection[str]] | None


@one_blas_thread()
@np.errstate(all="ignore")  # A fit that goes astray says so in its result.
def measure(
    spectrum: Histograms,
    peaks: Shape | Sequence[Shape],
    *,
    free: Names = None,
    background: Backgrounds | str = None,
    shares: Shares = None,
    known: Known = None,
    veto: Mask = None,
    common: Names = None,
    constraints: Mapping[str, float] | Sequence[Mapping[str, float]] | None = None,
    systematics: Systematics | None = None,
) -> Measurement:
    """Fit the peaks' yields and their `free` parameters together with the background.

    `peaks` is a list of signals, whose parameters are rough starting values. `free` names those to
    fit, in every peak that has them, or is a list with the names for each peak. By default they are
    the mass, and the natural width or else the width. Those named in `common` are fitted as one for
    all peaks, and keep the proportions of their starts. `constraints`, as `{"sigma": 0.1}`, gives
    the errors of starts that were measured elsewhere. Each interval is where the profile of -2 ln L
    rises by 1. `background`, `known`, `veto` and `systematics` are as in `extract`, and
    `background="none"` fits the peaks alone.

    A list or dict of spectra holds channels, and a peak may then be a list or dict with its shape
    in each. Its yield in each channel is fitted, unless `shares` fixes their proportions.

    >>> import bumpscope as bs
    >>> edges = np.linspace(100, 160, 121)
    >>> counts = 500 + 3000 * bs.Gaussian(125, sigma=1.5).in_bins(edges)
    >>> (peak,) = bs.measure(bs.Spectrum(edges, counts), bs.Gaussian(124, sigma=2)).peaks
    >>> round(peak.mass, 1), round(peak.sigma, 1)
    (125.0, 1.5)
    """
    listed = list(peaks) if isinstance(peaks, list | tuple) else [peaks]
    if not 0 < len(listed) <= MAX_PEAKS:
        raise InputError(f"expected 1 to {MAX_PEAKS} peaks to measure; got {len(listed):,}")
    analysis = Analysis.of(spectrum, listed, None, shares, systematics, veto=veto)
    spectra, moving = analysis.spectra, as_peaks(analysis, free, common, constraints)
    known, notes = other_known(spectra, known, moving)
    if is_alone := isinstance(background, str | int) and background in ("none", 0):
        # An event where the peaks have none then has a likelihood, though a tiny one.
        floors = [1e-6 * each.weights for each in spectra]
        background = floors if len(floors) > 1 else floors[0]
    with progress_bar(0, "steps") as bar:
        moving = replace(moving, count_step=bar.update)
        given = models_of(background)
        models = comparable([tuned_beside(each, spectra, moving, known) for each in given])
        branches, fits = zip(*(fit_over(each, moving, background) for each in models), strict=True)
        if len(fits) > 1 or any(peak.noise.any() for peak in moving.each):
            # Likelihoods can be compared only on the same bins.
            inverse_weights = np.min([fit.with_noise for fit in fits], axis=0)
            fits = tuple(fit.on_bins(inverse_weights) for fit in fits)
        penalties = np.array([branch.penalty for branch in branches])
        rises, fit, ends = profiled(fits, penalties)
        measured = tuple(measured_peaks(branch := branches[rises.argmin()], fit, ends))
        lost = shortfall(branch, fit)
        if analysis.model.names:
            varied = [with_systematics(analysis, *pair) for pair in zip(models, fits, strict=True)]
            rises, fit, ends = profiled(varied, penalties)
            measured = tuple(with_impacts(analysis, fit, ends, measured))

    branch, goodness = branches[rises.argmin()], fit.goodness
    signal = sum(peak.expected for peak in measured)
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
        background=branch.tuned.in_events(fit.background + fit.signal[0] - signal, signal),
        background_errors=np.linalg.norm(modes, axis=0) * branch.tuned.each_bin("kept"),
        known=tuple(tuple(p.component() for p in each.known) for each in branch.tuned.channels),
        models=dict(zip(["none"] if is_alone else names, rises.tolist(), strict=True)),
        goodness=goodness,
        converged=fit.converged,
        notes=tuple(dict.fromkeys([*notes, *_notes(branch, fit, ends, measured)])),
    )


def _notes(
    branch: Branch, fit: JointFit, ends: FloatArray, measured: Sequence[MeasuredPeak]
) -> Iterator[str]:
    yield from fit_notes(branch.tuned)
    for other in branch.peaks:
        where = f"{other.mass:.5g} {branch.tuned.fits[0].spectrum.unit}".strip()
        yield f"the data show another peak at {where}, which is fitted as part of the background"
    for number, (peak, found) in enumerate(zip(fit.peaks.each, measured, strict=True), 1):
        for name, side in peak.cut(ends == fit.peaks.bounds):
            yield (
                f"the interval of peak {number}'s {name} reaches its bound, "
                f"{found.intervals[name][side]:.3g}, so the data limit it on that side no further"
            )
        mass, width = peak.shapes[0].locate(peak.edges[0])
        if abs(found.mass - mass) > LEASH * width * abs(mass):
            yield f"peak {number} ended far from its start, so check that it is the one you meant"
        width = found.width
        if isinstance(shape := peak.shapes[0], LineShape):
            width = shape.varied(**found.parameters).locate(peak.edges[0])[1]
        yield from coarse_notes(peak.edges, found.mass, width)
