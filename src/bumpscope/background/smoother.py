"""A `Fit` for a background that smooths the data, and maximises no single likelihood."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import chdtrc

from bumpscope.arrays import FloatArray
from bumpscope.background.fit import Fit
from bumpscope.background.goodness import pearson_chi2
from bumpscope.spectrum import Spectrum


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
