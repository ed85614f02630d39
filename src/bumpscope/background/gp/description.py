"""The `Fit` that tells a user what the chosen model holds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from bumpscope.arrays import runs
from bumpscope.background.fit import Component, Fit
from bumpscope.background.goodness import describe_fit, pearson_chi2, variations
from bumpscope.background.gp.climb import MAX_COMPONENTS
from bumpscope.background.gp.features import JUMP
from bumpscope.background.gp.tuning import Tuning
from bumpscope.background.masks import describe_peak
from bumpscope.background.peaks import FittedPeak, with_peaks
from bumpscope.background.support import describe_dead
from bumpscope.kernels.base import all_parameters
from bumpscope.likelihood.basis import Basis
from bumpscope.likelihood.poisson import Likelihood
from bumpscope.spectrum import Spectrum
from bumpscope.summary import span


def describe_model(
    name: str, spectrum: Spectrum, tuning: Tuning, basis: Basis, peaks: Sequence[FittedPeak]
) -> Fit:
    """The fit's `expected` and χ² are the background's alone, from its fit beside the peaks."""
    bins, values = tuning.final.design.bins, spectrum.values()
    inverse_weights = bins.used / bins.weights
    if peaks:
        alone = Likelihood.fitted(basis, inverse_weights, tuning.expected)
        whole = Likelihood.fitted(
            with_peaks(basis, alone.coefficients, peaks), inverse_weights, values
        )
    else:
        whole = Likelihood.fitted(basis, inverse_weights, values)
    masses = sorted(peak.mass for peak in peaks if peak.number is None)
    flags = [describe_peak(mass, spectrum.unit) for mass in masses]
    flags += [*describe_dead(spectrum, ~tuning.live), *_doubts(spectrum, tuning)]
    fit = describe_fit(spectrum, whole, name, all_parameters(tuning.best.model.kernels), flags)
    expected, own = (
        tuning.expected * tuning.live + 1e-80 if peaks else whole.background,
        slice(basis.rank),
    )
    tested = inverse_weights * tuning.scatter
    chi2 = pearson_chi2(values * tested, expected * tested)[0]
    components = [*_features(tuning), *(peak.component() for peak in peaks)]
    return replace(
        fit,
        expected=expected,
        modes=variations(basis, expected, whole.covariance[own, own]),
        chi2=chi2,
        p_value=float(chdtrc(fit.ndf, chi2)),
        components=tuple(sorted(components, key=lambda each: each.mass)),
        whole_chi2=fit.chi2,
    )


def _features(tuning: Tuning) -> Iterator[Component]:
    final = tuning.final
    low, _, shift = final.design.bins.quadrature.limits
    for feature in final.model.features:
        own = final.own(feature)
        logs = (
            (final.coefficients[own] @ final.design.columns[own])
            .reshape(-1, len(final.expected))
            .mean(axis=0)
        )
        stretch = (low + shift) * np.exp(feature.place)
        reach = 0.0 if feature.kind == JUMP else float(stretch * feature.scale)
        factors = np.exp(np.clip(logs, -100, 100))
        yield Component(feature.kind.name, float(stretch - shift), reach, factors)


def _doubts(spectrum: Spectrum, tuning: Tuning) -> Iterator[str]:
    for run in runs(tuning.scatter > 1):
        least, most = (f"{each(tuning.scatter[slice(*run)]) ** 0.5:.1f}" for each in (min, max))
        yield (
            f"the bins from {span(spectrum.edges[run], spectrum.unit)} scatter more than their "
            f"errors allow, so those are widened {' to '.join(dict.fromkeys([least, most]))} times"
        )
    if len(tuning.best.model.components) >= MAX_COMPONENTS:
        yield f"the model holds at most {MAX_COMPONENTS} components, and may need more"
