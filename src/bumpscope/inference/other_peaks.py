"""Significant peaks at other masses, which stay in the fit while a signal is tested."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.inference.backgrounds import Branch
from bumpscope.inference.signal_model import SignalModel
from bumpscope.likelihood.hypotheses import Channels
from bumpscope.likelihood.peaks import Peak, shapes

# A peak whose yield is correlated this much with the signal's is the signal itself.
_SAME = 0.3


class OtherPeaks:
    """`shapes` (peaks, bins) of the `peaks`, and which are `kept` (signals, peaks).

    Left out of the fit, a peak would pull the background up, and leave deficits and falsely strong
    limits on both sides. Each has its own yield, in the channel where it was found.
    """

    def __init__(self, branches: Sequence[Branch], model: SignalModel) -> None:
        branch = max(branches, key=lambda each: len(each.tuned.peaks))
        self.peaks: list[Peak] = []
        self.shapes = np.zeros((len(branch.tuned.peaks), model.nominal.shape[1]))
        for channel, tuned in enumerate(getattr(branch.tuned, "channels", [branch.tuned])):
            for peak in tuned.peaks:
                alone = Channels([model.channels.edges[channel]])
                self.shapes[len(self.peaks), model.bins[channel]] = shapes(alone, [peak])[0]
                self.peaks.append(peak)
        masses, widths = (np.array([getattr(p, n) for p in self.peaks]) for n in ("mass", "width"))
        reach = np.maximum(masses * widths, (model.masses * model.widths)[:, None])
        self.kept: BoolArray = np.abs(masses - model.masses[:, None]) > reach
        if self.peaks:
            self.kept &= self._correlations(branch, model) < _SAME

    def _correlations(self, branch: Branch, model: SignalModel) -> FloatArray:
        """In each peak's own channel: the lesser of that with the background fixed and free."""
        likelihood, columns = branch.likelihood, []
        background, basis = likelihood.background, likelihood.basis
        weights = likelihood.inverse_weights / background
        for shape in self.shapes:
            signals = np.zeros_like(model.nominal)
            for bins in model.bins:
                signals[:, bins] = model.nominal[:, bins] * shape[bins].any()
            pull, own = likelihood.response(shape[None])
            left = shape - pull[0] @ basis.functions.T * basis.slope(background)
            free = (
                signals @ (left * weights) / np.sqrt(own) / np.sqrt(likelihood.response(signals)[1])
            )
            sizes = (signals**2 @ weights) * (shape**2 @ weights) + 1e-300
            columns.append(np.minimum(free, signals @ (shape * weights) / np.sqrt(sizes)))
        return np.transpose(columns)
