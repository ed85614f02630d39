"""The searches, the validation, the limits and the measurement of an analysis."""

from __future__ import annotations

import math
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.gaussian_process import GaussianProcess
from bumpscope.background.named import model_from_text, shape_from_text
from bumpscope.background.signal_input import scanned_signals
from bumpscope.inference.limits_result import Limits
from bumpscope.inference.systematics import Systematics
from bumpscope.inference.upper_limits import limits
from bumpscope.likelihood.channels import Channels
from bumpscope.likelihood.grid import ladder
from bumpscope.measurement.measure import measure
from bumpscope.measurement.result import Measurement
from bumpscope.pipeline.selection import Selection, SharesByMass, SimulatedSignal
from bumpscope.pipeline.settings.shapes import Range, lines_of
from bumpscope.pipeline.settings.tables import (
    MOST_CATEGORIES,
    LimitSettings,
    MeasureSettings,
    Settings,
)
from bumpscope.scan.search import search
from bumpscope.scan.search_result import Search
from bumpscope.signals import Template
from bumpscope.signals.recipe import Lines
from bumpscope.spectrum import Spectrum
from bumpscope.studies.validation_result import Validation

# Automatic bins are far narrower than any peak, so the ladder of widths starts from this many.
_BINS_PER_RUNG, _FEWEST_RUNG_BINS = 4, 60

# For each simulated mass, its events in the bins of each channel.
Simulated = list[tuple[float, list[FloatArray]]]


@dataclass(frozen=True, eq=False)
class Problem:
    """Spectra that are fitted together, with their signal and their background.

    The signal is `lines`, unless it is `simulated`. `templates` start each channel's background.
    """

    spectra: list[Spectrum]
    shares: SharesByMass | None
    lines: Lines
    simulated: Simulated
    ranges: tuple[Range, ...]
    background: str
    templates: list[Spectrum]
    known: tuple[str, ...]

    def signal_options(self) -> dict[str, Any]:
        signal = _templates(self.simulated) or self.lines
        return {"signal": signal, "shares": self.shares, "mass_range": self.ranges or None}

    def background_options(self) -> dict[str, Any]:
        model: Any = model_from_text(self.background)
        if isinstance(model, GaussianProcess) and self.templates:
            samples = (each.with_values(each.values(), each.weights) for each in self.templates)
            models = [replace(model, template=each) for each in samples]
            model = models if len(models) > 1 else models[0]
        return {"background": model, "known": list(map(shape_from_text, self.known))}


@dataclass(frozen=True, eq=False)
class Problems:
    """What an analysis fits, given its selection."""

    selection: Selection
    settings: Settings

    def categories(self, numbers: Sequence[int] = ()) -> Problem:
        """All together, or those with these `numbers`, counted from 1."""
        selection, given = self.selection, self.settings.search
        numbers = numbers or range(1, len(selection.categories) + 1)
        chosen = [selection.categories[number - 1] for number in numbers]
        signals = selection.selected_signals * (given.shape == "simulated")
        return replace(
            self._problem([each.spectrum for each in chosen], numbers),
            shares=selection.shares_by_mass if len(chosen) > 1 else None,
            simulated=_by_category(signals, numbers),
            templates=[e.background for e in chosen if given.template and e.background is not None],
        )

    def baseline(self) -> Problem:
        """All the data, without a cut."""
        templates = [self.selection.control_inclusive] * self.settings.search.template
        return replace(self._merged(self.selection.inclusive), templates=templates)

    def control(self) -> Problem:
        """The events that show whether the cuts make a peak."""
        if not self.selection.simulated:
            return self._merged(self.selection.control)
        # With a template, only the shape that a cut adds to it is a fault.
        spectra = self.selection.controls
        templates = self.baseline().templates * len(spectra)
        return replace(self.categories(), spectra=spectra, templates=templates)

    def _merged(self, spectrum: Spectrum) -> Problem:
        """Events of no one category take the widths of the last."""
        signals = self.selection.selected_signals * (self.settings.search.shape == "simulated")
        simulated = [(each.mass, [each.template]) for each in signals]
        return replace(self._problem([spectrum], [MOST_CATEGORIES]), simulated=simulated)

    def _problem(self, spectra: list[Spectrum], numbers: Sequence[int]) -> Problem:
        given, edges = self.settings.search, spectra[0].edges
        lines = lines_of(given, numbers)
        if not lines.has_width and self.settings.histogram.bins == "auto":
            merged = int(np.clip(len(edges) // _FEWEST_RUNG_BINS, 1, _BINS_PER_RUNG))
            lines = replace(lines, width=ladder(Channels([edges[::merged]])))
        return Problem(spectra, None, lines, [], given.scanned, given.background, [], given.known)


def search_spectra(problem: Problem, toys: int, seed: int, executor: Executor | None) -> Search:
    options = problem.signal_options() | problem.background_options()
    return search(problem.spectra, toys=toys, rng=seed, executor=executor, **options)


def validate_spectrum(
    problem: Problem, toys: int, seed: int, executor: Executor | None
) -> Validation:
    # The studies load numba, which a run that skips them can do without.
    from bumpscope.studies.validation import validate

    (spectrum,), options = problem.spectra, problem.signal_options() | problem.background_options()
    return validate(spectrum, smooth=True, toys=toys, rng=seed, executor=executor, **options)


def scanned_limits(
    problem: Problem, signals: Sequence[SimulatedSignal], given: LimitSettings
) -> Limits:
    """On the search's own signal, at the masses that it scans and at the blinded ones."""
    options = problem.signal_options()
    shapes = scanned_signals(problem.spectra, options["signal"], (), options["mass_range"])
    return _limits(problem, shapes, signals, given)


def signal_limits(
    problem: Problem, signals: Sequence[SimulatedSignal], given: LimitSettings
) -> Limits:
    """Each signal has its own shape in each category."""
    shapes = _templates(_by_category(signals, range(1, len(problem.spectra) + 1)))
    return _limits(problem, shapes, signals, given)


def measure_peaks(problem: Problem, given: MeasureSettings) -> Measurement:
    """Their yields are free in each category, as they need not be like the simulated signal."""
    peaks = list(map(shape_from_text, given.peaks))
    return measure(problem.spectra, peaks, free=given.free or None, **problem.background_options())


def _limits(
    problem: Problem, shapes: list[Any], signals: Sequence[SimulatedSignal], given: LimitSettings
) -> Limits:
    masses = [each.mass for each in signals]
    errors = [min(math.hypot(given.efficiency_error, e.efficiency_error), 1) for e in signals]
    systematics = Systematics(
        luminosity=given.luminosity_error,
        efficiency=(lambda mass: float(np.interp(mass, masses, errors))) if any(errors) else 0,
        mass_scale=given.mass_scale_error,
        resolution=given.resolution_error,
    )
    return limits(
        problem.spectra,
        shapes,
        systematics=systematics,
        shares=problem.shares,
        luminosity=given.luminosity,
        level=given.level,
        **problem.background_options(),
    )


def _by_category(signals: Sequence[SimulatedSignal], numbers: Sequence[int]) -> Simulated:
    """In a category that a signal misses it has no share, and any shape will do."""
    parts = ((each, [each.templates[number - 1] for number in numbers]) for each in signals)
    return [(each.mass, [p if p.any() else each.template for p in own]) for each, own in parts]


def _templates(simulated: Simulated) -> list[list[Template]]:
    return [[Template(each, mass) for each in parts] for mass, parts in simulated]
