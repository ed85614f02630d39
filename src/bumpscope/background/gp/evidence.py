"""Choosing kernels by their evidence, in a way that leaves room for a signal."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.gp.judge import Judge, Smoother, mixture
from bumpscope.background.gp.process import Process
from bumpscope.kernels import Absent, Covariance

#: For each term of a kernel, the number of the alternative that is picked.
Setting = tuple[int, ...]

# The prior odds of a signal. Were they low, tuning would pick a kernel that explains it away.
_SIGNAL_ODDS = 50.0
# Where under this share of a signal's information survives, its strength has a prior of this many
# sigmas. Otherwise a huge signal that the background all but hides could stand in for a turn-on.
_HIDDEN, _SIGNAL_STRENGTH = 0.02, 14.0
# A signal that adds more than this to the log evidence may lose this share to a coarse grid.
_STRONG, _MISMATCH = 8, 0.5
_PILOT_TOYS = 64
_RIVALS = 60
_SHORTLIST = 8


class Evidence:
    """The evidence of settings of `terms`, with the likelihood linearised about `log_density`."""

    def __init__(
        self,
        process: Process,
        log_density: FloatArray,
        templates: FloatArray,
        terms: Sequence[Sequence[Covariance]],
    ) -> None:
        self._process, self._terms = process, terms
        _, shares, expected = process.tangent(log_density)
        root = np.sqrt(expected * process.inverse_weights)
        shares *= root[:, None]
        self._whitened = np.vecdot(shares, log_density)
        factors = ([process.quadrature.factor(kernel) for kernel in term] for term in terms)
        self._columns = [[_informative(shares, factor) for factor in term] for term in factors]
        self._stacks = [_stacked(term) for term in self._columns]
        self._head_starts = [np.array([_head_start(kernel) for kernel in term]) for term in terms]
        self._root, self._expected = root, expected
        self._judge_by(templates, np.ones(len(templates)))

    def forbid(self, is_unfit: Callable[[Covariance], bool]) -> None:
        """Before any is scored: these kernels are picked only if a term has no others."""
        for head_starts, term in zip(self._head_starts, self._terms, strict=True):
            head_starts -= 1e6 * np.array(list(map(is_unfit, term)))

    def with_signals(self, templates: FloatArray, worth: float) -> Evidence:
        """With room for more signals, which together have the prior of `worth` of the others."""
        other, priors = copy.copy(self), np.full(len(templates), worth / len(templates))
        other._judge_by(np.vstack([self._templates, templates]), np.append(self._priors, priors))
        return other

    def with_changes(self, changes: FloatArray) -> Evidence:
        """With a last term of free `changes` (modes, bins) to the log density, at one sigma."""
        other, columns = copy.copy(self), (changes * self._root).T
        other._columns, other._stacks = [*self._columns, [columns]], [*self._stacks, columns[None]]
        other._head_starts = [*self._head_starts, np.zeros(1)]
        other._judge_by(self._templates, self._priors)
        return other

    def _judge_by(self, templates: FloatArray, priors: FloatArray) -> None:
        self._templates, self._priors = templates, priors / priors.mean()
        process, root, expected = self._process, self._root, self._expected
        signals = templates * np.sqrt(process.inverse_weights / expected)
        signals /= np.linalg.norm(signals, axis=1, keepdims=True) + 1e-100
        signals[signals < 1e-10] = 0
        self._judge = Judge(expected, root / expected, signals.T)
        #: The logarithm of the data's evidence, up to a constant, for each setting tried.
        self.scores: dict[Setting, float] = {}
        self._smoothers: dict[Setting, tuple[Smoother, int]] = {}
        self._hope: tuple[float, Setting, int, float] = -np.inf, (), 0, 0

    def improve(self, setting: Setting, term: int) -> Setting:
        """The best setting that differs from this one in at most one term."""
        before, after = setting[:term], setting[term + 1 :]
        tried = [(*before, each, *after) for each in range(len(self._columns[term]))]
        if not all(each in self.scores for each in tried):
            smoothers = self._sweep(setting, term)
            judge = replace(self._judge, smoothers=[smoothers])
            plain, added = next(judge.parts(self._process.values[None]))
            scores, strongest = mixture(plain, added).ravel(), added.max(axis=-1).ravel()
            self.scores.update(zip(tried, scores.tolist(), strict=True))
            hopes = np.where(strongest > _STRONG, scores + _MISMATCH * strongest, -np.inf)
            if hopes[best := hopes.argmax()] > self._hope[0]:
                self._hope = hopes[best], tried[best], int(added[best].argmax()), strongest[best]
            self._smoothers.update((each, (smoothers, index)) for index, each in enumerate(tried))
        return max([setting, *tried], key=self.scores.__getitem__)

    def improve_pairs(self, setting: Setting) -> Setting:
        """The best setting that differs in the term with most alternatives and in one other."""
        sizes = list(map(len, self._columns))
        richest = int(np.argmax(sizes))
        varied = (
            (*setting[:term], pick, *setting[term + 1 :])
            for term, size in enumerate(sizes)
            for pick in range(size)
        )
        return max((self.improve(each, richest) for each in varied), key=self.scores.__getitem__)

    def climb(self, *starts: Setting) -> Setting:
        """From each start, change one term at a time until no change raises the evidence."""
        return max(map(self._climb, starts), key=self.scores.__getitem__)

    def _climb(self, setting: Setting) -> Setting:
        terms = [term for term, each in enumerate(self._columns) if len(each) > 1] or [0]
        while True:
            previous, setting = setting, functools.reduce(self.improve, terms, setting)
            # Written so that it also ends where a score is too large to hold the margin.
            if not self.scores[setting] > self.scores[previous] + 0.01:
                return setting

    def score(self, setting: Setting) -> float:
        self.improve(setting, 0)
        return self.scores[setting]

    def overlooked(self, best: Setting) -> tuple[Setting, int, float] | None:
        """A setting, a signal and its Z that might beat `best`, with a closer template."""
        hope, setting, signal, added = self._hope
        is_rival = hope > self.scores[best] and setting != best
        return (setting, signal, float(np.sqrt(2 * added))) if is_rival else None

    def shortlist(self, best: Setting, toys: FloatArray | None) -> tuple[list[Setting], Judge]:
        """`best`, then the settings that toys need most, and their judge.

        Background-only toys need only settings close to the data's. For any other `toys` the
        neighbours of each setting that is kept are tried as well.
        """
        expected, explore = self._judge.expected, toys is not None
        if toys is None:
            noise = np.random.default_rng(0).standard_normal((_PILOT_TOYS, len(expected)))
            toys = expected + noise * np.sqrt(expected * self._process.weights)
        kept, smoothers = [best], dict[Setting, Smoother]()
        evidences = np.empty((0, len(toys)))
        while len(kept) < _SHORTLIST * (1 + explore):
            for term in range(len(best)) if explore else ():
                self.improve(kept[-1], term)
            if explore or not smoothers:
                floor = self.scores[best] - (25 if explore else 12)
                ranked = sorted(self.scores, key=self.scores.__getitem__, reverse=True)
                near = [best, *(each for each in ranked if self.scores[each] > floor)]
                near = near if explore else near[:_RIVALS]
                new = {each: self._picked(each) for each in near if each not in smoothers}
                judge = replace(self._judge, smoothers=list(new.values()))
                evidences = np.vstack([evidences, *([judge.log_evidences(toys)] if new else [])])
                smoothers |= new
            # Add whichever setting brings the toys' evidence closest to their best.
            held = evidences[[setting in kept for setting in smoothers]].max(axis=0)
            gains = np.maximum(evidences - held, 0).mean(axis=1)
            if gains.max() < 0.01:
                break
            kept.append(list(smoothers)[gains.argmax()])
        return kept, replace(self._judge, smoothers=[smoothers[setting] for setting in kept])

    def _picked(self, setting: Setting) -> Smoother:
        batch, index = self._smoothers[setting]
        return batch.pick(index)

    def _sweep(self, setting: Setting, term: int) -> Smoother:
        """Every alternative for one term, after one decomposition of the other terms."""
        bins, stack = len(self._whitened), self._stacks[term]
        rest = [self._columns[other][pick] for other, pick in enumerate(setting) if other != term]
        columns = np.hstack([np.empty((bins, 0)), *rest])
        # Orthogonalising keeps the digits that the normal equations lose at 1e9 events a bin.
        shared, triangle = np.linalg.qr(np.vstack([columns, np.eye(columns.shape[1])]))
        own = -shared @ (shared[:bins].T @ stack)
        own[:, :bins] += stack
        lower = np.linalg.cholesky(own.mT @ own + np.eye(stack.shape[2]))
        own = own[:, :bins] @ np.linalg.inv(lower).mT
        hat = np.dstack([np.broadcast_to(shared[:bins], (len(own), *columns.shape)), own])
        misfit = self._whitened - self._whitened @ hat[0, :, : columns.shape[1]] @ shared[:bins].T
        misfit = misfit - np.vecdot(own, (self._whitened @ own)[:, None])
        absorbed = hat.mT @ self._judge.signals
        surviving = 1 - np.sum(absorbed**2, axis=1, keepdims=True)
        information = surviving + _SIGNAL_STRENGTH**-2 / (1 + (surviving / _HIDDEN) ** 2)
        occam = np.log(np.abs(triangle.diagonal())).sum() + np.log(lower.diagonal(0, 1, 2)).sum(1)
        for other, pick in enumerate(setting):
            occam -= self._head_starts[other][slice(None) if other == term else pick]
        return Smoother(
            constant=-(misfit @ self._whitened / 2 + occam)[:, None],
            tilt=-misfit[:, None],
            hat=hat,
            absorbed=absorbed,
            left=(misfit @ self._judge.signals)[:, None],
            gain=(2 * information) ** -0.5,
            log_odds=np.log(self._priors * _SIGNAL_ODDS / _SIGNAL_STRENGTH / np.sqrt(information)),
        )


def _head_start(kernel: Covariance) -> float:
    return kernel.head_start if isinstance(kernel, Absent) else 0.0


def _informative(shares: FloatArray, factor: FloatArray) -> FloatArray:
    """The whitened columns that the data can constrain at all."""
    columns = (shares[:, None] @ factor)[:, 0]
    return columns[:, np.vecdot(columns.T, columns.T) > 1e-3]


def _stacked(matrices: Sequence[FloatArray]) -> FloatArray:
    """Padded with columns of zeros, which change no evidence."""
    stack = np.zeros((len(matrices), len(matrices[0]), max(each.shape[1] for each in matrices)))
    for place, each in zip(stack, matrices, strict=True):
        place[:, : each.shape[1]] = each
    return stack
