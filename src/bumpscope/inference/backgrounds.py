"""Backgrounds made ready for measuring a yield, and the envelope of several."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.fit import Fit
from bumpscope.background.gaussian_process import GaussianProcess
from bumpscope.background.joint import prepare_channels
from bumpscope.background.model import Background, Tuned
from bumpscope.errors import InputError
from bumpscope.inference.free_modes import FreeModes
from bumpscope.likelihood.poisson import Likelihood
from bumpscope.spectrum import Spectrum

# A fixed background's errors get a parameter in this many bins, the emptiest. In the rest they
# widen the Poisson spread, which is as good while the signal is small against the background.
_BINS_WITH_PARAMETERS = 100


@dataclass(frozen=True)
class Envelope(Background):
    """Several models, of which each fit takes the best: the discrete profiling method.

    -2 ln L gains `penalty` for each effective parameter of a model.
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

        def cost(tuned: Tuned) -> float:
            return tuned.likelihood().maximise(tuned.values[None]).cost[0] + self.cost_of(tuned)

        return min((model.prepare(spectrum) for model in self.models), key=cost).fit

    def prepare(self, spectrum: Any, widths: Sequence[float] | None = None) -> Tuned:
        raise InputError(
            "an Envelope is for fit, extract and limits, and for all channels at once; "
            "here, give one of its models"
        )

    def cost_of(self, tuned: Tuned) -> float:
        likelihood = tuned.likelihood()
        held = likelihood.basis.precision @ np.diag(likelihood.covariance)
        return self.penalty * float(likelihood.basis.rank - held) / 2


@dataclass(frozen=True, eq=False)
class Branch:
    """One background model's likelihood, and what choosing it adds to -ln L."""

    tuned: Tuned
    likelihood: Likelihood
    penalty: float = 0.0


def width_class(width: float) -> float:
    """Signals of nearly one width share a tuning, so that no result depends on its companions."""
    return min(2 ** (round(2 * math.log2(width / 0.05)) / 2) * 0.05, 0.4)


def prepare_for_yields(spectra: Sequence[Spectrum], background: Any, width: float) -> Tuned:
    """The background as `extract` and `limits` tune it for a signal of this width."""
    if len(spectra) > 1 and isinstance(background, list | tuple):
        background = [_freed(each) for each in background]
    background = _freed(background)
    has_masses = all(spectrum.edges[-2] > 0 for spectrum in spectra)
    return prepare_channels(spectra, background, [width_class(width)] if has_masses else None)


def prepare_branches(spectra: Sequence[Spectrum], background: Any, width: float) -> list[Branch]:
    if not isinstance(background, Envelope):
        tuned = prepare_for_yields(spectra, background, width)
        return [Branch(tuned, likelihood_of(tuned))]
    each = [prepare_for_yields(spectra, model, width) for model in background.models]
    # The models' likelihoods can be compared only on the same bins.
    common = np.min([tuned.inverse_weights for tuned in each], axis=0)
    return [
        Branch(tuned, likelihood_of(tuned).on_bins(common), background.cost_of(tuned))
        for tuned in each
    ]


def likelihood_of(tuned: Tuned, setting: int = 0) -> Likelihood:
    """The tuned likelihood, with log-normal parameters for the errors of a fixed background."""
    if tuned.variances is None:
        return tuned.likelihood(setting)
    basis, truth, weights = tuned.basis(setting), tuned.truth, _data_weights(tuned)
    uncertain = np.flatnonzero((tuned.variances > 0) & (truth > 0))
    bins = uncertain[np.argsort((truth / weights)[uncertain])[:_BINS_WITH_PARAMETERS]]
    functions = np.zeros((len(truth), len(bins)))
    spread = np.sqrt(np.log1p(tuned.variances[bins] / truth[bins] ** 2))
    functions[bins, np.arange(len(bins))] = spread
    inverse_weights = tuned.inverse_weights.copy()
    inverse_weights[bins] = (inverse_weights[bins] > 0) / weights[bins]
    precision = np.append(basis.precision, np.ones(len(bins)))
    wider = replace(basis, functions=np.hstack([basis.functions, functions]), precision=precision)
    return Likelihood(wider, inverse_weights, truth)


def unblinded_weights(branch: Branch) -> FloatArray:
    """The inverse weights that the likelihood will have once the blinded bins are opened."""
    tuned, likelihood = branch.tuned, branch.likelihood
    blinded = np.concatenate([fit.spectrum.blinded for fit in tuned.fits]) & (tuned.truth > 0)
    weights = _data_weights(tuned)
    if tuned.variances is not None:
        without_parameter = blinded & ~likelihood.basis.functions.any(axis=1)
        weights[without_parameter] += (tuned.variances / tuned.truth.clip(1e-80))[without_parameter]
    return np.where(blinded, 1 / weights, likelihood.inverse_weights)


def _freed(background: Any) -> Any:
    model = GaussianProcess() if background is None else background
    return FreeModes(model) if isinstance(model, GaussianProcess) else background


def _data_weights(tuned: Tuned) -> FloatArray:
    return np.concatenate([fit.spectrum.weights for fit in tuned.fits])
