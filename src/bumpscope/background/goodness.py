"""Building a `Fit`, with its errors and goodness."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import chdtrc

from bumpscope.arrays import FloatArray
from bumpscope.background.fit import Fit
from bumpscope.likelihood.poisson import Likelihood
from bumpscope.spectrum import Spectrum

# Sparse bins are merged until they expect this many entries.
_GROUP_ENTRIES = 3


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
    scale = np.sqrt(np.diag(likelihood.covariance))
    sizes, axes = np.linalg.eigh(likelihood.covariance / np.outer(scale, scale))
    root = scale[:, None] * axes * np.sqrt(np.maximum(sizes, 0))
    modes = (basis.functions @ root).T * basis.slope(expected)
    whitened = modes * np.sqrt(likelihood.inverse_weights / expected)
    hat = whitened @ whitened.T
    tested = likelihood.inverse_weights if tested is None else tested
    traces = np.trace(hat), np.sum(hat**2)
    return describe_smoother(
        spectrum, model, expected, modes, traces, tested, parameters, likelihood.converged, flags
    )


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
