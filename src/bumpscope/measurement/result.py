"""The outcome of measuring peaks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.fit import Component
from bumpscope.background.goodness import Goodness, judged
from bumpscope.inference.extraction_result import Pull
from bumpscope.measurement.fitting import WEAK
from bumpscope.measurement.parameters import ABSOLUTE
from bumpscope.result import Result
from bumpscope.signals.lines import WIDEST
from bumpscope.spectrum import Spectrum
from bumpscope.summary import Summary, Table, with_error

# The labels of what is in the unit of the mass.
_SYMBOLS = {"mass": "mass", "sigma": "σ", "gamma": "Γ"}
# Weaker correlations are not listed.
_NOTABLE = 0.3


@dataclass(frozen=True, eq=False)
class MeasuredPeak:
    """A peak at `mass` ± `mass_error`, with `events` ± `error` inside the range or not.

    The shape's other `parameters` and their `errors` are also attributes, as `natural_width` and
    `natural_width_error`. They are in the shape's own terms, so widths are in proportion to the
    mass; `sigma` and `gamma` are in its unit. One that was held has the error 0. `intervals` has
    the profile-likelihood interval of "events" and of each free parameter, and an error is half of
    it, or its longer side if it reaches a bound. Each channel has its part of `shares`, and each
    bin its `expected` events.

    `z` is the yield over the error that it has with every shape held. `robust_z` is the local
    significance of the fitted shape against the best rival background, which `rival` names if it
    matters. The fields from there on are missing from results that version 0.1 saved.

    With systematics, "events" and each free parameter also have their `statistical_errors`, from
    a fit without them, and `pulls`, with each source's impact on that parameter.
    """

    shape: str
    mass: float
    mass_error: float
    events: float
    error: float
    parameters: dict[str, float]
    errors: dict[str, float]
    intervals: dict[str, tuple[float, float]]
    shares: tuple[float, ...]
    expected: FloatArray
    z: float
    robust_z: float | None = None
    rival: str = ""
    channel_errors: tuple[float, ...] = ()
    error_in_range: float | None = None
    statistical_errors: dict[str, float] = field(default_factory=dict)
    pulls: dict[str, tuple[Pull, ...]] = field(default_factory=dict)

    @property
    def channel_events(self) -> tuple[float, ...]:
        return tuple(self.events * share for share in self.shares)

    @property
    def events_in_range(self) -> float:
        return float(self.expected.sum())

    @property
    def is_weak(self) -> bool:
        """Whether its fitted mass and shape may be those of a fluctuation or of the background."""
        z = self.z if self.robust_z is None else min(self.z, self.robust_z)
        error = self.statistical_errors.get("events", self.error)
        return len(self.intervals) > 1 and not (z >= WEAK and self.events > 2 * error)

    def __getattr__(self, name: str) -> float:
        held = vars(self).get("errors" if name.endswith("_error") else "parameters", {})
        if (key := ABSOLUTE.get(plain := name.removesuffix("_error"), plain)) not in held:
            raise AttributeError(f"this peak has no {name}; its parameters are {list(held)}")
        return float(held.get(plain, held[key] * (abs(self.mass) if plain in ABSOLUTE else 1)))

    def estimate(self, name: str) -> tuple[float, float]:
        """The value and the error of "events" or of any parameter."""
        return getattr(self, name), getattr(self, "error" if name == "events" else f"{name}_error")

    def __repr__(self) -> str:
        fitted = (f"{name} {with_error(*self.estimate(name))}" for name in self.intervals)
        return f"{self.shape}: {', '.join(fitted)}"


@dataclass(frozen=True, repr=False, eq=False)
class Measurement(Result):
    """The `peaks` in the order given, fitted to `spectra`, which are named by `channels`.

    `correlations` are those of the fitted parameters, in the order of `names`, from the curvature
    of the likelihood. `background`, which includes any other peaks, and `background_errors` have
    the channels' bins end to end. `known` has each channel's known peaks. `models` says how far the
    penalised -2 ln L of each background model lies above the best. `goodness` is the whole fit's.
    """

    peaks: tuple[MeasuredPeak, ...]
    correlations: FloatArray
    spectra: tuple[Spectrum, ...]
    channels: tuple[str, ...]
    background: FloatArray
    background_errors: FloatArray
    known: tuple[tuple[Component, ...], ...]
    models: dict[str, float]
    goodness: Goodness
    converged: bool
    notes: tuple[str, ...]

    @property
    def names(self) -> list[tuple[int, str]]:
        """(index of the peak, parameter) for each row of `correlations`."""
        return [(index, name) for index, peak in enumerate(self.peaks) for name in peak.intervals]

    @property
    def labels(self) -> list[str]:
        """The `names` for a reader, who counts peaks from 1."""
        return [f"{name} {index + 1}" if self.peaks[1:] else name for index, name in self.names]

    @property
    def covariance(self) -> FloatArray:
        """The `correlations` times the errors."""
        errors = [self.peaks[index].estimate(name)[1] for index, name in self.names]
        return self.correlations * np.outer(errors, errors)

    def describe_mass(self, peak: MeasuredPeak) -> str:
        mass = with_error(peak.mass, peak.mass_error) if peak.mass_error else f"{peak.mass:.6g}"
        return f"{mass} {self.spectra[0].unit}".strip()

    def summary(self) -> Summary:
        each = [
            f"at {self.describe_mass(peak)} has {with_error(peak.events, peak.error)} events"
            for peak in self.peaks
        ]
        verdict = f"The peak {'; that '.join(each)}."
        if weak := [str(number) for number, peak in enumerate(self.peaks, 1) if peak.is_weak]:
            verdict = (
                f"Peak {' and peak '.join(weak)} can hardly be told from this background, so a "
                f"mass and a shape may be those of a fluctuation or of a feature. {verdict}"
            )
        facts = {"background": min(self.models, key=self.models.__getitem__)}
        tables = [each for pair in enumerate(self.peaks, 1) for each in self._tables(*pair)]
        labels, notable = self.labels, np.argwhere(np.triu(np.abs(self.correlations), 1) > _NOTABLE)
        if rows := [(labels[a], labels[b], f"{self.correlations[a, b]:+.2f}") for a, b in notable]:
            tables.append(Table(f"Correlations beyond ±{_NOTABLE}", ("of", "with", "is"), rows))
        if len(self.models) > 1:
            rises = [(name, f"{rise:.2f}") for name, rise in self.models.items()]
            tables.append(Table("Background models", ("model", "Δ(-2 ln L)"), rises))
        notes = self.notes if self.converged else (*self.notes, "the fit did not converge")
        summary = Summary("Peak measurement", verdict, facts, tables, notes)
        return judged(summary, self.goodness, "no mass, width or yield")

    def _tables(self, number: int, peak: MeasuredPeak) -> Iterator[Table]:
        unit = f" [{self.spectra[0].unit}]" if self.spectra[0].unit else ""
        rows, labels = [], {name: symbol + unit for name, symbol in _SYMBOLS.items()}
        shown = {name: name for name in ("events", "mass", *peak.parameters)}
        if not (peak.mass > 0 and peak.width <= WIDEST):  # A share of such a mass says nothing.
            shown = {key: name for key, name in shown.items() if name not in ABSOLUTE.values()}
        shown |= {key: name for key, name in ABSOLUTE.items() if name in peak.parameters}
        for key, name in shown.items():
            (value, error), (centre, spread) = peak.estimate(key), peak.estimate(name)
            cells = f"{value:.6g}", "held"
            if name in peak.intervals:
                sides = np.subtract(peak.intervals[name], centre) * error / (spread or 1)
                cells = with_error(value, error), " ".join(map(_side, sides))
            rows.append((labels.get(key, key), *cells))
        each = zip(self.channels, peak.channel_events, peak.channel_errors, strict=False)
        parts = list(each) if len(self.spectra) > 1 else []
        if peak.error_in_range and abs(peak.events_in_range - peak.events) > peak.error / 10:
            parts.append(("the range", peak.events_in_range, peak.error_in_range))
        rows += [(f"events in {name}", with_error(*own), "") for name, *own in parts]
        if peak.robust_z is not None:
            rival = f"against {peak.rival}" if peak.rival else ""
            rows.append(("robust local Z", f"{peak.robust_z:.1f}", rival))
        yield Table(f"Peak {number}: {peak.shape}", ("parameter", "value", "68% interval"), rows)
        if names := [key for key in shown if key in peak.pulls]:
            alone = (_side(peak.statistical_errors[name]).replace("+", "±", 1) for name in names)
            lines = [("statistics", "", *alone)]
            for own in zip(*(peak.pulls[name] for name in names), strict=True):
                errors = (peak.estimate(name)[1] for name in names)
                pull = f"{own[0].pull:+z.2f} ± {own[0].error:.2f}"
                lines.append((own[0].name, pull, *map(_impacts, own, errors)))
            header = "source", "pull", *(labels.get(name, name) for name in names)
            yield Table(f"Peak {number}: impacts of -1σ and +1σ", header, lines)


def _impacts(pull: Pull, error: float) -> str:
    """One under a hundredth of the total `error` is no more than the fit's own precision."""
    sides = pull.impact_down, pull.impact_up
    return " ".join(map(_side, sides)) if np.abs(sides).max() > error / 100 else "0"


def _side(distance: float) -> str:
    rounded = float(f"{distance:.2g}")
    return f"{rounded:+,.0f}" if abs(rounded) >= 10 else f"{rounded:+.2g}"
