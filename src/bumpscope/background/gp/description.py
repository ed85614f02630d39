"""What the chosen model holds, for analyses and for the user."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc, ndtr

from bumpscope.arrays import FloatArray, principal_axes, runs
from bumpscope.background.fit import Component, Fit
from bumpscope.background.goodness import describe_fit, pearson_chi2, variations
from bumpscope.background.gp.bins import Bins
from bumpscope.background.gp.components import (
    Components,
    Kind,
    are_peaks,
    curves_of,
    first_coefficients,
    name_of,
)
from bumpscope.background.gp.continuum import NEGLIGIBLE, Modes
from bumpscope.background.gp.laplace import peak_slopes
from bumpscope.background.gp.selection import MAX_COMPONENTS
from bumpscope.background.gp.tuning import Tuning
from bumpscope.background.peaks import SIGNIFICANT_Z, FittedPeak, with_peaks
from bumpscope.data.masks import describe_peak
from bumpscope.data.support import describe_dead
from bumpscope.kernels.base import all_parameters
from bumpscope.likelihood.basis import Basis
from bumpscope.likelihood.poisson import Likelihood
from bumpscope.signals.lines import FWHM
from bumpscope.spectrum import Spectrum
from bumpscope.summary import span

# The prior of a known peak's yield is at least this many of its errors wide.
_FREE_YIELD = 10


def fitted_peaks(modes: Modes) -> Iterator[FittedPeak]:
    """Every peak of the model. At most one that it found is not significant."""
    best, final = modes.tuning.best, modes.tuning.final
    starts, held = first_coefficients(final.parts), iter(range(len(final.parts)))
    sizes_of_groups = np.diff(modes.tuning.starts, append=len(final.bins))
    for index in np.flatnonzero(are_peaks(best.parts)).tolist():
        claim, z = modes.tuning.claims.get(index), float(best.zs[index])
        if claim and z < SIGNIFICANT_Z:
            part, coefficients = best.parts[index : index + 1], None
        else:
            part = final.parts[(own := next(held)) : own + 1]
            coefficients = final.point.coefficients[starts[own] : starts[own + 1]]
        slopes = peak_slopes(final.bins.counts, part).T * modes.live[:, None]
        coefficients = np.zeros(slopes.shape[1]) if coefficients is None else coefficients
        # The tails with the best evidence leave spurious signal, as the best kernel does.
        scales = np.full(len(coefficients), modes.undersmoothing**0.25)
        scales[:3] = 1 if claim else _FREE_YIELD * max(1 / (z + 0.1), 0.3), 1, 1
        # Only those changes of its shape are kept that the data could show.
        sizes, axes = principal_axes(final.point.whitening[:, None] * slopes * scales)
        axes, (mass, sigma) = axes[sizes**2 > NEGLIGIBLE], _as_seen(final.bins, part)
        change = (claim.expected if claim else best.point.expected) / best.point.expected - 1
        is_signed = bool(claim) and part["table"][0] >= 0
        gaussian = np.diff(ndtr((final.bins.edges - mass) / sigma))
        kind = "peak with tails" if part["kind"][0] == Kind.TAILED.value else "peak"
        peak = FittedPeak(
            mass=mass,
            width=sigma / max(abs(mass), 1e-9 * sigma),
            z=z,
            kind="peak and dip" if is_signed else kind if claim else "peak (known)",
            expected=slopes[:, 0].clip(-np.inf if is_signed else 0),
            core=slopes[:, 0] / part["size"] if is_signed else gaussian,
            instead=slopes[:, 0] + final.point.expected * np.repeat(change, sizes_of_groups),
            slopes=slopes * scales @ axes.T,
            coefficients=axes @ (coefficients / scales),
        )
        if claim:
            yield replace(peak, claims=claim.zs, rival=claim.rival)
        else:
            declared, _ = final.bins.quadrature.in_masses(part["home"][0], part["scale"][0])
            yield replace(peak, number=int(part["number"][0]), declared_mass=declared)


def _as_seen(bins: Bins, peak: Components) -> tuple[float, float]:
    """Its mass and sigma. With tails they come from where it has half its height."""
    mass, sigma = bins.quadrature.in_masses(peak["place"][0], peak["scale"][0])
    if peak["kind"][0] == Kind.PEAK.value:
        return mass, sigma
    edges = mass + sigma * np.linspace(-6, 6, 601)
    (heights,) = curves_of(bins.counts, peak, edges[1:], bins.quadrature.stretch(edges))
    first, last = np.flatnonzero(heights >= heights.max() / 2)[[0, -1]]
    low, high = edges[[first, last + 1]].tolist()
    return (low + high) / 2, (high - low) / FWHM


def describe_model(
    name: str, spectrum: Spectrum, modes: Modes, basis: Basis, peaks: Sequence[FittedPeak]
) -> Fit:
    """The fit's `expected` and χ² are the background's alone, from its fit beside the peaks."""
    tuning, values = modes.tuning, spectrum.values()
    inverse_weights, whole = modes.inverse_weights, basis
    if peaks:
        alone = Likelihood.fitted(basis, inverse_weights, modes.expected)
        whole = with_peaks(basis, alone.coefficients, peaks)
    likelihood = Likelihood.fitted(whole, inverse_weights, values)
    masses = sorted(peak.mass for peak in peaks if peak.number is None)
    flags = [describe_peak(mass, spectrum.unit) for mass in masses]
    flags += [*describe_dead(spectrum, ~modes.live), *_flags(spectrum, tuning)]
    fit = describe_fit(spectrum, likelihood, name, all_parameters(tuning.kernel), flags)
    components = [*_features(tuning), *(peak.component() for peak in peaks)]
    fit = replace(fit, components=tuple(sorted(components, key=lambda each: each.mass)))
    if not peaks and tuning.scatter.max() == 1:
        return replace(fit, whole_chi2=fit.chi2)
    expected = modes.expected * modes.live + 1e-80 if peaks else likelihood.background
    tested, own = inverse_weights * tuning.scatter, slice(basis.rank)
    chi2 = pearson_chi2(values * tested, expected * tested)[0]
    return replace(
        fit,
        expected=expected,
        modes=variations(basis, expected, likelihood.covariance[own, own]),
        chi2=chi2,
        p_value=float(chdtrc(fit.ndf, chi2)),
        whole_chi2=fit.chi2,
    )


def _features(tuning: Tuning) -> Iterator[Component]:
    point, bins = tuning.final.point, tuning.final.bins
    starts = first_coefficients(point.parts)
    first = starts[len(point.events)]
    for index in range(len(point.events), len(point.parts)):
        feature, (start, end) = point.parts[index], starts[index : index + 2]
        logs: FloatArray = (
            point.coefficients[start:end] @ point.columns[start - first : end - first]
        )
        factors = np.exp(np.clip(logs.reshape(-1, len(bins)).mean(axis=0), -100, 100))
        mass, reach = bins.quadrature.in_masses(feature["place"], feature["scale"])
        is_sharp = feature["kind"] == Kind.JUMP.value
        yield Component(name_of(feature), mass, 0.0 if is_sharp else reach, factors)


def _flags(spectrum: Spectrum, tuning: Tuning) -> Iterator[str]:
    for run in runs(tuning.scatter > 1):
        least, most = (f"{each(tuning.scatter[slice(*run)]) ** 0.5:.1f}" for each in (min, max))
        yield (
            f"the bins from {span(spectrum.edges[run], spectrum.unit)} scatter more than their "
            f"errors allow, so those are widened {' to '.join(dict.fromkeys([least, most]))} times"
        )
    if np.count_nonzero(tuning.best.parts["number"] < 0) >= MAX_COMPONENTS:
        yield f"the model holds at most {MAX_COMPONENTS} components, and may need more"
