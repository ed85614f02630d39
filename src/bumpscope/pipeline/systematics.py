"""The `Systematics` of a run: its relative errors, and a `Variation` for each source."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bumpscope.arrays import FloatArray
from bumpscope.data.channels import as_spectra
from bumpscope.inference.systematics import Systematics
from bumpscope.inference.variations import Variation
from bumpscope.pipeline.by_mass import Interpolated
from bumpscope.pipeline.cuts.variations import Shifts
from bumpscope.pipeline.selection import Selection, SimulatedSignal
from bumpscope.pipeline.settings.tables import LimitSettings
from bumpscope.signals import Signal, Template
from bumpscope.spectrum import Spectrum


@dataclass(frozen=True, eq=False)
class Uncertainties:
    """What is `given`, the `signals` that pass, and any `shifts` of the categories' `templates`."""

    given: LimitSettings
    signals: Sequence[SimulatedSignal]
    templates: Sequence[Spectrum]
    shifts: Shifts

    @classmethod
    def of(cls, selection: Selection, given: LimitSettings) -> Uncertainties:
        templates = selection.controls if selection.shifts else selection.spectra
        return cls(given, selection.selected_signals, templates, selection.shifts)

    def on(self, shapes: Sequence[Sequence[Signal]] | None) -> Systematics:
        """For signals with these shapes in the categories, or with None for the simulated ones."""
        # A run that was saved without its shifts has only their sizes.
        sizes = [0 if each.shifts else each.efficiency_error for each in self.signals]
        errors = [min(math.hypot(self.given.efficiency_error, size), 1) for size in sizes]
        sources = dict.fromkeys(name for each in self.signals for name in each.shifts)
        return Systematics(
            luminosity=self.given.luminosity_error,
            efficiency=self._between(errors) if any(errors) else 0,
            mass_scale=self.given.mass_scale_error,
            resolution=self.given.resolution_error,
            variations=[*(self._of_signal(each, shapes) for each in sources), *self._of_template()],
        )

    def _of_signal(self, source: str, shapes: Sequence[Sequence[Signal]] | None) -> Variation:
        """Other shapes than the simulated ones move and widen as those do."""
        edges, names = self.templates[0].edges, as_spectra(list(self.templates)).names
        nominal = np.array([each.shapes for each in self.signals])
        none = np.zeros((2, *nominal.shape[1:]))
        varied = nominal[:, None] + [each.shifts.get(source, none) for each in self.signals]
        rates = np.clip(varied.sum(axis=3) / nominal.sum(axis=2)[:, None], 0.11, 9)
        varied = np.maximum(varied, 1e-9 * nominal[:, None])

        def rate(mass: float) -> dict[str, list[float]]:
            return dict(zip(names, self._between(rates.swapaxes(1, 2))(mass), strict=True))

        def located(parts: FloatArray) -> FloatArray:
            return np.array([Template(each.sum(axis=0)).locate(edges) for each in parts])

        def side(parts: FloatArray) -> list[list[Signal]]:
            if shapes is None:
                pairs = zip(self.signals, parts, strict=True)
                return [[Template(each, signal.mass) for each in own] for signal, own in pairs]
            factors = self._between((located(parts) / located(nominal)).round(6))
            return [[e.changed(*factors(e.locate(edges)[0])) for e in own] for own in shapes]

        return Variation(source, side(varied[:, 0]), side(varied[:, 1]), rate)

    def _of_template(self) -> Iterator[Variation]:
        names = as_spectra(list(self.templates)).names
        for source, sides in self.shifts.items():
            varied = (np.add([each.sums for each in self.templates], sides)).clip(0)
            up, down = (dict(zip(names, each, strict=True)) for each in varied)
            yield Variation(source, up, down, on="background")

    def _between(self, values: ArrayLike) -> Interpolated:
        return Interpolated([each.mass for each in self.signals], np.array(values))
