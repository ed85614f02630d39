"""Telling a peak at an edge of the range from a turn-on, a threshold or a cut-off.

A mask there hides the very bins that show what the edge needs. Tuning then drops the edge's term,
and whatever that described stands out as a huge peak. So these peaks are judged in all their bins.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bumpscope.arrays import FloatArray, runs
from bumpscope.background.gp.evidence import Evidence, Setting
from bumpscope.background.gp.masking import Masking
from bumpscope.background.gp.process import Process
from bumpscope.background.gp.tuning import SHORTEST, Tuner, Tuning
from bumpscope.kernels import RBF
from bumpscope.likelihood.peaks import SIGNIFICANT_Z, Peak

# The share of the range at each end that the edges' terms reach.
_NEAR = 0.25
# No edge makes a bump this much higher than the other bins predict.
_TOWERING = 2.0
# The log evidence that a peak must gain at the low end, where most spectra have a turn-on.
_LOW_PRICE = 3.0
# A smooth background may well look like a peak that is broader than this share of the range.
# Each such share beyond the first costs this much more.
_BROAD, _BROAD_PRICE = 0.04, 5.0
# The one-sigma freedom of its mass, in its sigmas, and of its width and yield, as a share.
_FREEDOM = 0.3
# Yields to try beside the fitted one, in units of the noise under the peak.
_STRENGTHS = (10, 30, 100)
# No yield may take more than this share of a bin.
_MOST = 0.9


@dataclass(frozen=True, eq=False)
class Verdict:
    """What the peak adds to the log evidence, less its price, and the best `setting`."""

    gain: float
    setting: Setting
    log_density: FloatArray

    @property
    def is_peak(self) -> bool:
        return self.gain > 0

    @property
    def is_certain(self) -> bool:
        return self.gain > SIGNIFICANT_Z**2 / 2


def reviewed(state: Masking, index: int, first: Tuning) -> Masking:
    """Without this peak if an edge explains it, or else without what its mask adds to its Z."""
    tuner, peak, others = state.tuner, state.peaks[index], state.others(index)
    if not _is_doubtful(state, peak):
        return state
    # A shorter RBF could follow any peak, so it is no explanation of this one.
    verdict = weigh(state, index, first, shortest=SHORTEST * peak.width)
    setting, guess = verdict.setting, verdict.log_density
    if verdict.is_peak and (setting == state.tuning.setting or _has_side_bands(state, peak)):
        return state
    without = replace(state, peaks=others, tuning=tuner.held(setting, state.covered(others), guess))
    if not verdict.is_peak:
        return without
    refined = without.refined(peak, others)
    if refined.z < SIGNIFICANT_Z:
        return state if verdict.is_certain else without
    if refined.z >= peak.z:
        return state
    state = state.with_peak(index, refined)
    return replace(state, tuning=tuner.held(setting, state.covered(state.peaks), guess))


def weigh(state: Masking, index: int, first: Tuning, shortest: float = 0) -> Verdict:
    """Compare the best kernels with and without a peak, among RBFs from the `shortest` up.

    `first` was tuned before any peak was masked.
    """
    tuner, peak, latest = state.tuner, state.peaks[index], state.tuning
    process = tuner.grouped(state.covered(state.others(index)))
    log_density, total = _through_data(process, first.smooth)
    alone = Evidence(process, log_density, np.zeros((1, len(total))), tuner.terms)
    alone.forbid(lambda kernel: isinstance(kernel, RBF) and kernel.length < shortest)
    null = alone.climb(first.setting, latest.setting, alone.improve_pairs(first.setting))
    starts = [(*setting, 0) for setting in (null, first.setting, latest.setting)]

    # The peak itself, and then with its mass, its width and its yield moved up and down.
    nudges = _FREEDOM * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)]).T
    masses, widths = peak.mass * (1 + peak.width * nudges[0]), peak.width * (1 + nudges[1])
    shapes = tuner.signals(masses, widths) * (1 + nudges[2, :, None])
    core = shapes[0] > 0.1 * shapes[0].max()
    noise = np.sum(shapes[0] ** 2 / (total * process.weights + process.weights**2)) ** -0.5
    most = _MOST * np.min(total[core] / shapes[0][core])
    fitted = shapes[0] @ (total - process.tangent(latest.smooth)[2]) / np.sum(shapes[0] ** 2)
    found = []
    for events in np.unique(np.clip([*noise * np.array(_STRENGTHS), fitted], noise, most)):
        rise = np.log1p(events * shapes / np.maximum(total - events * shapes[0], total / 20))
        joint = alone.with_changes(np.vstack([rise[0], (rise[1:4] - rise[4:]) / 2]))
        setting = joint.climb(*starts)
        gain = joint.scores[setting] - alone.scores[null] - _price(tuner, peak)
        found.append(Verdict(gain, setting[:-1], log_density - rise[0][:, None]))
    best = max(found, key=lambda verdict: verdict.gain)
    return best if best.is_peak else Verdict(best.gain, null, log_density)


def _is_doubtful(state: Masking, peak: Peak) -> bool:
    # Across a very broad mask the fit is too loose for a height to mean much.
    is_narrow = peak.width < 2 * _BROAD * state.tuner.quadrature.span
    towers = is_narrow and state.height(peak) > _TOWERING
    return not towers and not _NEAR < _place(state.tuner, peak) < 1 - _NEAR


def _has_side_bands(state: Masking, peak: Peak) -> bool:
    """Whether the bins beyond its mask, on each side, are at least half of those in it."""
    usable = state.tuner.inverse_weights > 0
    centre = np.searchsorted(state.tuner.channels.edges[0][1:-1][usable[:-1]], peak.mass)
    return not any(
        first <= centre < end and min(first, usable.sum() - end) < (end - first) / 2
        for first, end in runs((state.tuning.masked & ~state.masked)[usable])
    )


def _place(tuner: Tuner, peak: Peak) -> float:
    quadrature = tuner.quadrature
    return float(quadrature.position(np.array(peak.mass - tuner.shift)) / quadrature.span)


def _price(tuner: Tuner, peak: Peak) -> float:
    broadness = max(peak.width / tuner.quadrature.span / _BROAD - 1, 0)
    return _LOW_PRICE * (_place(tuner, peak) < 0.5) + _BROAD_PRICE * broadness


def _through_data(process: Process, log_density: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The log density and its events, moved to the data in well-filled bins that it misses."""
    values, expected = process.values, process.tangent(log_density)[2]
    misses = np.abs(values - expected) > 3 * np.sqrt(expected * process.weights)
    total = np.where(misses & process.live & (values > 10 * process.weights), values, expected)
    return log_density + np.log(total / expected)[:, None], total
