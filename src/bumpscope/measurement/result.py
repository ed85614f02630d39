"""The outcome of measuring peaks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.fit import Component
from bumpscope.background.goodness import Goodness, judged
from bumpscope.measurement.fitting import WEAK
from bumpscope.measurement.parameters import ABSOLUTE
from bumpscope.result import Result
from bumpscope.signals.lines import WIDEST
from bumpscope.spectrum import Spectrum
from bumpscope.summary import Summary, Table, with_error

# These are in proportion to the mass, and are also shown as masses.
_SYMBOLS = {"width": "σ", "natural_width": "Γ"}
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
    matters. The last four fields are missing from results that version 0.1 saved.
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
        return len(self.intervals) > 1 and not (z >= WEAK and self.events > 2 * self.error)

    def __getattr__(self, name: str) -> float:
        held = vars(self).get("errors" if name.endswith("_error") else "parameters", {})
        if (key := ABSOLUTE.get(plain := name.removesuffix("_error"), plain)) not in held:
            raise AttributeError(f"this peak has no {name}; its parameters are {list(held)}")
        return float(held[key]) * (abs(self.mass) if plain in ABSOLUTE else 1)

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
        tables = [self._table(number, peak) for number, peak in enumerate(self.peaks, 1)]
        labels, notable = self.labels, np.argwhere(np.triu(np.abs(self.correlations), 1) > _NOTABLE)
        if rows := [(labels[a], labels[b], f"{self.correlations[a, b]:+.2f}") for a, b in notable]:
            tables.append(Table(f"Correlations beyond ±{_NOTABLE}", ("of", "with", "is"), rows))
        if len(self.models) > 1:
            rises = [(name, f"{rise:.2f}") for name, rise in self.models.items()]
            tables.append(Table("Background models", ("model", "Δ(-2 ln L)"), rises))
        notes = self.notes if self.converged else (*self.notes, "the fit did not converge")
        summary = Summary("Peak measurement", verdict, facts, tables, notes)
        return judged(summary, self.goodness, "no mass, width or yield")

    def _table(self, number: int, peak: MeasuredPeak) -> Table:
        unit = f" [{self.spectra[0].unit}]" if self.spectra[0].unit else ""
        rows, is_relative = [], peak.mass > 0 and peak.width <= WIDEST
        for name in ("events", "mass", *peak.parameters):
            forms = {f"mass{unit}" if name == "mass" else name: 1.0}
            if name in _SYMBOLS:
                forms = (forms if is_relative else {}) | {_SYMBOLS[name] + unit: abs(peak.mass)}
            for label, factor in forms.items():
                value, error = factor * np.array(peak.estimate(name))
                if name in peak.intervals:
                    low, high = factor * np.array(peak.intervals[name]) - value
                    rows.append((label, with_error(value, error), f"{_side(low)} {_side(high)}"))
                else:
                    rows.append((label, f"{value:.6g}", "held"))
        each = zip(self.channels, peak.channel_events, peak.channel_errors, strict=False)
        parts = list(each) if len(self.spectra) > 1 else []
        if peak.error_in_range and abs(peak.events_in_range - peak.events) > peak.error / 10:
            parts.append(("the range", peak.events_in_range, peak.error_in_range))
        rows += [(f"events in {name}", with_error(*own), "") for name, *own in parts]
        if peak.robust_z is not None:
            rival = f"against {peak.rival}" if peak.rival else ""
            rows.append(("robust local Z", f"{peak.robust_z:.1f}", rival))
        return Table(f"Peak {number}: {peak.shape}", ("parameter", "value", "68% interval"), rows)


def _side(distance: float) -> str:
    rounded = float(f"{distance:.2g}")
    return f"{rounded:+,.0f}" if abs(rounded) >= 10 else f"{rounded:+.2g}"
