"""The expected significance of a counting experiment at the best cut on a score."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.features.inputs.sample import Truth


@dataclass(frozen=True)
class Yields:
    """Expected events before the cut.

    `uncertainty` is the background's, as a fraction. A cut must keep `min_events` simulated
    events of each class, counted as (Σw)² / Σw².
    """

    signal: float
    background: float
    uncertainty: float = 0.0
    min_events: float = 25

    def __post_init__(self) -> None:
        for name in ("signal", "background", "min_events"):
            if not 0 < getattr(self, name) < np.inf:
                raise InputError(f"{name} must be a positive number; got {getattr(self, name)}")
        if not 0 <= self.uncertainty <= 1:
            raise InputError(
                "the background's uncertainty must be a fraction from 0 to 1 (0.1 for 10%); "
                f"got {self.uncertainty}"
            )


@dataclass(frozen=True)
class Reach:
    """The significance `z` of the events that score at least `cut`, and their expected numbers."""

    z: float
    error: float
    cut: float
    signal: float
    background: float


def asimov_z(signal: ArrayLike, background: ArrayLike, uncertainty: float = 0.0) -> FloatArray:
    """Z = √(2 ((s + b) ln(1 + s/b) - s)), or its profile over a relative error on b.

    `signal` and `background` are s and b in events, and `uncertainty` is that relative error.

    >>> print(f"{asimov_z(10, 100):.2f}")
    0.98
    """
    s, b = np.asarray(signal, dtype=float), np.asarray(background, dtype=float)
    if uncertainty == 0:
        half_square = (s + b) * np.log1p(s / b) - s
    else:
        # The background is measured by a control count of 1 / uncertainty² events.
        control = uncertainty**-2
        half_square = (s + b) * np.log1p(s * control / (b * (s + b + control)))
        half_square -= control * np.log1p(s / (b + control))
    return np.sqrt(2 * np.maximum(half_square, 0))


def best_cut(scores: np.ndarray, truth: Truth, yields: Yields) -> tuple[float, bool]:
    """The cut with the highest significance less its error; -inf keeps every event.

    Subtracting the error keeps the choice from chasing a gap in the simulated background. With the
    cut comes whether the simulated events run out before the significance has clearly begun to
    fall. A tighter cut might then do far better, and this one gives only a lower bound.
    """
    levels, level = np.unique(-scores, return_inverse=True)
    moments = 2 * truth.balanced, 4 * truth.squares
    classes = truth.is_signal, ~truth.is_signal
    passing = [[np.cumsum(np.bincount(level, m * each)) for m in moments] for each in classes]
    least = (1 - 1e-9) * yields.min_events
    allowed = np.all([(kept > 0) & (kept**2 >= least * square) for kept, square in passing], axis=0)
    allowed[-1] = True
    signal, background = (_efficiency(kept[allowed], sq[allowed], sq[-1]) for kept, sq in passing)
    cuts = np.append(-levels[:-1], -np.inf)[allowed]
    z, error = _significance(signal, background, yields)
    best = np.argmax(z - error)
    return float(cuts[best]), bool(cuts[0] < scores.max() and z[0] + error[0] >= z[best])


def reach_at(cut: float, scores: np.ndarray, truth: Truth, yields: Yields) -> Reach:
    """The significance at a cut that was chosen on other events."""
    efficiencies = []
    for members, least in ((truth.is_signal, 0), (~truth.is_signal, 1 / truth.effective[0])):
        kept = members & (scores >= cut)
        # No simulated background passing is not proof that none does: count one event.
        total = max(2 * truth.balanced[kept].sum(), least)
        square = max(4 * truth.squares[kept].sum(), least**2)
        efficiencies.append(_efficiency(total, square, 4 * truth.squares[members].sum()))
    signal, background = efficiencies
    z, error = _significance(signal, background, yields)
    expected = float(signal[0] * yields.signal), float(background[0] * yields.background)
    return Reach(float(z), float(error), cut, *expected)


_Measured = tuple[FloatArray, FloatArray]


def _efficiency(kept: ArrayLike, kept_square: ArrayLike, all_square: float) -> _Measured:
    """The share of the weight that passes, and its binomial error."""
    kept, kept_square = np.asarray(kept), np.asarray(kept_square)
    variance = (1 - kept) ** 2 * kept_square + kept**2 * (all_square - kept_square)
    return kept, np.sqrt(np.maximum(variance, 0))


def _significance(signal: _Measured, background: _Measured, yields: Yields) -> _Measured:
    def z(signal: FloatArray, background: FloatArray) -> FloatArray:
        return asimov_z(signal * yields.signal, background * yields.background, yields.uncertainty)

    (s, s_error), (b, b_error) = signal, background
    step = 1e-3
    central = z(s, b)
    shifts = z(s + step * s_error, b) - central, z(s, b + step * b_error) - central
    return central, np.hypot(*shifts) / step
