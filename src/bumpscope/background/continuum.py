"""One channel's background without its peaks, whatever model fitted it."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.sparse import csr_array

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.background.fit import Fit
from bumpscope.counting import scatters
from bumpscope.errors import InputError
from bumpscope.likelihood.basis import Basis
from bumpscope.spectrum import Spectrum

if TYPE_CHECKING:
    from bumpscope.background.control import Control
    from bumpscope.background.model import Background


@dataclass(frozen=True, eq=False)
class Continuum:
    """The `fit` of a background, whose `basis` says how it may change. Its `form` is now frozen.

    `truth` is the mean of its toys, and `weights` are the data's variance over their mean. Only
    `used` bins are in a likelihood, and `masked` ones only in a fit with a signal.

    Toys carry any `variances` of `truth`, and then take the factor `predictive` on it. They may
    pick another of its `forms`, such as the orders of a function, of which number 0 is the data's.
    With a `control` region, all but `fit` refer to (data + `padding`) / `kept`.
    """

    fit: Fit
    form: Background
    basis: Basis
    truth: FloatArray
    weights: FloatArray
    used: BoolArray
    masked: BoolArray
    variances: FloatArray
    predictive: FloatArray
    control: Control | None = None
    is_free: bool = False
    forms: int = 1

    @classmethod
    def of(cls, fit: Fit, form: Background, basis: Basis, **others: Any) -> Self:
        """By default all usable bins are used, and toys are drawn from the fit."""
        spectrum, ones = fit.spectrum, np.ones(len(fit.spectrum))
        usual: dict[str, Any] = {
            "truth": fit.expected,
            "weights": spectrum.weights,
            "used": spectrum.usable,
            "masked": ones == 0,
            "variances": 0 * ones,
            "predictive": ones,
        }
        return cls(fit, form, basis, **usual | others)

    @property
    def padding(self) -> FloatArray:
        """The events that stand for a control region's noise."""
        return self.control.padding if self.control else np.zeros(len(self.truth))

    @property
    def kept(self) -> FloatArray:
        """The share of a signal that its leakage into a control region does not cancel."""
        return self.control.kept if self.control else np.ones(len(self.truth))

    def held(self) -> Continuum:
        """In the data's form alone, which toys refit by the likelihood."""
        own = {field.name: getattr(self, field.name) for field in fields(Continuum)}
        return replace(Continuum(**own), forms=1)

    def freed(self, basis: Basis | None = None) -> Continuum:
        """As yields and limits use it, with no prior that could bias them.

        A model that has such a prior takes any `basis` as its free modes.
        """
        return self

    def choose(self, values: FloatArray) -> IntArray:
        """The form that tuning picks for each of `values` (toys, bins)."""
        return np.zeros(len(values), np.int64)

    def basis_of(self, form: int) -> Basis:
        return self.basis

    def refit(self, values: FloatArray) -> FloatArray | None:
        """Each toy's background, if the model has a recipe of its own for that."""
        return None

    def faint_features(self, signals: csr_array) -> FloatArray:
        """What each signal's Z² is lowered by, as features too faint to fit could have given it."""
        return np.zeros(signals.shape[0])


def usable_inverse_weights(spectrum: Spectrum) -> FloatArray:
    """Effective entries per event, and 0 in blinded and vetoed bins."""
    return spectrum.usable / spectrum.weights


def check_not_unblinded(given: Spectrum, data: Spectrum, name: str) -> None:
    """Refuse the open data as the background or template of their blinded copy.

    Expected events may be their own background, since they are no counts and do not scatter.
    """
    if not data.blinded.any():
        return
    try:
        theirs, ours = given.rebin(data.edges).sums[~data.blinded], data.sums[~data.blinded]
    except InputError:  # With other bins, they are other events.
        return
    is_same = np.allclose(theirs * ours.sum(), ours * theirs.sum(), rtol=1e-9, atol=0)
    are_counts = np.ptp(ours) > 0 and not np.any(ours % 1)
    if is_same and (are_counts or scatters(ours, np.arange(len(ours) + 1.0))):
        raise InputError(f"{name} holds the data themselves, and would show the blinded bins")


def check_fittable(spectrum: Spectrum, inverse_weights: np.ndarray, least_bins: int) -> None:
    """Refuse a spectrum that has too few usable bins, or no events in them."""
    if (usable := np.count_nonzero(inverse_weights)) < least_bins:
        rest = "" if usable == len(spectrum) else " outside the blinded, vetoed and masked ranges"
        raise InputError(f"too few bins: this background needs {least_bins}; got {usable}{rest}")
    if not spectrum.values() @ inverse_weights:
        raise InputError("the spectrum has no events to fit a background to")
