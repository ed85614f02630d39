"""Whether a background given as a histogram is exact, or has an uncertainty for toys to carry."""

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.counting import SMOOTH, scatters
from bumpscope.errors import InputError
from bumpscope.spectrum import TAKEN_AS_POISSON, Spectrum

_FEWEST_DIFFERENCES = 5


def background_uncertainty(
    cells: Spectrum, shape: tuple[int, ...] = (-1,)
) -> tuple[FloatArray | None, list[str]]:
    """Variances and notes. One without variances is a Poisson sample if it looks like one."""
    if cells.has_variances:
        return cells.variances(), []
    values, is_declared = cells.values(), TAKEN_AS_POISSON in cells.notes
    if len(shape) == 1 and cells.doubt and not is_declared and scatters(values, cells.edges):
        raise InputError(
            "this background, template or control region scatters as a sample does, but is scaled, "
            "weighted or rounded and has no errors; give the unscaled counts, the error of each "
            "bin (in ROOT, call Sumw2 before Scale), or its file as FILE,poisson if they are the "
            "values' roots"
        )
    if np.any(values != np.round(values)):
        return None, []
    if _is_smooth(values.reshape(shape)):
        return None, [
            "The background is too smooth for a Poisson sample, so it was taken as exact. "
            "Give it variances if it is uncertain."
        ]
    return values, [
        "The background holds whole numbers that scatter as a Poisson sample does, so that "
        "uncertainty was included. Pass its values as an array if it is exact."
    ]


def _is_smooth(values: FloatArray) -> bool:
    along = np.moveaxis(values, np.argmax(values.shape), -1)
    padded = np.pad(along, [(0, 0)] * (along.ndim - 1) + [(0, 4)])
    runs = np.lib.stride_tricks.sliding_window_view(padded, 5, axis=-1)
    runs = runs[runs.min(axis=-1) >= 3]
    if len(runs) < _FEWEST_DIFFERENCES:
        return bool(np.ptp(values) == 0)
    stencil = np.array([1, -4, 6, -4, 1])
    return bool(np.median((runs @ stencil) ** 2 / (runs @ stencil**2)) < SMOOTH)
