"""The search, the validation and the limits of an analysis, with its categories as channels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray, runs
from bumpscope.background.named import model_from_text
from bumpscope.inference.limits_result import Limits
from bumpscope.inference.systematics import Systematics
from bumpscope.inference.upper_limits import limits
from bumpscope.pipeline.selection import SimulatedSignal
from bumpscope.pipeline.settings.tables import LimitSettings
from bumpscope.scan.search import search
from bumpscope.scan.search_result import Search
from bumpscope.signals import Gaussian, Signal, Template
from bumpscope.spectrum import Spectrum
from bumpscope.studies.validation_result import Validation


@dataclass(frozen=True, eq=False)
class Fitted:
    """Spectra that are fitted together, their `shares` of a signal, and the model to fit."""

    spectra: list[Spectrum]
    shares: list[float]
    background: str
    widths: tuple[float, ...]

    def options(self) -> dict[str, Any]:
        return {"background": model_from_text(self.background), "shares": self.shares}


def search_spectra(fitted: Fitted, toys: int, seed: int, executor: Executor | None) -> Search:
    widths = fitted.widths or None
    return search(
        fitted.spectra, widths, toys=toys, rng=seed, executor=executor, **fitted.options()
    )


def validate_spectrum(
    fitted: Fitted, toys: int, seed: int, executor: Executor | None
) -> Validation:
    # The studies load numba, which a run that skips them can do without.
    from bumpscope.studies.validation import validate

    (spectrum,), model = fitted.spectra, model_from_text(fitted.background)
    widths = fitted.widths or None
    return validate(
        spectrum, widths, background=model, smooth=True, toys=toys, rng=seed, executor=executor
    )


def scanned_peaks(found: Search) -> list[tuple[float, float]]:
    """The masses and widths of a search, and more, half a sigma apart, where it was blinded."""
    points = list(zip(found.masses.tolist(), found.widths.tolist(), strict=True))
    spectrum = found.background.spectrum
    for low, high in spectrum.edges[runs(spectrum.blinded)]:
        for width in np.unique(found.widths).tolist():
            count = math.ceil(2 * math.log(high / low) / width)
            masses = np.geomspace(low, high, 2 * count + 1)[1::2]
            points += [(mass, width) for mass in masses.tolist()]
    return sorted(points, key=lambda point: point[::-1])


def gaussian_limits(
    fitted: Fitted,
    peaks: Sequence[tuple[float, float]],
    signals: Sequence[SimulatedSignal],
    settings: LimitSettings,
) -> Limits:
    return _limits(fitted, [Gaussian(*each) for each in peaks], signals, settings)


def signal_limits(
    fitted: Fitted, signals: Sequence[SimulatedSignal], settings: LimitSettings
) -> Limits:
    """Each signal has its own shape and its own share in each category."""
    shapes = [
        [
            _Part(
                Template(part if part.any() else each.template, each.mass),
                part.sum() / np.sum(each.templates) / share,
            )
            for part, share in zip(each.templates, fitted.shares, strict=True)
        ]
        for each in signals
    ]
    return _limits(fitted, shapes, signals, settings)


def _limits(
    fitted: Fitted, shapes: list[Any], signals: Sequence[SimulatedSignal], given: LimitSettings
) -> Limits:
    masses = [each.mass for each in signals]
    errors = [min(math.hypot(given.efficiency_error, e.efficiency_error), 1) for e in signals]
    systematics = Systematics(
        luminosity=given.luminosity_error,
        efficiency=(lambda mass: float(np.interp(mass, masses, errors))) if any(errors) else 0,
        mass_scale=given.mass_scale_error,
        resolution=given.resolution_error,
    )
    options: dict[str, Any] = fitted.options() | {
        "luminosity": given.luminosity,
        "level": given.level,
    }
    return limits(fitted.spectra, shapes, systematics=systematics, **options)


class _Part(Signal):
    """A template times a `factor`, for a signal whose share in a channel is not the usual one."""

    def __init__(self, template: Template, factor: float) -> None:
        self._template, self._factor = template, factor

    def in_bins(
        self,
        edges: FloatArray,
        scale: FloatArray | float = 1.0,
        resolution: FloatArray | float = 1.0,
    ) -> FloatArray:
        return self._factor * self._template.in_bins(edges, scale, resolution)

    def locate(self, edges: FloatArray) -> tuple[float, float]:
        return self._template.locate(edges)

    def __repr__(self) -> str:
        return repr(self._template)
