"""More freedom for a background that was tuned too stiff.

While it is tuned, a peak may grow wide or take other tails, and so stand in for a bend of the
background. That bend is missing once the peak has the shape that is to be measured.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from bumpscope.arrays import FloatArray
from bumpscope.background.model import Model
from bumpscope.measurement.fitting import JointFit

_HIGHEST_DEGREE = 12
# What each mode must take off -2 ln L. Chance then seldom adds any.
_PRICE = 4.0


def with_needed_modes(fit: JointFit, tuned: Model) -> JointFit:
    """Each freed channel's background gains a polynomial, of the degree that the data ask for."""
    needed = [np.empty((len(fit.values), 0))]
    for channel, bins in zip(tuned.continua, tuned.bins, strict=True):
        if channel.is_free:
            spectrum, modes = channel.fit.spectrum, np.zeros((len(fit.values), _HIGHEST_DEGREE))
            low, high = spectrum.edges[[0, -1]]
            logs = np.log(spectrum.centres - low + max(low, (high - low) / 20))
            modes[bins] = chebvander(2 * (logs - logs[0]) / np.ptp(logs) - 1, _HIGHEST_DEGREE)[
                :, 1:
            ]
            # With a template's noise in them, they would be chosen for smoothing it away.
            modes[bins] /= np.reshape(channel.texture, (-1, 1))
            needed.append(modes[:, : _count(fit, modes)])
    if not (added := np.hstack(needed)).size:
        return fit
    basis, zeros = fit.likelihood.basis, np.zeros(added.shape[1])
    functions, precision = (
        np.hstack([basis.functions, added]),
        np.append(basis.precision, zeros + 1),
    )
    likelihood = replace(
        fit.likelihood,
        basis=replace(basis, functions=functions, precision=precision),
        coefficients=np.append(fit.likelihood.coefficients, zeros),
    )
    start = np.concatenate([fit.coefficients, zeros, fit.coordinates])
    return JointFit.of(likelihood, fit.peaks, fit.values, start)


def _count(fit: JointFit, modes: FloatArray) -> int:
    """How many of the first `modes`, with unit priors, pay their price by the score test."""
    basis, (events, slopes), count = fit.likelihood.basis, fit.signal, modes.shape[1]
    expected, change = fit.background + events, basis.slope(fit.background)[:, None]
    columns = [change * basis.functions, slopes.T, change * modes, fit.values - expected]
    pulls = (
        np.column_stack(columns)
        * np.sqrt(fit.likelihood.inverse_weights / expected.clip(1e-100))[:, None]
    )
    roots = np.sqrt(np.concatenate([basis.precision, 0 * fit.coordinates, np.ones(count + 1)]))
    priors = np.diag(roots)
    priors[: basis.rank, -1] = -fit.coefficients * roots[: basis.rank]
    triangle = np.asarray(np.linalg.qr(np.vstack([pulls, priors]), mode="r"))[-count - 1 : -1]
    # A mode that the background has already is held by its prior alone, and costs nothing.
    freedom = 1 - np.diag(triangle[:, -count - 1 : -1]) ** -2
    gains = np.cumsum(triangle[:, -1] ** 2 - _PRICE * freedom)
    return int(gains.argmax()) + 1 if gains.max() > 1 else 0
