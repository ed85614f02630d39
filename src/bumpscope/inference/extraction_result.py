"""The outcome of measuring a yield."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from bumpscope.arrays import FloatArray
from bumpscope.background.fit import Fit
from bumpscope.background.goodness import Goodness, judged
from bumpscope.inference.notes import LOW_EFFICIENCY, channel_labels
from bumpscope.result import Result
from bumpscope.summary import Summary, Table, state_p, with_error

METHOD_NAMES = {"asymptotic": "asymptotic formulae", "exact": "exact sums"}
ONE_SIGMA = math.erf(0.5**0.5)


@dataclass(frozen=True)
class Pull:
    """A systematic of this `size`, fitted to `pull` ± `error` standard deviations.

    The impacts are the changes of the yield when it is held one `error` lower or higher.
    """

    name: str
    size: float
    pull: float
    error: float
    impact_down: float
    impact_up: float


@dataclass(frozen=True)
class ModelFit:
    """One background model's yield, and how far its penalised -2 ln L lies above the best."""

    model: str
    events: float
    rise: float


@dataclass(frozen=True, repr=False, eq=False)
class Extraction(Result):
    """A yield of `events` ± `error`, whose interval at `level` is `low` to `high` events.

    `error` is one standard deviation at any level. With a `luminosity` in fb⁻¹ there is also a
    `cross_section`, with its error and interval, in fb. `background_impacts` are those of the
    background's own choices and features, in events.

    `statistical_error` leaves out the systematics, but not the background's freedom. `local_z` is
    negative for a deficit. `efficiency` is the share of a signal's significance that the
    background's freedom and the range's edges leave. `background` is the fit without a signal, and
    `further_backgrounds` are those of any other channels. `joint_background`, which includes peaks
    at other masses, and `joint_signal` are the parts of the fit with the signal. -2 ln L `rises` by
    these amounts at the `scanned` yields. `goodness` is that of the fit with the signal.
    `names` are those of the channels. `robust_z` is what the best other form of background leaves
    of `local_z`, and `rival` names that form where it matters.

    `signal` names the shape, of this `mass` and `width`, and `shares` are the channels' parts of
    it. `method` says how the significance was found. `pulls` has each systematic, and `models` the
    yield with each background model. `events_per_fb` is the luminosity times any efficiency.
    """

    events: float
    error: float
    low: float
    high: float
    statistical_error: float
    local_z: float
    local_p: float
    method: str
    signal: str
    mass: float
    width: float
    efficiency: float
    pulls: tuple[Pull, ...]
    models: tuple[ModelFit, ...]
    background: Fit
    further_backgrounds: tuple[Fit, ...]
    joint_background: FloatArray
    joint_signal: FloatArray
    scanned: FloatArray
    rises: FloatArray
    shares: tuple[float, ...]
    converged: bool
    notes: tuple[str, ...]
    goodness: Goodness | None = None
    names: tuple[str, ...] = ()
    robust_z: float | None = None
    rival: str = ""
    level: float = ONE_SIGMA
    luminosity: float | None = None
    events_per_fb: float | None = None
    background_impacts: dict[str, FloatArray] = field(default_factory=dict)

    @property
    def impacts(self) -> dict[str, tuple[float, ...]]:
        """Of each systematic and each of `background_impacts`: two changes of the yield."""
        own = {name: tuple(each.tolist()) for name, each in self.background_impacts.items()}
        return {each.name: (each.impact_down, each.impact_up) for each in self.pulls} | own

    @property
    def cross_section(self) -> float | None:
        """In fb: σ × B if an efficiency was given, and otherwise σ × A × ε × B."""
        return self.events_per_fb and self.events / self.events_per_fb

    @property
    def cross_section_error(self) -> float | None:
        return self.events_per_fb and self.error / self.events_per_fb

    @property
    def cross_section_interval(self) -> tuple[float, float] | None:
        """`low` and `high`, in fb."""
        per_fb = self.events_per_fb
        return (self.low / per_fb, self.high / per_fb) if per_fb else None

    @property
    def interval_name(self) -> str:
        return f"{68 if self.level == ONE_SIGMA else 100 * self.level:g}% interval"

    @property
    def backgrounds(self) -> tuple[Fit, ...]:
        """The fit of each channel."""
        return self.background, *self.further_backgrounds

    def describe_z(self, digits: int = 1) -> str:
        return f"{'a deficit of ' if self.local_z < 0 else ''}{abs(self.local_z):.{digits}f}σ"

    def summary(self) -> Summary:
        where = f"{self.mass:.6g} {self.background.spectrum.unit}".strip()
        found = f"{with_error(self.events, self.error)} events"
        facts = {
            "signal": self.signal,
            "yield": found,
            self.interval_name: f"{self._rounded(self.low)} to {self._rounded(self.high)} events",
        }
        if per_fb := self.events_per_fb:
            facts["σ × A × ε × B" if per_fb == self.luminosity else "σ × B"] = (
                f"{with_error(self.events / per_fb, self.error / per_fb)} fb, with a "
                f"{self.interval_name} of {self.low / per_fb:.3g} to {self.high / per_fb:.3g} fb"
            )
        if self.pulls:
            facts["statistical error"] = f"{self._rounded(self.statistical_error)} events"
        facts["local significance"] = (
            f"{self.describe_z(2)} ({state_p(self.local_p)}, by {METHOD_NAMES[self.method]})"
        )
        labels = channel_labels(len(self.backgrounds), self.names)
        for label, fit in zip(labels, self.backgrounds, strict=True):
            facts[f"{label} background".strip()] = fit.describe()
        verdict = f"The signal at {where} has {found}: {self.describe_z()} local."
        if self.rival:
            facts["robust significance"] = f"{self.robust_z:.2f}σ"
            verdict += (
                f" But {self.rival} explains it nearly as well, and leaves it {self.robust_z:.1f}σ."
            )
        summary = Summary("Signal yield", verdict, facts, self._tables(), self._notes())
        return judged(summary, self.goodness, "no yield or significance")

    def _rounded(self, events: float) -> str:
        if math.isnan(events):
            return "-"
        return (
            with_error(events, self.error).split(" ± ")[0] if self.error > 1e-3 else f"{events:.4g}"
        )

    def _tables(self) -> list[Table]:
        tables = []
        if self.impacts:
            fitted = {
                each.name: (
                    f"{each.size:.4g}" if each.size else "",
                    f"{each.pull:+.2f} ± {each.error:.2f}",
                )
                for each in self.pulls
            }
            rows = [
                (name, *fitted.get(name, ("", "")), *map(self._rounded, sides))
                for name, sides in self.impacts.items()
            ]
            header = ("source", "size", "pull", "impact down", "impact up")
            tables.append(Table("Systematics", header, rows))
        if len(self.models) > 1:
            fits = [(m.model, self._rounded(m.events), f"{m.rise:.2f}") for m in self.models]
            tables.append(Table("Background models", ("model", "events", "Δ(-2 ln L)"), fits))
        return tables

    def _notes(self) -> list[str]:
        notes = list(self.notes)
        if self.efficiency < LOW_EFFICIENCY:
            notes.append(
                f"sensitivity is low here: the signal keeps {self.efficiency:.0%} of its "
                "significance, as the rest is outside the range or can be taken for background"
            )
        return notes if self.converged else [*notes, "the fit did not converge"]
