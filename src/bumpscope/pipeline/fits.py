"""The arguments that an analysis gives to `search`, `validate`, `limits` and `measure`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from bumpscope.arrays import FloatArray
from bumpscope.background.gaussian_process import GaussianProcess
from bumpscope.background.named import shape_from_text
from bumpscope.hypotheses.signal_input import scanned_signals
from bumpscope.inference.limits_result import Limits
from bumpscope.inference.upper_limits import limits
from bumpscope.measurement.measure import measure
from bumpscope.measurement.result import Measurement
from bumpscope.pipeline.by_mass import Interpolated
from bumpscope.pipeline.selection import Selection
from bumpscope.pipeline.settings.shapes import background_of, lines_of
from bumpscope.pipeline.settings.tables import MOST_CATEGORIES, MeasureSettings, SearchSettings
from bumpscope.pipeline.systematics import Uncertainties
from bumpscope.signals import Template
from bumpscope.spectrum import Spectrum

Found = TypeVar("Found")


@dataclass(frozen=True, eq=False)
class Problem:
    """Spectra that are fitted together: those of the categories with these `numbers`, from 1.

    `simulated` has the events of each simulated mass in the bins of each spectrum, where those are
    the signal's shapes. `starts` has each spectrum's template or control region, as the
    settings of a Gaussian process.
    """

    spectra: list[Spectrum]
    numbers: tuple[int, ...]
    given: SearchSettings
    simulated: dict[float, FloatArray]
    starts: list[dict[str, Any]]
    shares: Interpolated | None = None

    @classmethod
    def categories(cls, selection: Selection, given: SearchSettings, *numbers: int) -> Problem:
        """All together, or those with these `numbers`."""
        numbers = numbers or tuple(range(1, len(selection.spectra) + 1))
        places = [number - 1 for number in numbers]
        signals = selection.selected_signals if given.shape == "simulated" else ()
        simulated = {each.mass: each.shapes[places] for each in signals}
        starts = list(map(_template, selection.controls)) if given.template else selection.starts()
        spectra, starts = [selection.spectra[n] for n in places], [starts[n] for n in places]
        shares = selection.shares_by_mass if len(numbers) > 1 else None
        return cls(spectra, numbers, replace(given, toys=0), simulated, starts, shares)

    @classmethod
    def merged(cls, selection: Selection, given: SearchSettings, spectrum: Spectrum) -> Problem:
        """Events of no one category take the widths of the last."""
        signals = selection.selected_signals if given.shape == "simulated" else ()
        simulated = {each.mass: each.template[None] for each in signals}
        start = selection.turned_on(selection.turn_on)
        start = _template(selection.control_inclusive) if given.template else start
        return cls([spectrum], (MOST_CATEGORIES,), replace(given, toys=0), simulated, [start])

    @classmethod
    def control(cls, selection: Selection, given: SearchSettings) -> Problem:
        """The events that show whether the cuts make a peak."""
        merged = cls.merged(selection, given, selection.control)
        if not selection.simulated:
            return replace(merged, starts=[{}])
        # With a template, only the shape that a cut adds to it is a fault.
        own = selection.starts(controlled=False)
        starts = merged.starts * len(own) if given.template else own
        return replace(cls.categories(selection, given), spectra=selection.controls, starts=starts)

    def signal(self) -> Any:
        shapes = [[Template(e, mass) for e in parts] for mass, parts in self.simulated.items()]
        return shapes or lines_of(self.given, self.numbers)

    def model(self, **more: object) -> dict[str, Any]:
        """The keywords of an analysis, with any `more`."""
        models = [background_of(self.given, number) for number in self.numbers]
        if isinstance(process := models[0], GaussianProcess):
            models = [replace(process, **start) for start in self.starts]
        background = models if len(models) > 1 else models[0]
        known = list(map(shape_from_text, self.given.known))
        return {"background": background, "known": known, "shares": self.shares, **more}


def scan(analysis: Callable[..., Found], problem: Problem, options: dict[str, Any]) -> Found:
    """What `search` or `validate` makes of the problem."""
    options = problem.model(**options, signal=problem.signal())
    return analysis(problem.spectra, mass_range=problem.given.ranges or None, **options)


def set_limits(problem: Problem, uncertain: Uncertainties, scanned: bool) -> Limits:
    """On the simulated signals or, if `scanned`, on the problem's signal at every scanned mass."""
    shapes, given = problem.signal(), uncertain.given
    if scanned:
        shapes = scanned_signals(problem.spectra, shapes, (), problem.given.ranges or None)
    options = problem.model(
        systematics=uncertain.on(shapes if scanned else None), level=given.level
    )
    return limits(problem.spectra, shapes, luminosity=given.luminosity, **options)


def measure_peaks(problem: Problem, given: MeasureSettings, errors: Uncertainties) -> Measurement:
    """Their yields are free in each category, as they need not be like the simulated signal."""
    peaks = list(map(shape_from_text, given.peaks))
    systematics = errors.on([[each] * len(problem.spectra) for each in peaks])
    options = problem.model(systematics=systematics, free=given.free or None, shares=None)
    return measure(problem.spectra, peaks, **options)


def _template(simulated: Spectrum) -> dict[str, Any]:
    """Simulated events have errors, even where they are plain counts."""
    return {"template": Spectrum(simulated.edges, simulated.sums, simulated.variances())}
