"""The outcome of fitting a background model."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from bumpscope.arrays import FloatArray
from bumpscope.result import Result
from bumpscope.spectrum import Spectrum
from bumpscope.summary import Summary, Table, state_p, with_error

#: A fit whose p-value is below this has failed.
FAILED_P = 1e-5


@dataclass(frozen=True, eq=False)
class Component:
    """A peak or a local feature at `mass`, whose sigma or scale is `reach` in the same unit.

    `effect` is a peak's events in each bin, or the factor by which a feature multiplies them.
    """

    kind: str
    mass: float
    reach: float
    effect: FloatArray

    @property
    def is_peak(self) -> bool:
        return self.kind.startswith("peak")

    @property
    def is_known(self) -> bool:
        """Whether it is a resonance that the analyst declared."""
        return self.kind == "peak (known)"


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Result):
    """A fitted background.

    `expected` is in events per bin. Each row of `modes`, (rank, bins), is an independent one-sigma
    variation of it. `chi2` has `ndf` degrees of freedom, and `p_value` is the goodness of fit.
    `flags` say what is doubtful about the fit, and are empty for a sound one. `components` are
    the model's local features and peaks. The peaks are no part of `expected` or `chi2`;
    `whole_chi2` is the χ² with them. A function's `parameters` have a `parameter_covariance`, in
    their order, from the curvature of the likelihood. `template` has the events of the template
    that the background started from, and `template_variances` what its statistical errors give the
    variance of `expected`. With `has_control`, those are a control region's.
    `is_process` marks the fit of a `GaussianProcess` from version 0.2 on.

    `model` names what was fitted to `spectrum`, with `effective_dof` effective parameters.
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
    components: tuple[Component, ...] = ()
    whole_chi2: float | None = None
    parameter_covariance: FloatArray | None = None
    template: FloatArray | None = None
    template_variances: FloatArray | None = None
    is_process: bool = False
    has_control: bool = False

    @property
    def parameter_errors(self) -> dict[str, float]:
        """0 for a parameter on its bound, and infinite for one that the data do not fix."""
        if self.parameter_covariance is None:
            return {}
        errors = np.sqrt(np.diag(self.parameter_covariance))
        return dict(zip(self.parameters, errors.tolist(), strict=True))

    @property
    def covariance(self) -> FloatArray:
        """Of `expected`, (bins, bins), in events squared."""
        modes = self.modes.reshape(-1, len(self.expected))
        return modes.T @ modes

    @property
    def errors(self) -> FloatArray:
        """One standard deviation of `expected` in each bin."""
        return np.linalg.norm(self.modes.reshape(-1, len(self.expected)), axis=0)

    @property
    def peaks(self) -> tuple[Component, ...]:
        return tuple(each for each in self.components if each.is_peak)

    @property
    def total(self) -> FloatArray:
        """`expected` and the peaks on top of it."""
        return self.expected + sum(peak.effect for peak in self.peaks)

    @property
    def chi2_with_peaks(self) -> float:
        return self.chi2 if self.whole_chi2 is None or not self.peaks else self.whole_chi2

    def summary(self) -> Summary:
        p = chdtrc(self.ndf, self.chi2_with_peaks)
        verb = "describes" if p > 0.01 else "does not describe"
        facts = {
            "model": self.model,
            "effective parameters": f"{self.effective_dof:.1f}",
            "goodness of fit": describe_goodness(self.chi2_with_peaks, self.ndf),
        }
        subject = "The background" if p >= FAILED_P else "The model failed: the background"
        if count := len(self.peaks):
            subject += f", with {'a peak' if count == 1 else f'{count} peaks'} on top of it,"
            facts["without the peaks"] = self.goodness()
        errors = self.parameter_errors
        for name, value in self.parameters.items():
            facts[name] = with_error(value, errors[name]) if errors.get(name) else f"{value:.4g}"
        notes = (*self.spectrum.notes, *self.flags)
        verdict = f"{subject} {verb} the data."
        return Summary("Background fit", verdict, facts, self.tables(), notes)

    def tables(self, title: str = "Components of the model") -> list[Table]:
        unit = f" [{self.spectrum.unit}]" if self.spectrum.unit else ""
        header = "component", f"mass{unit}", f"sigma or scale{unit}", "events"
        events = [f"{abs(c.effect).sum():,.0f}" if c.is_peak else "" for c in self.components]
        pairs = zip(self.components, events, strict=True)
        rows = [(c.kind, f"{c.mass:.5g}", f"{c.reach:.3g}", count) for c, count in pairs]
        return [Table(title, header, rows)] if rows else []

    def describe(self) -> str:
        return f"{self.model}, {self.effective_dof:.1f} effective parameters"

    def goodness(self) -> str:
        return describe_goodness(self.chi2, self.ndf)


def describe_goodness(chi2: float, ndf: float) -> str:
    size = f"{chi2:.1f}" if chi2 < 1e6 else f"{chi2:.2g}"
    return f"χ²/ndf = {size}/{ndf:.1f}, {state_p(chdtrc(ndf, chi2))}"
