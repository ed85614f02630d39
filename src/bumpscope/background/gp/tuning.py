"""Tuning a Gaussian process on the bins of one spectrum that a mask leaves."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.background.gp.evidence import Evidence, Setting
from bumpscope.background.gp.judge import Judge
from bumpscope.background.gp.process import Process
from bumpscope.background.model import usable_inverse_weights
from bumpscope.background.quadrature import Quadrature
from bumpscope.background.support import dead_bins
from bumpscope.kernels import Covariance, Kernel, default_kernel
from bumpscope.likelihood.basis import Basis
from bumpscope.likelihood.hypotheses import Channels, Hypotheses, ladder
from bumpscope.likelihood.peaks import Peak
from bumpscope.likelihood.poisson import Likelihood
from bumpscope.spectrum import Spectrum

MIN_BINS = 8
# The evidence is judged on at most this many groups of bins, and of signals.
_GROUPS, _SIGNALS = 160, 250
# The RBF's least length in sigmas of the signal; a shorter one could follow a peak.
SHORTEST = 4
# Settings are rivals within this much log evidence.
_CLOSE = 5
# Above this significance no grid of templates is fine enough. The best may miss this share of it.
_HUGE_Z, _MISSED = 12, 0.15


@dataclass(frozen=True, eq=False)
class Tuning:
    """The best `setting` outside `masked`, and the undersmoothed `likelihood` at its maximum.

    `coarse` holds the groups of bins that `evidence` judges by, and `smooth` is the log density
    fitted to them without undersmoothing. `log_density` is that of `likelihood`, in `fine`.
    `hint` is a huge signal with which a stiffer setting nearly won.
    """

    masked: BoolArray
    setting: Setting
    likelihood: Likelihood
    evidence: Evidence
    coarse: Process
    smooth: FloatArray
    fine: Process
    log_density: FloatArray
    hint: Peak | None = None


class Tuner:
    """Tunes with room for Gaussian signals of these `widths`, which make up `grid`.

    The masses of `grid` and `channels` have `shift` added, which is 0 unless the bins reach 0.
    """

    def __init__(
        self,
        spectrum: Spectrum,
        kernel: Kernel | None,
        undersmoothing: float,
        widths: Sequence[float] | None,
    ) -> None:
        self.spectrum, self._undersmoothing = spectrum, undersmoothing
        self.live = ~dead_bins(spectrum)
        self.inverse_weights = usable_inverse_weights(spectrum) * self.live
        first, last = np.flatnonzero(self.live)[[0, -1]]
        low, high = spectrum.edges[[first, last + 1]].tolist()
        self._limits = low, high, max(4 * float(spectrum.widths[first]) - low, 0.0)
        self.quadrature = Quadrature.of(spectrum.edges, *self._limits)
        self.group_starts = self._group_starts()
        self.shift = self._limits[2] if low <= 0 and widths is None else 0.0
        self.channels = Channels([spectrum.edges + self.shift])
        widths = widths or ladder(self.channels, None)
        self.grid = Hypotheses.grid(self.channels, widths)
        shortest = SHORTEST * float(np.median(widths))
        self.terms = (kernel or default_kernel(self.quadrature.span, shortest)).terms()
        self._masses, self._widths = self._tuning_signals()
        self._templates = self.signals(self._masses, self._widths)

    def tune(self, masked: BoolArray) -> Tuning:
        """Pick the kernels, linearising about each pick's fit until the pick stays."""
        coarse = self.grouped(masked)
        stiffest, smooth = (0,) * len(self.terms), coarse.rough_log_density()
        rough = self._evidence(coarse, smooth)
        edges_first = np.roll(range(len(self.terms)), -2).tolist()
        setting = functools.reduce(rough.improve, edges_first, stiffest)
        for _ in range(4):
            smooth, previous = coarse.fit(self.kernels(setting), 1, smooth)[1], setting
            evidence = self._evidence(coarse, smooth)
            # A second start, from the stiffest kernel, avoids most local optima.
            setting = evidence.climb(previous, stiffest)
            hint = None
            if overlooked := evidence.overlooked(setting):
                rival, index, z = overlooked
                mass, width = self._masses[index], self._widths[index]
                behind = evidence.scores[setting] - evidence.scores[rival]
                if z > _HUGE_Z and behind < _MISSED * z**2 / 2:
                    hint = Peak(mass, width, z)
                fine_grid = self.signals(*_around(mass, width))
                closer = evidence.with_signals(fine_grid, worth=4)
                if closer.score(rival) > closer.score(setting) - _CLOSE:
                    evidence, setting = closer, closer.climb(setting, rival)
            if evidence.scores[setting] < evidence.score(previous) + _CLOSE:
                break
        return replace(self._finished(masked, setting, evidence, coarse, smooth), hint=hint)

    def held(self, setting: Setting, masked: BoolArray, guess: FloatArray) -> Tuning:
        """The outcome for a given setting, from a `guess` at the groups' log density."""
        coarse = self.grouped(masked)
        smooth = coarse.fit(self.kernels(setting), 1, guess)[1]
        evidence = self._evidence(coarse, smooth)
        evidence.climb(setting)
        return self._finished(masked, setting, evidence, coarse, smooth)

    def _evidence(self, process: Process, log_density: FloatArray) -> Evidence:
        return Evidence(process, log_density, self._templates, self.terms)

    def _finished(
        self,
        masked: BoolArray,
        setting: Setting,
        evidence: Evidence,
        coarse: Process,
        smooth: FloatArray,
    ) -> Tuning:
        fine = self._process(np.arange(len(self.spectrum)), masked)
        points = coarse.quadrature.positions.ravel()
        guess = np.interp(fine.quadrature.positions, points, smooth.ravel())
        likelihood, log_density = fine.fit(self.kernels(setting), self._undersmoothing, guess)
        return Tuning(masked, setting, likelihood, evidence, coarse, smooth, fine, log_density)

    def grouped(self, masked: BoolArray) -> Process:
        return self._process(self.group_starts, masked)

    def kernels(self, setting: Setting) -> tuple[Covariance, ...]:
        return tuple(term[pick] for term, pick in zip(self.terms, setting, strict=True))

    def shortlist(self, tuning: Tuning, toys: FloatArray | None) -> tuple[list[Basis], Judge]:
        """The bases that toys pick among, the data's first, and the judge of their groups."""
        grouped = None if toys is None else np.add.reduceat(toys, self.group_starts, axis=1)
        evidence = tuning.evidence
        if tuning.masked.any():
            # Toys hold no peak, so they are judged in every bin, about the background's fit.
            whole = self.grouped(np.zeros_like(tuning.masked))
            whole = replace(
                whole, values=np.add.reduceat(tuning.likelihood.background, self.group_starts)
            )
            smooth = whole.fit(self.kernels(tuning.setting), self._undersmoothing, tuning.smooth)[1]
            evidence = self._evidence(whole, smooth)
            evidence.climb(tuning.setting)
        settings, judge = evidence.shortlist(tuning.setting, grouped)
        scale, near = self._undersmoothing, tuning.log_density
        others = [tuning.fine.basis(self.kernels(each), scale, near)[0] for each in settings[1:]]
        return [tuning.likelihood.basis, *others], judge

    def _tuning_signals(self) -> tuple[FloatArray, FloatArray]:
        """The widest rungs of the grid, since a smooth kernel can follow only those."""
        masses, widths = self.grid.masses, self.grid.widths
        rungs, sizes = np.unique(widths, return_counts=True)
        affordable = int(np.count_nonzero(sizes[::-1].cumsum() <= _SIGNALS))
        kept = widths >= rungs[-max(affordable, 1)]
        some = np.flatnonzero(kept)[:: -(-np.count_nonzero(kept) // _SIGNALS)]
        masses, widths = masses[some], widths[some]
        if 2 * len(masses) > _SIGNALS:
            return masses, widths
        # What a template misses of a strong signal counts in favour of a flexible kernel.
        return np.append(masses, masses * np.exp(widths / 4)), np.tile(widths, 2)

    def signals(self, masses: FloatArray, widths: FloatArray) -> FloatArray:
        edges = np.append(self.spectrum.edges[self.group_starts], self.spectrum.edges[-1])
        return Channels([edges + self.shift]).templates(masses, widths).toarray()

    def _group_starts(self) -> IntArray:
        """The first bin of each group. Groups are finest at the edges, where turn-ons lie."""
        bins = len(self.spectrum)
        if bins <= _GROUPS:
            return np.arange(bins)
        wanted = self.quadrature.span * (1 - np.cos(np.linspace(0, np.pi, _GROUPS))) / 2
        starts = np.searchsorted(self.quadrature.position(self.spectrum.edges[:-1]), wanted[:-1])
        borders = np.flatnonzero(np.diff(self.inverse_weights > 0)) + 1
        return np.union1d(np.minimum(starts, bins - 1), borders)

    def _process(self, starts: IntArray, masked: BoolArray) -> Process:
        spectrum, usable = self.spectrum, self.inverse_weights > 0
        edges = np.append(spectrum.edges[starts], spectrum.edges[-1])
        weights = np.add.reduceat(spectrum.weights, starts) / np.diff(starts, append=len(spectrum))
        densities = (spectrum.values() + spectrum.weights / 2) / spectrum.widths
        return Process(
            quadrature=Quadrature.of(edges, *self._limits),
            values=np.add.reduceat(spectrum.values(), starts),
            weights=weights,
            inverse_weights=np.logical_and.reduceat(usable & ~masked, starts) / weights,
            live=self.live[starts],
            level=float(np.log(densities[usable]).mean()),
        )


def _around(mass: float, width: float) -> tuple[FloatArray, FloatArray]:
    """A fine grid of masses and widths near one signal."""
    masses, widths = np.meshgrid(np.linspace(-1, 1, 17), np.geomspace(0.7, 1.4, 7))
    return mass * np.exp(width * masses.ravel()), width * widths.ravel()
