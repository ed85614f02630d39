"""From a user's spectra, signals and background to the profiles that measure them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from bumpscope.arrays import MEMORY_ELEMENTS, BoolArray, FloatArray, IntArray, batches
from bumpscope.background.channels import as_spectra, in_order
from bumpscope.background.goodness import Goodness, goodness_of
from bumpscope.background.joint import Shares, as_channels
from bumpscope.background.masks import Mask
from bumpscope.background.model import Tuned
from bumpscope.background.peaks import SAME
from bumpscope.background.support import dead_bins
from bumpscope.errors import InputError
from bumpscope.inference.backgrounds import Envelope, branch_of, prepare_models, unblinded_weights
from bumpscope.inference.cls import BANDS
from bumpscope.inference.profile import Profile
from bumpscope.inference.signal_model import SignalModel, as_shapes, describe, locate
from bumpscope.inference.systematics import as_systematics
from bumpscope.inference.vetoes import in_veto
from bumpscope.likelihood.hypotheses import Hypotheses
from bumpscope.likelihood.poisson import Likelihood
from bumpscope.spectrum import Spectrum
from bumpscope.summary import span

MAX_SIGNALS = 20_000
# A signal with more than this share of its events in blinded bins is not measured.
_HIDDEN = 0.1
# One with more than this share in vetoed bins gets no result at all.
_VETOED = 0.6
_LEAST_SEEN = 1e-3


class Analysis:
    """The inputs that `search`, `extract`, `limits` and the exports share, checked.

    `background` may already be tuned. The signals' masses have `shift` added.
    """

    def __init__(
        self,
        spectrum: Any,
        signals: Sequence[Any],
        background: Any,
        shares: Shares,
        systematics: Any,
        shift: float = 0.0,
        known: Any = None,
        veto: Mask = None,
    ) -> None:
        if not 0 < len(signals) <= MAX_SIGNALS:
            raise InputError(f"expected 1 to {MAX_SIGNALS:,} signals; got {len(signals):,}")
        self.spectra, self.background, self.known = as_spectra(spectrum, veto), background, known
        self.channels = as_channels(self.spectra, shares, shift)
        listed = (in_order(self.spectra, signal, "signal") for signal in signals)
        self.signals = [as_shapes(signal, len(self.spectra)) for signal in listed]
        self.systematics = as_systematics(systematics)
        places = [locate(shapes, self.channels) for shapes in self.signals]
        self.masses, self.widths = np.transpose(places)
        self.values = np.concatenate([each.values() for each in self.spectra])
        self.blinded = np.concatenate([each.blinded for each in self.spectra])

    @classmethod
    def of(cls, *arguments: Any, **options: Any) -> Analysis:
        return cls(*arguments, **options)

    @cached_property
    def vetoed(self) -> BoolArray:
        """Marks the signals whose mass, or most of whose events, lie in a veto."""
        marked = in_veto(self.spectra, self.masses - self.channels.shift)
        if (bins := np.concatenate([each.vetoed for each in self.spectra])).any():
            for part in batches(np.arange(len(marked)), len(bins), MEMORY_ELEMENTS):
                sizes = np.abs(self._model(part).nominal)
                marked[part] |= sizes @ bins > _VETOED * sizes.sum(axis=1)
        return marked

    def check_not_vetoed(self) -> None:
        if self.vetoed.all():
            which = (
                f"the signal at {self.masses[0]:.6g}" if len(self.masses) == 1 else "every signal"
            )
            raise InputError(
                f"{which} lies in a vetoed range, whose data no fit uses; test another mass, or "
                "take the veto away and declare what lies there as known"
            )

    def profiles(
        self, freed: bool = True, same: float = SAME, wanted: BoolArray | None = None
    ) -> Iterator[tuple[IntArray, Profile]]:
        """The signals' numbers, a batch at a time, and their profile.

        Yields and limits take the background `freed`, and significances take it with its prior.
        A signal stands for each peak that it is correlated with by more than `same`.
        """
        each, envelope = self._freed_models if freed else self._models, self.background
        models = [
            (m, envelope.penalty_of(m) if isinstance(envelope, Envelope) else 0.0) for m in each
        ]
        # The models' likelihoods can be compared only on the same bins.
        common = np.min([tuned.inverse_weights for tuned, _ in models], axis=0)
        size = len(BANDS) * elements_per_fit([tuned.holding(tuned.peaks) for tuned, _ in models])
        replaced = [each > same for each in self.correlations]
        patterns = np.unique(np.hstack(replaced), axis=0, return_inverse=True)[1]
        wanted = np.ones(len(patterns), bool) if wanted is None else wanted
        for pattern in np.unique(patterns[wanted]).tolist():
            group = np.flatnonzero((patterns == pattern) & wanted)
            pairs = zip(models, replaced, strict=True)
            branches = [branch_of(t, own[group[0]], penalty=penalty) for (t, penalty), own in pairs]
            if len(branches) > 1:
                branches = [replace(b, likelihood=b.likelihood.on_bins(common)) for b in branches]
            for chosen in batches(group, size, MEMORY_ELEMENTS):
                model = self._model(chosen)
                self._check_seen(model, unblinded_weights(branches[0]))
                values = np.broadcast_to(self.values, model.nominal.shape)
                yield chosen, Profile(branches, model, np.arange(len(chosen)), values)

    def goodness(self, profile: Profile) -> Goodness:
        """With the signal that the data favour most, of those that are not blinded."""
        best = profile.best
        gains = (profile.null.nll - best.nll) * (best.events > 0) * ~self.hidden(profile)
        branch, row = profile.branches[best.branch[gains.argmax()]], gains.argmax()
        signal = profile.signal(best)[row] if gains[row] > 0 else None
        return goodness_of(branch.tuned.holding(branch.peaks), self.values, signal)

    @cached_property
    def _freed_models(self) -> list[Tuned]:
        return [model.freed() for model in self._models]

    @cached_property
    def _models(self) -> list[Tuned]:
        return prepare_models(self.spectra, self.background, self.known)

    def _model(self, chosen: IntArray) -> SignalModel:
        signals = [self.signals[index] for index in chosen.tolist()]
        return SignalModel(signals, self.channels, self.systematics)

    @cached_property
    def correlations(self) -> list[FloatArray]:
        """For each model, (signals, peaks)."""
        if not any(tuned.peaks for tuned in self._models):
            return [np.zeros((len(self.signals), 0))] * len(self._models)
        parts = batches(np.arange(len(self.signals)), len(self.values), MEMORY_ELEMENTS)
        shapes = vstack([csr_array(self._model(part).nominal) for part in parts], format="csr")
        return [tuned.correlations(shapes, tuned.peaks) for tuned in self._models]

    def hidden(self, profile: Profile) -> BoolArray:
        """Marks the rows whose signal lies in a blinded range."""
        nominal = profile.model.nominal[profile.which]
        return nominal @ self.blinded > _HIDDEN * nominal.sum(axis=1)

    def unblinded(self, profile: Profile) -> Profile:
        """With the blinded bins in use, and holding the background that the rest predicts."""
        if not self.blinded.any():
            return profile
        first = profile.branches[int(np.bincount(profile.null.branch).argmax())]
        inverse_weights = unblinded_weights(profile.branches[0])
        branches = [
            replace(each, likelihood=each.likelihood.on_bins(inverse_weights))
            for each in profile.branches
        ]
        values = np.where(self.blinded, first.typical, profile.values)
        return replace(profile, branches=branches, values=values)

    def efficiencies(self, profile: Profile) -> FloatArray:
        """The share of each significance that the background's freedom and the edges leave."""
        branch, nominal = profile.branches[0], profile.model.nominal
        likelihood = branch.likelihood.on_bins(unblinded_weights(branch))
        if self.blinded.any():
            likelihood = Likelihood.fitted(
                likelihood.basis, likelihood.inverse_weights, branch.typical
            )
        # At a yield of one entry, so that an empty bin at the signal's foot does not set the scale.
        entry = 1 / (nominal @ likelihood.inverse_weights)
        expected = likelihood.background + entry[:, None] * nominal
        ideal = nominal**2 / expected @ likelihood.inverse_weights
        return np.sqrt(likelihood.response(nominal, entry)[1] / ideal * nominal.sum(axis=1))

    def notes(self, profile: Profile) -> list[str]:
        """What the readers and the background fits have to say; here no peak is left out."""
        notes = []
        for branch in profile.branches:
            for number, fit in enumerate(branch.tuned.fits, 1):
                channel = f"channel {number}: " if len(self.spectra) > 1 else ""
                model = f"{fit.model}: " if len(profile.branches) > 1 else ""
                notes += [channel + note for note in fit.spectrum.notes]
                notes += [channel + model + flag for flag in fit.flags if "a peak" not in flag]
        if profile.model.scale_starts():
            notes.append(
                "the mass scale can move the peak by more than half its width, so the fit tries "
                "several masses, and a significance is not wholly local"
            )
        for peak in max((branch.peaks for branch in profile.branches), key=len):
            where = f"{peak.mass:.5g} {self.spectra[0].unit}".strip()
            notes.append(f"the peak at {where} stays in the fit when another mass is tested")
        return list(dict.fromkeys(notes))

    def _check_seen(self, model: SignalModel, inverse_weights: FloatArray) -> None:
        if len(lost := np.flatnonzero(model.nominal @ (inverse_weights > 0) < _LEAST_SEEN)):
            edges = np.concatenate(self.channels.edges)
            raise InputError(
                f"the signal {describe(model.signals[lost[0]])} has no events where there is "
                f"a background; the spectrum runs from {span((edges.min(), edges.max()))}"
            )


def scan_points(spectra: Sequence[Spectrum], widths: Sequence[float]) -> list[tuple[float, float]]:
    """(mass, width) half a sigma apart, wherever a peak lies mostly in bins that are in use."""
    channels = as_channels(spectra, None)
    live = ~np.concatenate([dead_bins(spectrum) | spectrum.vetoed for spectrum in spectra])
    grid = Hypotheses.grid(channels, widths).testable(live, (0, np.inf))
    return list(zip(grid.masses.tolist(), grid.widths.tolist(), strict=True))


def elements_per_fit(likelihoods: Sequence[Likelihood]) -> int:
    shapes = [each.basis.functions.shape for each in likelihoods]
    return max(max(bins * (rank + 4), 2048) for bins, rank in shapes)
