"""The goodness of fit that every result carries, and building a `Fit` with its errors."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from bumpscope.arrays import FloatArray
from bumpscope.background.fit import FAILED_P, Fit, describe_goodness
from bumpscope.likelihood.basis import Basis
from bumpscope.likelihood.poisson import Likelihood
from bumpscope.spectrum import Spectrum
from bumpscope.summary import Summary

# Sparse bins are merged until they expect this many entries.
_GROUP_ENTRIES = 3
# Below this p-value a fit is called poor.
_POOR = 1e-3


@dataclass(frozen=True)
class Goodness:
    """Pearson's `chi2` on `ndf` degrees of freedom, of the fit with any signal and peaks in it.

    A model that has `failed` supports no discovery and no exclusion.
    """

    chi2: float
    ndf: float
    p_value: float
    failed: bool

    @classmethod
    def of(cls, chi2: float, ndf: float) -> "Goodness":
        p = float(chdtrc(ndf, chi2))
        return cls(float(chi2), float(ndf), p, not p >= FAILED_P)

    def __str__(self) -> str:
        return describe_goodness(self.chi2, self.ndf)


def goodness_of(
    likelihood: Likelihood, values: FloatArray, signal: FloatArray | None = None
) -> Goodness:
    """Of the fit to `values`, in which a `signal` (events in each bin) has a free yield."""
    signals = np.empty((0, len(values))) if signal is None else signal[None]
    best = likelihood.maximise(values[None], signals[None], yields=np.ones((1, len(signals))))
    expected = likelihood.basis.expected(best.coefficients[0]) + best.yields[0] @ signals
    chi2, terms = pearson_chi2(*(likelihood.inverse_weights * [values, expected]))
    # The residuals of a smoother H have n - 2 tr H + tr H² degrees of freedom.
    hat = np.eye(likelihood.basis.rank) - likelihood.covariance * likelihood.basis.precision
    return Goodness.of(chi2, max(terms - 2 * hat.trace() + np.sum(hat * hat.T) - len(signals), 1))


def worst(each: Iterable[Goodness | None]) -> Goodness | None:
    known = (goodness for goodness in each if goodness)
    return min(known, key=lambda goodness: (goodness.p_value, -goodness.chi2), default=None)


def judged(summary: Summary, goodness: Goodness | None, lost: str) -> Summary:
    """With the goodness of fit, which leads the verdict unless it is good.

    `lost` names what a failed model cannot give, such as "no limit".
    """
    if goodness is None:
        return summary
    verdict = summary.verdict
    if goodness.failed:
        verdict = (
            f"The model failed: it does not describe the data ({goodness}), so {lost} can be "
            "quoted from it. Try another background, signal or range."
        )
    elif goodness.p_value < _POOR:
        verdict = f"The model describes the data poorly ({goodness}), so check the fit. {verdict}"
    facts = {**summary.facts, "goodness of fit": str(goodness)}
    return replace(summary, verdict=verdict, facts=facts)


def describe_fit(
    spectrum: Spectrum,
    likelihood: Likelihood,
    model: str,
    parameters: Mapping[str, float],
    flags: Sequence[str] = (),
    tested: FloatArray | None = None,
) -> Fit:
    """`likelihood` is centred on the spectrum. `tested` are the inverse weights for the χ²."""
    basis, expected = likelihood.basis, likelihood.background
    modes = variations(basis, expected, likelihood.covariance)
    whitened = modes * np.sqrt(likelihood.inverse_weights / expected)
    hat = whitened @ whitened.T
    tested = likelihood.inverse_weights if tested is None else tested
    traces = np.trace(hat), np.sum(hat**2)
    return describe_smoother(
        spectrum, model, expected, modes, traces, tested, parameters, likelihood.converged, flags
    )


def variations(basis: Basis, expected: FloatArray, covariance: FloatArray) -> FloatArray:
    """Independent one-sigma changes of `expected`, (rank, bins), from its coefficients' errors."""
    scale = np.sqrt(np.diag(covariance))
    sizes, axes = np.linalg.eigh(covariance / np.outer(scale, scale))
    root = scale[:, None] * axes * np.sqrt(np.maximum(sizes, 0))
    return np.ascontiguousarray((basis.functions @ root).T * basis.slope(expected))


def describe_smoother(
    spectrum: Spectrum,
    model: str,
    expected: FloatArray,
    modes: FloatArray,
    traces: tuple[float, float],
    tested: FloatArray,
    parameters: Mapping[str, float],
    converged: bool,
    flags: Sequence[str],
) -> Fit:
    """`traces` are tr H and tr H Hᵀ, where H maps the data's noise to the fit's."""
    chi2, groups = pearson_chi2(spectrum.values() * tested, expected * tested)
    # The residuals then have n - 2 tr H + tr H Hᵀ degrees of freedom.
    ndf = max(float(groups - 2 * traces[0] + traces[1]), 1.0)
    return Fit(
        spectrum=spectrum,
        model=model,
        expected=expected,
        modes=np.ascontiguousarray(modes),
        effective_dof=float(traces[0]),
        chi2=chi2,
        ndf=ndf,
        p_value=float(chdtrc(ndf, chi2)),
        parameters=dict(parameters),
        converged=converged,
        flags=(*flags, *(() if converged else ("the background fit did not converge",))),
    )


def pearson_chi2(entries: FloatArray, expected: FloatArray) -> tuple[float, int]:
    """χ² and its number of terms, with sparse neighbours merged."""
    starts, held = [0], 0.0
    for index, mean in enumerate(expected.tolist()):
        held += mean
        if held >= _GROUP_ENTRIES:
            starts.append(index + 1)
            held = 0.0
    starts = starts[:-1] or [0]  # What is left over joins the last group.
    seen, means = np.add.reduceat(entries, starts), np.add.reduceat(expected, starts)
    return float(np.sum((seen - means) ** 2 / np.maximum(means, 1e-300))), len(starts)
