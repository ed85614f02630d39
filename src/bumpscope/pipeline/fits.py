"""The arguments that an analysis gives to `search`, `validate`, `limits` and `measure`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.gaussian_process import GaussianProcess
from bumpscope.background.named import model_from_text, shape_from_text
from bumpscope.hypotheses.signal_input import scanned_signals
from bumpscope.inference.limits_result import Limits
from bumpscope.inference.systematics import Systematics
from bumpscope.inference.upper_limits import limits
from bumpscope.measurement.measure import measure
from bumpscope.measurement.result import Measurement
from bumpscope.pipeline.selection import Selection, SharesByMass, SimulatedSignal
from bumpscope.pipeline.settings.shapes import lines_of
from bumpscope.pipeline.settings.tables import (
    MOST_CATEGORIES,
    LimitSettings,
    MeasureSettings,
    SearchSettings,
)
from bumpscope.signals import Template
from bumpscope.spectrum import Spectrum

Found = TypeVar("Found")


@dataclass(frozen=True, eq=False)
class Problem:
    """Spectra that are fitted together: those of the categories with these `numbers`, from 1.

    `simulated` has the events of each simulated mass in the bins of each spectrum, where those are
    the signal's shapes. Each of `templates` starts a spectrum's background.
    """

    spectra: list[Spectrum]
    numbers: tuple[int, ...]
    given: SearchSettings
    simulated: dict[float, list[FloatArray]]
    templates: list[Spectrum | FloatArray | None]
    shares: SharesByMass | None = None

    @classmethod
    def categories(cls, selection: Selection, given: SearchSettings, *numbers: int) -> Problem:
        """All together, or those with these `numbers`."""
        numbers = numbers or tuple(range(1, len(selection.spectra) + 1))
        places = [number - 1 for number in numbers]
        # In a category that a signal misses it has no share, and any shape will do.
        simulated = {
            e.mass: [
                e.templates[n] if np.any(e.templates[n : n + 1]) else e.template for n in places
            ]
            for e in (selection.selected_signals if given.shape == "simulated" else ())
        }
        templates: list[Spectrum | FloatArray | None] = [
            selection.controls[n] if given.template else _turn_on(selection, n) for n in places
        ]
        return cls(
            [selection.spectra[n] for n in places],
            numbers,
            replace(given, toys=0),
            simulated,
            templates,
            selection.shares_by_mass if len(numbers) > 1 else None,
        )

    @classmethod
    def merged(cls, selection: Selection, given: SearchSettings, spectrum: Spectrum) -> Problem:
        """Events of no one category take the widths of the last."""
        signals = selection.selected_signals if given.shape == "simulated" else ()
        return cls(
            [spectrum],
            (MOST_CATEGORIES,),
            replace(given, toys=0),
            {each.mass: [each.template] for each in signals},
            [selection.control_inclusive if given.template else _turn_on(selection)],
        )

    @classmethod
    def control(cls, selection: Selection, given: SearchSettings) -> Problem:
        """The events that show whether the cuts make a peak."""
        merged = cls.merged(selection, given, selection.control)
        if not selection.simulated:
            return replace(merged, templates=[None])
        # With a template, only the shape that a cut adds to it is a fault.
        own = replace(cls.categories(selection, given), spectra=selection.controls)
        return (
            replace(own, templates=merged.templates * len(own.spectra)) if given.template else own
        )

    def signal(self) -> Any:
        shapes = [[Template(e, mass) for e in parts] for mass, parts in self.simulated.items()]
        return shapes or lines_of(self.given, self.numbers)

    def model(self) -> dict[str, Any]:
        background: Any = model_from_text(self.given.background)
        if isinstance(background, GaussianProcess) and any(e is not None for e in self.templates):
            models = [replace(background, template=_with_errors(each)) for each in self.templates]
            background = models if len(models) > 1 else models[0]
        return {"background": background, "known": list(map(shape_from_text, self.given.known))}


def scan(analysis: Callable[..., Found], problem: Problem, options: dict[str, Any]) -> Found:
    """What `search` or `validate` makes of the problem."""
    options = options | {"signal": problem.signal(), "mass_range": problem.given.scanned or None}
    if len(problem.spectra) == 1:
        return analysis(problem.spectra[0], **problem.model(), **options)
    return analysis(problem.spectra, shares=problem.shares, **problem.model(), **options)


def set_limits(
    problem: Problem, signals: Sequence[SimulatedSignal], given: LimitSettings, scanned: bool
) -> Limits:
    """On the problem's own shapes or, if `scanned`, on its signal at every mass of a scan."""
    shapes = problem.signal()
    if scanned:
        shapes = scanned_signals(problem.spectra, shapes, (), problem.given.scanned or None)
    options: dict[str, Any] = problem.model() | {"systematics": systematics_of(signals, given)}
    options |= {"shares": problem.shares, "luminosity": given.luminosity, "level": given.level}
    return limits(problem.spectra, shapes, **options)


def measure_peaks(problem: Problem, given: MeasureSettings) -> Measurement:
    """Their yields are free in each category, as they need not be like the simulated signal."""
    peaks = list(map(shape_from_text, given.peaks))
    return measure(problem.spectra, peaks, free=given.free or None, **problem.model())


def systematics_of(signals: Sequence[SimulatedSignal], given: LimitSettings) -> Systematics:
    masses = [each.mass for each in signals]
    errors = [min(math.hypot(given.efficiency_error, e.efficiency_error), 1) for e in signals]
    return Systematics(
        luminosity=given.luminosity_error,
        efficiency=(lambda mass: float(np.interp(mass, masses, errors))) if any(errors) else 0,
        mass_scale=given.mass_scale_error,
        resolution=given.resolution_error,
    )


def _turn_on(selection: Selection, place: int | None = None) -> FloatArray | None:
    """That of all the data, or of one category, in events per bin."""
    whole = place is None or not selection.categories
    shares = selection.turn_on if whole else selection.categories[place or 0].turn_on
    return None if shares is None else shares * selection.inclusive.widths


def _with_errors(template: Spectrum | FloatArray | None) -> Spectrum | FloatArray | None:
    """Simulated events have errors, even where they are plain counts."""
    if isinstance(template, Spectrum):
        return Spectrum(template.edges, template.sums, template.variances())
    return template
