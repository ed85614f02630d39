"""From a user's spectra, signals and background to the profiles that measure them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array

from bumpscope.arrays import MEMORY_ELEMENTS, BoolArray, FloatArray, IntArray, batches
from bumpscope.background.goodness import Goodness, goodness_of
from bumpscope.background.model import Model, comparable
from bumpscope.background.peaks import SAME
from bumpscope.background.preparing import prepare_channels
from bumpscope.background.robust import robust_zs
from bumpscope.binning import coarse_notes
from bumpscope.data.channels import Spectra, as_spectra
from bumpscope.data.masks import Mask
from bumpscope.data.vetoes import blinded_bins, in_veto
from bumpscope.errors import InputError
from bumpscope.hypotheses.channels import Channels
from bumpscope.hypotheses.hypotheses import TESTABLE, evenly
from bumpscope.hypotheses.signal_input import Shares, as_channels, shapes_in, share_notes
from bumpscope.inference.backgrounds import branch_of, models_of, penalty_of
from bumpscope.inference.curves import curves
from bumpscope.inference.mass_scale import loose_scales
from bumpscope.inference.notes import fit_notes
from bumpscope.inference.null_model import NullModel
from bumpscope.inference.profile import Profile
from bumpscope.inference.signal_model import SignalModel, describe
from bumpscope.inference.systematics import as_systematics
from bumpscope.inference.variations import Variation
from bumpscope.inference.varied_background import variation_notes, varied_background
from bumpscope.signals.signal import Shapes
from bumpscope.summary import span

MAX_SIGNALS = 200_000
# A signal with more than this share of its events in blinded bins is not measured.
_HIDDEN = 0.1
_LEAST_SEEN = 1e-3
_ALL = slice(None)


@dataclass(frozen=True, eq=False)
class Analysis:
    """The inputs that `search`, `extract`, `limits` and the exports share, checked.

    `model` holds all `signals`. The background may have been `tuned` already, with one model for
    each of an envelope's.
    """

    spectra: Spectra
    channels: Channels
    signals: Sequence[Shapes]
    model: SignalModel
    background: Any
    known: Any
    shares: Shares
    variations: Sequence[Variation] = ()
    tuned: Sequence[Model] = ()

    @classmethod
    def of(
        cls,
        spectrum: Any,
        signals: Sequence[Any],
        background: Any,
        shares: Shares,
        systematics: Any,
        shift: float = 0.0,
        known: Any = None,
        veto: Mask = None,
    ) -> Analysis:
        """The signals' masses have `shift` added."""
        if not 0 < len(signals) <= MAX_SIGNALS:
            raise InputError(f"expected 1 to {MAX_SIGNALS:,} signals; got {len(signals):,}")
        spectra = as_spectra(spectrum, veto)
        channels = as_channels(spectra, shares, shift)
        shapes = [shapes_in(spectra, each) for each in signals]
        model = SignalModel.of(shapes, spectra, channels, given := as_systematics(systematics))
        return cls(spectra, channels, shapes, model, background, known, shares, given.variations)

    def without(self, name: str) -> Analysis:
        """With this systematic known exactly. Its background is not tuned again."""
        variations = [each for each in self.variations if each.name != name]
        model = self.model.without(name)
        return replace(self, model=model, variations=variations, tuned=self.models)

    @cached_property
    def blinded(self) -> BoolArray:
        return blinded_bins(self.spectra)

    @cached_property
    def hidden(self) -> BoolArray:
        """Marks the signals that lie in a blinded range."""
        return self._shares_in(self.blinded) > _HIDDEN

    @cached_property
    def vetoed(self) -> BoolArray:
        """Marks the signals whose mass, or most of whose events, lie in a veto."""
        inside = self._shares_in(np.concatenate([each.vetoed for each in self.spectra]))
        masses = self.model.masses - self.channels.shift
        return in_veto(self.spectra, masses) | (inside > 1 - TESTABLE)

    def check_not_vetoed(self) -> None:
        if self.vetoed.all():
            mass, *others = self.model.masses
            raise InputError(
                f"{'every signal' if others else f'the signal at {mass:.6g}'} lies in a vetoed "
                "range, whose data no fit uses; test another mass, or take the veto away and "
                "declare what lies there as known"
            )

    def check_seen(self, chosen: IntArray, profile: Profile) -> None:
        """The profile of the `chosen` signals has the blinded bins in use."""
        if len(lost := chosen[np.abs(profile.seen).sum(axis=1) < _LEAST_SEEN]):
            edges = np.concatenate(self.channels.edges)
            flags = "".join(f"; {flag}" for fit in self.models[0].fits for flag in fit.flags)
            raise InputError(
                f"the signal {describe(self.signals[lost[0]])} has no events where there is "
                f"a background; the spectrum runs from {span((edges.min(), edges.max()))}{flags}"
            )

    def null_models(
        self, freed: bool = True, same: float = SAME, wanted: BoolArray | None = None
    ) -> Iterator[tuple[IntArray, NullModel]]:
        """The numbers of the signals that stand for the same peaks, and what they are tested on.

        Yields and limits take the background `freed`, and significances take it with its prior.
        A signal stands for each peak that it is correlated with by more than `same`.
        """
        each = self.freed_models if freed else self.models
        # The models' likelihoods can be compared only on the same bins.
        common = np.min([tuned.inverse_weights for tuned in each], axis=0)
        replaced = [each > same for each in self.correlations]
        patterns = np.unique(np.hstack(replaced), axis=0, return_inverse=True)[1]
        varied = varied_background(self.variations, self.model.names, each[0], self.spectra)
        wanted = np.ones(len(patterns), bool) if wanted is None else wanted
        for pattern in np.unique(patterns[wanted]).tolist():
            group = np.flatnonzero((patterns == pattern) & wanted)
            pairs = zip(each, replaced, strict=True)
            branches = [
                branch_of(m, own[group[0]], 0, penalty_of(self.background, m)) for m, own in pairs
            ]
            if len(branches) > 1:
                branches = [b.on_bins(common) for b in branches]
            yield group, NullModel(branches, each[0].values, varied)

    def only_signal(self) -> tuple[NullModel, Profile, Profile]:
        """What the one signal is tested on, its profile, and that with the blinded bins in use."""
        self.check_not_vetoed()
        ((chosen, null),) = self.null_models()
        profile, unblinded = null.profile(self.model), null.unblinded.profile(self.model)
        self.check_seen(chosen, unblinded)
        return null, profile, unblinded

    def profiles(self, freed: bool = True) -> Iterator[tuple[IntArray, Profile]]:
        """The signals' numbers, a batch at a time, and their profile on all bins."""
        for group, null in self.null_models(freed):
            for chosen in batches(group, null.elements, MEMORY_ELEMENTS):
                model = self.model.rows(chosen)
                self.check_seen(chosen, null.unblinded.profile(model))
                yield chosen, null.profile(model)

    def goodness(self, profile: Profile, is_hidden: bool = False) -> Goodness:
        """With the signal of a profile's only row, if the data favour it."""
        best = profile.best
        branch, is_shown = profile.branches[best.branch[0]], best.events[0] > 0 and not is_hidden
        point = best if is_shown else profile.null
        signal = profile.signal(point)[0] if is_shown else None
        likelihood, values = branch.tuned.holding(branch.peaks), branch.tuned.values
        if profile.model.background:  # The background is judged as the systematics have moved it.
            share = profile.background(point)[0] / point.background[0]
            basis = replace(likelihood.basis, offset=likelihood.basis.offset + np.log(share))
            likelihood = replace(likelihood, basis=basis)
        return goodness_of(likelihood, values, signal)

    def robust_zs(
        self, zs: FloatArray, is_width_known: bool = True
    ) -> tuple[FloatArray, list[str]]:
        """What rivals leave of each local Z, and their names. An envelope has no further ones."""
        if len(self.models) > 1:
            return zs, [""] * len(zs)
        return robust_zs(self.models[0], self._bulks, zs, is_width_known)

    @cached_property
    def signed(self) -> list[Shapes]:
        """A few of the signals that have a dip, which have a say in tuning the background."""
        rows = np.flatnonzero(np.any([stack.is_signed for stack in self.model.stacks], axis=0))
        each = curves(self.model.masses[rows], self.model.widths[rows]) if len(rows) else []
        return [self.signals[row] for curve in each for row in evenly(rows[curve])]

    @cached_property
    def freed_models(self) -> list[Model]:
        return [model.freed() for model in self.models]

    @cached_property
    def models(self) -> Sequence[Model]:
        given = models_of(self.background)
        return self.tuned or comparable(
            [prepare_channels(self.spectra, each, self.known, self.signed) for each in given]
        )

    @cached_property
    def correlations(self) -> list[FloatArray]:
        """For each model, (signals, peaks)."""
        none = np.zeros((len(self.signals), 0))
        return [
            each.correlations(self._bulks, each.peaks) if each.peaks else none
            for each in self.models
        ]

    @cached_property
    def _bulks(self) -> csr_array:
        """(signals, bins): the share of each in the bins that hold its bulk."""
        count, found = len(self.blinded), []
        for chosen, shapes, starts in self._merged(np.zeros(count, bool)):
            bulk = coo_array(shapes * (np.diff(starts, append=count) == 1))
            found.append((bulk.data, chosen[bulk.row], starts[bulk.col]))
        shares, *places = map(np.concatenate, zip(*found, strict=True))
        return csr_array((shares, places), shape=(len(self.signals), count))

    def notes(self, null: NullModel, rows: IntArray | slice = _ALL) -> list[str]:
        """What the readers and the fits have to say, and whether bins are too coarse for `rows`."""
        model = self.model
        notes = [*coarse_notes(self.channels.edges, model.masses[rows], model.widths[rows])]
        notes += share_notes(self.spectra, self.shares)
        for branch in null.branches:
            notes += fit_notes(branch.tuned, self.spectra.names, len(null.branches) > 1)
        if loose_scales(self.model):
            notes.append(
                "the mass scale can move the peak by more than half its width, so the fit tries "
                "several masses, and a significance is not wholly local"
            )
        notes += variation_notes(self.variations, model, self.models[0])
        for peak in max((branch.peaks for branch in null.branches), key=len):
            where = f"{peak.mass:.5g} {self.spectra[0].unit}".strip()
            notes.append(f"the peak at {where} stays in the fit when another mass is tested")
        return list(dict.fromkeys(notes))

    def _shares_in(self, marked: BoolArray) -> FloatArray:
        """The part of each signal's events in the `marked` bins. A dip counts as a peak does."""
        found, cuts = np.zeros(len(self.signals)), np.diff(marked, prepend=False)
        for chosen, shapes, starts in self._merged(cuts) if marked.any() else ():
            found[chosen] = np.abs(shapes) @ marked[starts] / (np.abs(shapes).sum(axis=1) + 1e-300)
        return found

    def _merged(self, cuts: BoolArray) -> Iterator[tuple[IntArray, FloatArray, IntArray]]:
        """Signals' numbers, their shares in groups of bins, and the first bin of each group."""
        for chosen in self.model.neighbours(np.arange(len(self.signals)), 1):
            model, starts = self.model.rows(chosen).merged(cuts)
            yield chosen, model.nominal, starts
