"""Whether a model keeps its limits in a program that has each varied shape at ±1σ alone.

bumpscope computes the shape anew wherever a fit takes its parameter. pyhf and Combine interpolate
between the two templates with a polynomial, and go on in a straight line beyond them.
"""

from functools import partial

import numpy as np
from scipy.optimize import least_squares
from scipy.special import kl_div, log_ndtr, ndtr, ndtri

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.inference.portable import Portable
from bumpscope.inference.signal_model import SHAPE_SOURCES
from bumpscope.names import listing

_TOLERANCE = 0.03


def check_interpolation(model: Portable) -> None:
    """Refuse a model if any of its 95% CLs limits would move by more than 3%."""
    if not (shaped := [name for name in model.names if name.startswith(SHAPE_SOURCES)]):
        return
    centres, data = np.append(np.zeros(len(model.names)), model.modes.centres), model.data
    least, null = _fit(model, data, centres, 0.0)
    ideal = partial(_fit, model, _means(model, 0.0, null), null)
    margins, bands = np.array([1 - _TOLERANCE, 1 + _TOLERANCE]) / model.unit, np.arange(-2, 3)
    # Each pair of margins must lie on the two sides of its limit.
    misses = [
        [ideal(r)[0] ** 0.5 - wanted for r in limit * margins]
        for limit, wanted in zip(model.expected, bands - ndtri(0.05 * ndtr(bands)), strict=True)
    ]
    if model.observed is not None:
        least = min(least, _fit(model, data, centres, None)[0])

        def miss(r: float) -> float:
            q, a = max(_fit(model, data, centres, r)[0] - least, 0), ideal(r)[0] ** 0.5
            z = q**0.5 if q <= a**2 else (q + a**2) / (2 * a)
            return float(np.log(0.05) + log_ndtr(a - z) - log_ndtr(-z))

        misses.append(list(map(miss, model.observed * margins)))
    if not all(below < 0 < above for below, above in misses):
        raise InputError(
            f"pyhf and Combine interpolate the signal's shape from ±1σ of {listing(shaped)}, which "
            f"would move this signal's limits by over {_TOLERANCE:.0%}; export it without that "
            "uncertainty, or take its limits from bumpscope's `limits`"
        )


def _means(model: Portable, strength: float, parameters: FloatArray) -> FloatArray:
    """The parameters are those of the systematics, and then of the modes."""
    alphas, modes = np.split(parameters, [len(model.names)])
    signal, varied = (
        each(np.zeros(1, np.int64), np.append(0, alphas)[None])[0][0]
        for each in (model.signal, model.background)
    )
    change = modes @ model.modes.exponents
    background = varied * np.where(model.modes.is_linear, 1 + change, np.exp(change))
    spurious = (alphas[model.names.index(name)] * each for name, each in model.spurious.items())
    return strength * signal + background + sum(spurious)


@np.errstate(all="ignore")
def _fit(
    model: Portable, data: FloatArray, centres: FloatArray, strength: float | None
) -> tuple[float, FloatArray]:
    """The least -2 ln L and its parameters, at this signal strength or at any from 0 up."""
    used = np.concatenate(model.channels)

    def residuals(point: FloatArray) -> FloatArray:
        r = abs(point[0]) if strength is None else strength
        means = _means(model, r, point[1:])[used].clip(1e-9, 1e30)
        deviances = 2 * kl_div(data[used], means).clip(0)
        return np.append(np.sign(means - data[used]) * deviances**0.5, point[1:] - centres)

    best = least_squares(residuals, np.append(0.5, np.zeros(len(centres))), x_scale="jac")
    return 2 * best.cost, best.x[1:]
