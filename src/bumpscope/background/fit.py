"""The outcome of fitting a background model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import chdtrc

from bumpscope.arrays import FloatArray
from bumpscope.result import Drawing, Result
from bumpscope.spectrum import Spectrum
from bumpscope.summary import Summary


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Result):
    """A fitted background.

    `expected` is in events per bin. Each row of `modes`, (rank, bins), is an independent one-sigma
    variation of it. `chi2` has `ndf` degrees of freedom, and `p_value` is the goodness of fit.
    `flags` say what is doubtful about the fit, and are empty for a sound one.
    """

    spectrum: Spectrum
    model: str
    expected: FloatArray
    modes: FloatArray
    effective_dof: float
    chi2: float
    ndf: float
    p_value: float
    parameters: dict[str, float]
    converged: bool
    flags: tuple[str, ...]

    @property
    def covariance(self) -> FloatArray:
        """Of `expected`, (bins, bins), in events squared."""
        modes = self.modes.reshape(-1, len(self.expected))
        return modes.T @ modes

    @property
    def errors(self) -> FloatArray:
        """One standard deviation of `expected` in each bin."""
        return np.linalg.norm(self.modes.reshape(-1, len(self.expected)), axis=0)

    def summary(self) -> Summary:
        verdict = "describes" if self.p_value > 0.01 else "does not describe"
        facts = {
            "model": self.model,
            "effective parameters": f"{self.effective_dof:.1f}",
            "goodness of fit": self.goodness(),
        } | {name: f"{value:.4g}" for name, value in self.parameters.items()}
        notes = (*self.spectrum.notes, *self.flags)
        return Summary("Background fit", f"The background {verdict} the data.", facts, notes=notes)

    def goodness(self) -> str:
        return describe_goodness(self.chi2, self.ndf)

    def plots(self) -> Mapping[str, Drawing]:
        from bumpscope.plot.spectrum import draw_fit

        return {"spectrum": partial(draw_fit, fit=self)}


def describe_goodness(chi2: float, ndf: float) -> str:
    p = chdtrc(ndf, chi2)
    return f"χ²/ndf = {chi2:.1f}/{ndf:.1f}, p {f'= {p:.2g}' if p else '< 1e-300'}"
