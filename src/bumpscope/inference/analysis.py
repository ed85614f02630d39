"""From a user's spectra, signals and background to the profiles that measure them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.background.joint import as_channels, as_spectra
from bumpscope.background.support import dead_bins
from bumpscope.errors import InputError
from bumpscope.inference.backgrounds import (
    Branch,
    prepare_branches,
    unblinded_weights,
    width_class,
)
from bumpscope.inference.cls import BANDS
from bumpscope.inference.other_peaks import OtherPeaks
from bumpscope.inference.profile import Profile
from bumpscope.inference.signal_model import SignalModel, as_shapes, describe, locate
from bumpscope.inference.systematics import as_systematics
from bumpscope.likelihood.hypotheses import Hypotheses
from bumpscope.likelihood.poisson import Likelihood
from bumpscope.spectrum import Spectrum
from bumpscope.summary import span

MAX_SIGNALS = 20_000
# Elements in the largest array of one batch of fits.
_BATCH_ELEMENTS = 1_500_000
# A signal with more than this share of its events in blinded bins is not measured.
_HIDDEN = 0.1
_LEAST_SEEN = 1e-3


class Analysis:
    """The inputs that `extract`, `limits` and the exports share, checked."""

    def __init__(
        self,
        spectrum: Any,
        signals: Sequence[Any],
        background: Any,
        shares: Sequence[float] | None,
        systematics: Any,
    ) -> None:
        if not 0 < len(signals) <= MAX_SIGNALS:
            raise InputError(f"expected 1 to {MAX_SIGNALS:,} signals; got {len(signals):,}")
        self.spectra, self.background = as_spectra(spectrum), background
        self.channels = as_channels(self.spectra, shares)
        self.signals = [as_shapes(signal, len(self.spectra)) for signal in signals]
        self.systematics = as_systematics(systematics)
        places = [locate(shapes, self.channels) for shapes in self.signals]
        self.masses, self.widths = np.transpose(places)
        self.values = np.concatenate([each.values() for each in self.spectra])
        self.blinded = np.concatenate([each.blinded for each in self.spectra])

    def profiles(self) -> Iterator[tuple[IntArray, Profile]]:
        """The signals' numbers, a batch at a time, and their profile."""
        classes = np.array([width_class(width) for width in self.widths.tolist()])
        for width in np.unique(classes).tolist():
            group = np.flatnonzero(classes == width)
            branches = prepare_branches(self.spectra, self.background, width)
            size = max(rows_per_batch(branches) // len(BANDS), 1)
            for chosen in np.split(group, range(size, len(group), size)):
                signals = [self.signals[index] for index in chosen.tolist()]
                model = SignalModel(signals, self.channels, self.systematics)
                self._check_seen(model, unblinded_weights(branches[0]))
                others = OtherPeaks(branches, model)
                values = np.broadcast_to(self.values, model.nominal.shape)
                yield chosen, Profile(branches, model, others, np.arange(len(chosen)), values)

    def hidden(self, profile: Profile) -> BoolArray:
        """Marks the signals that lie in a blinded range."""
        nominal = profile.model.nominal
        return nominal @ self.blinded > _HIDDEN * nominal.sum(axis=1)

    def opened(self, profile: Profile) -> Profile:
        """With the blinded bins in use, and holding the background that the rest predicts."""
        if not self.blinded.any():
            return profile
        first = profile.branches[int(np.bincount(profile.null.branch).argmax())]
        inverse_weights = unblinded_weights(profile.branches[0])
        branches = [
            replace(each, likelihood=each.likelihood.on_bins(inverse_weights))
            for each in profile.branches
        ]
        values = np.where(self.blinded, first.tuned.truth, profile.values)
        return replace(profile, branches=branches, values=values)

    def efficiencies(self, profile: Profile) -> FloatArray:
        """The share of each significance that the background's freedom and the edges leave."""
        branch, nominal = profile.branches[0], profile.model.nominal
        likelihood = branch.likelihood.on_bins(unblinded_weights(branch))
        if self.blinded.any():
            likelihood = Likelihood(
                likelihood.basis, likelihood.inverse_weights, branch.tuned.truth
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
        others, unit = profile.others, self.spectra[0].unit
        for index in np.flatnonzero(others.kept.any(axis=0)).tolist():
            where = f"{others.peaks[index].mass:.5g} {unit}".strip()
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
    live = ~np.concatenate([dead_bins(spectrum) for spectrum in spectra])
    grid = Hypotheses.grid(channels, widths).testable(live, (0, np.inf))
    return list(zip(grid.masses.tolist(), grid.widths.tolist(), strict=True))


def rows_per_batch(branches: Sequence[Branch]) -> int:
    shapes = [branch.likelihood.basis.functions.shape for branch in branches]
    return max(_BATCH_ELEMENTS // max(max(bins * (rank + 4), 2048) for bins, rank in shapes), 1)
