"""The thresholds of a validation, and one line of its table."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from numbers import Real

from bumpscope.errors import InputError
from bumpscope.summary import with_error

#: A signal-free toy with a global p below this is a false alarm.
ALARM_P = 0.1


@dataclass(frozen=True)
class Criteria:
    """What a background must achieve.

    At least `share` of the toys have a KS p above `ks_p`, a χ²/ndf below `chi2_ndf` and a
    BumpHunter p above `hunt_p`. At most `false_alarms` have a global p below 0.1, whose
    distribution stays within `flatness` of a flat one. The share of flagged intervals that cover
    any one bin is at most `clustering` above what a perfectly known background gives.

    The mean yield is off by at most `bias` errors, with a signal or without. The pulls' width
    is within `pull_width` of 1, and the slope of extracted against injected yield within `slope` of
    1. The 68% interval covers `interval_coverage` of the time, and the 95% limit `limit_coverage`.
    At most `failed_fits` of the fits fail.

    A figure fails if it lies outside its range by more than `sigmas` of its errors, or by one more
    if it is the worst of several. One that lies outside by less is undecided, and does not fail.
    """

    ks_p: float = 0.05
    chi2_ndf: float = 1.5
    hunt_p: float = 0.1
    share: float = 0.8
    false_alarms: float = 0.13
    flatness: float = 0.05
    clustering: float = 0.1
    bias: float = 0.5
    pull_width: float = 0.15
    slope: float = 0.1
    interval_coverage: float = 0.6
    limit_coverage: float = 0.93
    failed_fits: float = 0.01
    sigmas: float = 2.0

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            is_share = field.name not in ("chi2_ndf", "bias", "pull_width", "slope", "sigmas")
            if not (isinstance(value, Real) and 0 <= float(value) <= (1 if is_share else 1e6)):
                allowed = "from 0 to 1" if is_share else "from 0 up"
                raise InputError(f"the criterion {field.name} must be {allowed}; got {value!r}")
            object.__setattr__(self, field.name, float(value))


@dataclass(frozen=True)
class Check:
    """`value` ± `error` should lie from `least` to `most`. `where` says where it is worst."""

    name: str
    label: str
    value: float
    error: float
    least: float
    most: float
    passed: bool
    is_share: bool
    where: str

    @property
    def is_marginal(self) -> bool:
        """Whether it passes only thanks to its error."""
        return self.passed and not self.least <= self.value <= self.most

    def row(self) -> tuple[str, ...]:
        """Criterion, allowed range, measured, verdict and place."""
        scale, unit = (100, "%") if self.is_share else (1, "")
        least, most = (f"{scale * end:.3g}{unit}" for end in (self.least, self.most))
        wanted = f"{least} to {most}"
        if math.isinf(self.least) or math.isinf(self.most):
            wanted = f"at most {most}" if math.isinf(self.least) else f"at least {least}"
        verdict = "undecided" if self.is_marginal else "pass" if self.passed else "FAIL"
        return self.label, wanted, self.measured(), verdict, self.where

    def measured(self) -> str:
        if math.isnan(self.value):
            return "no fit"
        if self.is_share:
            return f"{100 * self.value:.1f} ± {100 * self.error:.1f}%"
        return with_error(self.value, self.error)
