"""Finding the significant peaks that must stay out of the background."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.background.gp.bulges import blurred_data, bulges
from bumpscope.background.gp.edge_peaks import reviewed, weigh
from bumpscope.background.gp.masking import Masking
from bumpscope.background.gp.tuning import Tuner
from bumpscope.likelihood.peaks import SIGNIFICANT_Z, Peak
from bumpscope.likelihood.ratio import RatioScan

_MAX_PEAKS = 8
# The search ends once an edge has explained this many of its finds.
_MAX_DROPPED = 2
# The share of the misfit in its window that a Gaussian must explain for a bulge to be a peak.
_EXPLAINED = 0.8
# An excess of this significance, where the fit leaves a signal only this share of its own, may be
# what remains of a peak that is this much higher than its background.
_HINT_Z, _ABSORBING, _TALL = 2.5, 0.6, 1.3


def mask_peaks(tuner: Tuner, masked: BoolArray) -> Masking:
    """Tune outside `masked`; then mask each peak that shows, and tune again."""
    state, dropped = Masking.without_peaks(tuner, masked), 0
    finder = _Finder(state)
    while len(state.peaks) < _MAX_PEAKS and dropped < _MAX_DROPPED:
        if (found := finder.with_more(state)) is None:
            break
        state = found
        for index in reversed(range(len(found.peaks))):
            state = reviewed(state, index, finder.first)
        dropped += len(found.peaks) - len(state.peaks)
    return state.fitted_under_peaks()


class _Finder:
    """Each way to find a peak gives the state with it masked, or None."""

    def __init__(self, start: Masking) -> None:
        self.first = start.tuning
        self._tried: list[float] = []

    def with_more(self, state: Masking) -> Masking | None:
        return (
            self._with_bulges(state, state.tuning.smooth)
            or self._with_hint(state)
            or self._with_excess(state)
        )

    def _with_bulges(self, state: Masking, log_density: FloatArray) -> Masking | None:
        """Peaks that this curve shows. Weak bulges may be the ripples of a strong one."""
        found = bulges(state.tuning.coarse, log_density, state.tuner.shift)
        strong = [peak for peak in found if peak.z > found[0].z / 8][:_MAX_PEAKS]
        guesses = self._untried([peak for peak in strong if peak.width < 1.5 * state.widths[1]])
        return _attempt(state, guesses, _is_gaussian)

    def _with_hint(self, state: Masking) -> Masking | None:
        """A low peak that the fit has followed on a shoulder, where it makes no bulge."""
        hint = state.tuning.hint
        return _attempt(state, self._untried([hint] if hint else []), self._is_certain)

    def _with_excess(self, state: Masking) -> Masking | None:
        """What a scan of the unmasked bins finds."""
        grid, values = state.tuner.grid, state.tuner.spectrum.values()
        scan = RatioScan(state.tuning.likelihood, grid.templates)
        z = scan.each(values, np.empty((0, len(values))), most=8)
        best = z.argmax()
        peak = Peak(grid.masses[best], grid.widths[best], z[best])
        if peak.z >= SIGNIFICANT_Z:
            return (
                _attempt(state, [state.refined(peak, state.peaks)], _is_significant)
                # Over a fit that has followed the peak, refining it can lead astray.
                or _attempt(state, [peak], _is_significant)
                # The excess may be only a ripple beside a peak that the fit has half followed.
                or self._with_bulges(state, blurred_data(state.tuning.coarse))
            )
        if peak.z < _HINT_Z or scan.efficiency[best] >= _ABSORBING:
            return None
        # The evidence is linearised, and misjudges a peak that stands high above its background.
        return _attempt(state, [replace(peak, width=1.2 * peak.width)], _is_tall)

    def _untried(self, guesses: list[Peak]) -> list[Peak]:
        new = [p for p in guesses if all(abs(p.mass / mass - 1) >= p.width for mass in self._tried)]
        self._tried += [peak.mass for peak in new]
        return new

    def _is_certain(self, state: Masking, index: int) -> bool:
        return _is_gaussian(state, index) and weigh(state, index, self.first).is_certain


def _attempt(
    state: Masking, guesses: Sequence[Peak], holds: Callable[[Masking, int], bool]
) -> Masking | None:
    """Mask these, and keep those for which `holds` is then true."""
    while guesses:
        tried, numbered = state.with_guesses(guesses), enumerate(guesses, len(state.peaks))
        kept = [guess for index, guess in numbered if tried and holds(tried, index)]
        if len(kept) == len(guesses):
            return tried
        guesses = kept or guesses[: min(len(guesses) - 1, 1)]
    return None


def _is_significant(state: Masking, index: int) -> bool:
    return state.peaks[index].z >= SIGNIFICANT_Z


def _is_gaussian(state: Masking, index: int) -> bool:
    peak = state.peaks[index]
    if peak.z < SIGNIFICANT_Z + 0.5 or peak.width >= state.widths[1]:
        return False
    within = state.likelihood(state.others(index))
    cost = within.maximise(state.tuner.spectrum.values()[None]).cost[0]
    return peak.z**2 > _EXPLAINED * state.misfit(within, cost)


def _is_tall(state: Masking, index: int) -> bool:
    return state.height(state.peaks[index]) > _TALL and _is_gaussian(state, index)
