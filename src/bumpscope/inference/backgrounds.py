"""Backgrounds made ready for measuring a yield, and the envelope of several."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.background.fit import Fit
from bumpscope.background.model import Background, Model
from bumpscope.background.peaks import FittedPeak
from bumpscope.data.vetoes import blinded_bins
from bumpscope.errors import InputError
from bumpscope.likelihood.poisson import Likelihood
from bumpscope.spectrum import as_spectrum

# A background's own errors get a parameter in this many bins, the emptiest. In the rest they
# widen the Poisson spread, which is as good while the signal is small against the background.
_BINS_WITH_PARAMETERS = 100
#: In bins with more entries, the modes of a freed background add to its fit.
FILLED = 10


@dataclass(frozen=True)
class Envelope(Background):
    """Several models, of which each fit takes the best: the discrete profiling method.

    -2 ln L gains `penalty` for each effective parameter of a model.

    `models` is a list of backgrounds, such as `[Dijet(3), ExpPolynomial(2)]`.
    """

    models: Sequence[Background]
    penalty: float = 1.0

    def __post_init__(self) -> None:
        models = tuple(self.models) if isinstance(self.models, Sequence) else ()
        plain = (isinstance(each, Background) and not isinstance(each, Envelope) for each in models)
        if not models or not all(plain):
            raise InputError(
                f"an Envelope needs a list of background models; got {self.models!r:.80}"
            )
        if not 0 <= self.penalty < math.inf:
            raise InputError(f"penalty must be a number from 0 up; got {self.penalty}")
        object.__setattr__(self, "models", models)

    def fit(self, spectrum: Any) -> Fit:
        """The fit of the model that is best without a signal."""

        def nll(tuned: Model) -> float:
            return tuned.likelihood().maximise(tuned.values[None]).nll[0] + penalty_of(self, tuned)

        return min((model.prepare(as_spectrum(spectrum)) for model in self.models), key=nll).fits[0]

    def prepare(self, spectrum: Any) -> Model:
        raise InputError(
            "an Envelope is for fit, extract, measure and limits, and for all channels at once; "
            "here, give one of its models"
        )


def models_of(background: Any) -> Sequence[Any]:
    return background.models if isinstance(background, Envelope) else [background]


def penalty_of(background: Any, tuned: Model) -> float:
    """What an envelope adds to -ln L of one of its models, and 0 for any other background."""
    if not isinstance(background, Envelope):
        return 0.0
    likelihood = tuned.likelihood()
    held = likelihood.basis.precision @ np.diag(likelihood.covariance)
    return background.penalty * float(likelihood.basis.rank - held) / 2


@dataclass(frozen=True, eq=False)
class Branch:
    """One background model's likelihood with the peaks that it holds, and its addition to -ln L."""

    tuned: Model
    peaks: tuple[FittedPeak, ...]
    likelihood: Likelihood
    penalty: float = 0.0

    @property
    def typical(self) -> FloatArray:
        """The events that the model expects, also in blinded bins."""
        return self.tuned.truth + sum(peak.expected for peak in self.peaks)

    def on_bins(self, inverse_weights: FloatArray) -> Branch:
        return replace(self, likelihood=replace(self.likelihood, inverse_weights=inverse_weights))


def branch_of(tuned: Model, replaced: BoolArray, form: int = 0, penalty: float = 0.0) -> Branch:
    """For a signal that stands for the `replaced` ones of the model's peaks.

    The others stay in the fit. Left out, a peak would pull the background up, and leave deficits
    and falsely strong limits on both sides.
    """
    peaks = tuple(compress(tuned.peaks, ~replaced))
    likelihood = _with_errors(tuned, peaks, form)
    # Where a background can mimic the signal, the exponential's curvature makes false minima.
    adds = np.concatenate([np.full(len(c.truth), c.is_free) for c in tuned.continua])
    adds &= likelihood.background * likelihood.inverse_weights > FILLED
    if adds.any() and likelihood.basis.is_exponential:
        basis = likelihood.basis.adding_in(adds, likelihood.coefficients)
        likelihood = replace(likelihood, basis=basis)
    return Branch(tuned, peaks, likelihood, penalty)


def _with_errors(tuned: Model, peaks: Sequence[FittedPeak], form: int) -> Likelihood:
    """With log-normal parameters for the errors of a template or of a fixed background."""
    likelihood = tuned.holding(peaks, form)
    if tuned.variances is None:
        return likelihood
    bins, typical = _with_parameters(tuned), likelihood.background / tuned.predictive
    functions = np.zeros((len(typical), len(bins)))
    spread = np.sqrt(np.log1p(tuned.variances[bins] / tuned.truth[bins] ** 2))
    # A peak on top of the background has none of its errors.
    alone = tuned.truth / (tuned.truth + sum(peak.expected for peak in peaks) + 1e-300)
    functions[bins, np.arange(len(bins))] = spread * alone[bins]
    inverse_weights, basis = tuned.inverse_weights.copy(), likelihood.basis
    inverse_weights[bins] = (inverse_weights[bins] > 0) / tuned.weights[bins]
    wider = replace(
        basis,
        # The parameters take the place of the entry that toys of a fixed background add to a bin.
        offset=basis.offset - np.log(tuned.predictive),
        functions=np.hstack([basis.functions, functions]),
        precision=np.append(basis.precision, np.ones(len(bins))),
    )
    return Likelihood.fitted(wider, inverse_weights, typical)


def _with_parameters(tuned: Model) -> IntArray:
    uncertain = np.flatnonzero((np.asarray(tuned.variances) > 0) & (tuned.truth > 0))
    return uncertain[np.argsort((tuned.truth / tuned.weights)[uncertain])[:_BINS_WITH_PARAMETERS]]


def unblinded_weights(branch: Branch) -> FloatArray:
    """The inverse weights that the likelihood will have once the blinded bins are opened."""
    tuned, weights = branch.tuned, branch.tuned.weights
    blinded = blinded_bins(fit.spectrum for fit in tuned.fits)
    if tuned.variances is not None:
        widening = tuned.variances / tuned.truth.clip(1e-80)
        widening[_with_parameters(tuned)] = 0
        weights = weights + widening
    return np.where(blinded & (tuned.truth > 0), 1 / weights, branch.likelihood.inverse_weights)
