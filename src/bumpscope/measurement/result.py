"""The outcome of measuring peaks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.fit import Component
from bumpscope.background.goodness import Goodness, judged
from bumpscope.measurement.fitting import WEAK
from bumpscope.result import Result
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
    mass. One that was held has the error 0. `intervals` has the profile-likelihood interval of
    "events" and of each free parameter, and an error is half of it, or its longer side if it
    reaches a bound. Each channel has its part of `shares`, and each bin its `expected` events.
    `z` is the yield over the error that it has with every shape held, and is no test of the peak.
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

    @property
    def is_weak(self) -> bool:
        """Whether its fitted mass and shape may be those of a fluctuation."""
        return len(self.intervals) > 1 and not (self.z >= WEAK and self.events > 2 * self.error)

    def __getattr__(self, name: str) -> float:
        held = vars(self).get("errors" if name.endswith("_error") else "parameters", {})
        if (key := name.removesuffix("_error")) not in held:
            raise AttributeError(f"this peak has no {name}; its parameters are {list(held)}")
        return float(held[key])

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
                f"mass and a shape may be those of a fluctuation. {verdict}"
            )
        facts = {"background": min(self.models, key=self.models.__getitem__)}
        tables = [self._table(number, peak) for number, peak in enumerate(self.peaks, 1)]
        labels, notable = self.labels, np.argwhere(np.triu(np.abs(self.correlations), 1) > _NOTABLE)
        if rows := [(labels[a], labels[b], f"{self.correlations[a, b]:+.2f}") for a, b in notable]:
            tables.append(Table(f"Correlations beyond ±{_NOTABLE}", ("of", "with", "is"), rows))
        if len(self.models) > 1:
            rises = [(name, f"{rise:.2f}") for name, rise in self.models.items()]
            tables.append(Table("Background models", ("model", "Δ(-2 ln L)"), rises))
        notes = [*self.notes, *["the fit did not converge"] * (not self.converged)]
        summary = Summary("Peak measurement", verdict, facts, tables, notes)
        return judged(summary, self.goodness, "no mass, width or yield")

    def _table(self, number: int, peak: MeasuredPeak) -> Table:
        unit = f" [{self.spectra[0].unit}]" if self.spectra[0].unit else ""
        rows = []
        for name in ("events", "mass", *peak.parameters):
            forms = {name + unit * (name == "mass"): 1.0}
            forms |= {_SYMBOLS[name] + unit: peak.mass} if name in _SYMBOLS else {}
            for label, factor in forms.items():
                value, error = factor * np.array(peak.estimate(name))
                if name in peak.intervals:
                    low, high = factor * np.array(peak.intervals[name]) - value
                    rows.append((label, with_error(value, error), f"{_side(low)} {_side(high)}"))
                else:
                    rows.append((label, f"{value:.6g}", "held"))
        if len(self.spectra) > 1 and peak.events > peak.error:
            pairs = zip(self.channels, peak.shares, strict=True)
            rows += [(f"share of {name}", f"{share:.1%}", "") for name, share in pairs]
        return Table(f"Peak {number}: {peak.shape}", ("parameter", "value", "68% interval"), rows)


def _side(distance: float) -> str:
    rounded = float(f"{distance:.2g}")
    return f"{rounded:+,.0f}" if abs(rounded) >= 10 else f"{rounded:+.2g}"
