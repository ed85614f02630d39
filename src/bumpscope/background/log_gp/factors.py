"""Tuning the noise factors, which the published recipe does by hand."""

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.background.gaussian_process import GaussianProcess
from bumpscope.background.log_gp.regression import Bounds, LogRegression
from bumpscope.data.masks import Mask
from bumpscope.spectrum import Spectrum

_FACTORS = (0.3, 0.1, 0.03, 0.01, 0.003)
# The shares of the range in ln m, from the low edge, in which a factor is tried.
_SHARES = (0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1.0)
_TOYS = 24


def tuned_factors(spectrum: Spectrum, used: BoolArray, lengths: Bounds, mask: Mask) -> FloatArray:
    """One factor for the first bins: the mildest that fits pseudo-experiments as well as any.

    They are drawn from the default Gaussian process, which leaves peaks out, so the factors do
    not learn a signal. A fit is judged by its mean χ² from that truth.
    """
    smooth = GaussianProcess(mask=mask).prepare(spectrum)
    toys = smooth.source().draw(np.random.default_rng(0), _TOYS)
    # The floor keeps the padded tail, which no factor mends, from deciding.
    judged = used / (spectrum.weights * (smooth.truth + spectrum.weights))
    positions = np.log(spectrum.centres)
    along = (positions - positions[0]) / (positions[-1] - positions[0])
    tried = [np.ones(len(spectrum))]
    tried += [np.where(along <= share, factor, 1.0) for factor in _FACTORS for share in _SHARES]

    def risk(factors: FloatArray) -> float:
        logs = LogRegression(spectrum, used, factors, lengths).solve(toys).logs
        return float(np.mean((np.exp(np.minimum(logs, 200)) - smooth.truth) ** 2 @ judged))

    risks = np.array([risk(factors) for factors in tried])
    return tried[np.argmax(risks <= 1.05 * risks.min() + 1)]
