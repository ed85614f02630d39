"""Upper limits against mass and width."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray, runs
from bumpscope.background.fit import Fit
from bumpscope.background.goodness import Goodness, judged
from bumpscope.data.vetoes import stretches
from bumpscope.inference.curves import curves
from bumpscope.inference.extraction_result import METHOD_NAMES
from bumpscope.inference.notes import LOW_EFFICIENCY, low_sensitivity
from bumpscope.result import Result
from bumpscope.summary import Summary, Table, state_p


@dataclass(frozen=True, repr=False, eq=False)
class Limits(Result):
    """CLs limits at `level`, in events: `observed` (n,) and `expected` (n, 5), from -2σ to +2σ.

    `observed` is NaN in a blinded range, and both are NaN in a veto. The cross-sections are in fb,
    for `luminosity` in fb⁻¹, and `theory` is (masses, values). `exact` marks the limits from exact
    sums. `efficiencies` is the share of each signal's significance that the background's freedom
    and the range's edges leave. `backgrounds` has each channel's fit without a signal, and
    `goodness` is that of the fit with the signal that the data favour most. `local_z`, `local_p`
    and `robust_z` are those that `extract` gives for each signal, and NaN in a blinded range.

    `widths` is sigma / mass of each signal's whole core, and `given_widths` is the width that it
    was given by, if that has a `width_name`: "Γ / m", "Γ", "σ / m" or "σ". Where the theory has a
    curve for each of those, its points are for `theory_widths`. Each of `impacts` is (changes, 2,
    n): the relative changes of the observed and the median limit, in one or two alternatives.

    The `signals` have these `masses` and `widths`, and the channels these `shares` of them. With a
    luminosity, `observed_cross_section` and `expected_cross_section` are the limits in fb.
    `systematics` has the size of each source for each signal, and `models` names the backgrounds.
    """

    masses: FloatArray
    widths: FloatArray
    observed: FloatArray
    expected: FloatArray
    observed_cross_section: FloatArray | None
    expected_cross_section: FloatArray | None
    level: float
    exact: BoolArray
    signals: tuple[str, ...]
    efficiencies: FloatArray
    luminosity: float | None
    theory: FloatArray | None
    systematics: dict[str, FloatArray]
    models: tuple[str, ...]
    backgrounds: tuple[Fit, ...]
    shares: tuple[float, ...]
    converged: BoolArray
    notes: tuple[str, ...]
    goodness: Goodness | None = None
    local_z: FloatArray | None = None
    local_p: FloatArray | None = None
    robust_z: FloatArray | None = None
    given_widths: FloatArray | None = None
    width_name: str = ""
    theory_widths: FloatArray | None = None
    impacts: dict[str, FloatArray] = field(default_factory=dict)

    @property
    def predicted(self) -> FloatArray:
        """The theory for each signal, in the unit of `quoted()`, or NaN where it has none."""
        logs = np.full(len(self.masses), np.nan)
        for rows in self.curves():
            if (curve := self.theory_for(rows)) is not None:
                logs[rows] = np.interp(self.masses[rows], curve[0], np.log(curve[1]), *[np.nan] * 2)
        return np.exp(logs)

    @property
    def observed_strength(self) -> FloatArray:
        """The limit over the theory, which is excluded where this is below 1."""
        return self.quoted()[0] / self.predicted

    @property
    def expected_strength(self) -> FloatArray:
        return self.quoted()[1] / self.predicted[:, None]

    def theory_for(self, rows: IntArray) -> FloatArray | None:
        """The masses and values of the theory for one of `curves()`."""
        if self.theory is None or self.theory_widths is None:
            return self.theory
        own = self.theory[:, self.theory_widths == self.labels[rows[0]]]
        return own if own.size else None

    def describe_width(self, rows: IntArray | list[int]) -> str:
        """That of these signals as it was given, or their range."""
        widths, is_absolute = self.labels[rows], self.width_name in ("σ", "Γ")
        ends = (f"{w:.4g}" if is_absolute else f"{w:.2%}" for w in (widths.min(), widths.max()))
        unit = self.backgrounds[0].spectrum.unit if is_absolute else ""
        return f"{' to '.join(dict.fromkeys(ends))} {unit}".strip()

    @property
    def width_label(self) -> str:
        return f"natural width {self.width_name}" if "Γ" in self.width_name else "width"

    @property
    def labels(self) -> FloatArray:
        """`given_widths`, which results of earlier versions lack."""
        return self.widths if self.given_widths is None else self.given_widths

    @property
    def has_efficiency(self) -> bool:
        """Whether the cross-sections are corrected for an efficiency: σ × B, and not σ × A × B."""
        if self.expected_cross_section is None or not self.luminosity:
            return False
        return bool(
            (self.expected_cross_section * self.luminosity > self.expected * 1.000001).any()
        )

    def quoted(self) -> tuple[FloatArray, FloatArray, str]:
        """Observed, expected and their unit: as cross-sections, if there is a luminosity."""
        if self.observed_cross_section is None or self.expected_cross_section is None:
            return self.observed, self.expected, "events"
        return self.observed_cross_section, self.expected_cross_section, "fb"

    def curves(self) -> list[IntArray]:
        """The signals' numbers by rising mass: one list for each width, or family of signals."""
        return curves(self.masses, self.labels)

    def stretches(self, rows: IntArray) -> list[IntArray]:
        """One of `curves()` without its vetoed signals, and cut wherever it crosses a veto."""
        numbers = stretches([fit.spectrum for fit in self.backgrounds], self.masses[rows])
        numbers += np.cumsum(vetoed := np.isnan(self.expected[rows, 2]))
        return [rows[(numbers == each) & ~vetoed] for each in np.unique(numbers[~vetoed])]

    def excluded(self, curve: int = 0, expected: bool = False) -> list[tuple[float, float]]:
        """The ranges of mass where one of `curves()` lies below the theory, if the model fits."""
        if self.theory is None or (self.goodness and self.goodness.failed):
            return []
        margins = -np.log(self.expected_strength[:, 2] if expected else self.observed_strength)
        parts = self.stretches(self.curves()[curve])
        return [each for rows in parts for each in _above_zero(self.masses[rows], margins[rows])]

    def summary(self) -> Summary:
        observed, expected, unit = self.quoted()
        mass_unit = self.backgrounds[0].spectrum.unit
        used = [METHOD_NAMES["exact" if each else "asymptotic"] for each in np.unique(self.exact)]
        facts = {
            "method": f"CLs at {100 * self.level:g}%, by {' and '.join(used)}",
            "background": " or ".join(self.models),
        }
        if self.systematics:
            facts["systematics"] = ", ".join(self.systematics)
        if self.luminosity:
            facts["luminosity"] = f"{self.luminosity:g} fb⁻¹"
        if self.goodness and self.goodness.failed:
            summary = Summary("Upper limits", "", facts, notes=self.notes)
            return judged(summary, self.goodness, "no limit")
        if self.local_z is not None and self.local_p is not None and (self.local_z > 0).any():
            row = int(np.nanargmax(self.local_z))
            where = f"{self.masses[row]:.6g} {mass_unit}".strip()
            facts["greatest excess"] = (
                f"{self.local_z[row]:.1f}σ local at {where} ({state_p(self.local_p[row])})"
            )
            if self.robust_z is not None:
                facts["greatest excess"] += f", or {self.robust_z[row]:.1f}σ against its best rival"
        curves = self.curves() if self.theory is not None else []
        for index, rows in enumerate(curves):
            name = f" at width {self.describe_width(rows)}" if len(curves) > 1 else ""
            if self.theory_for(rows) is not None:
                facts[f"excluded{name}"] = self._ranges(self.excluded(index))
                facts[f"expected to exclude{name}"] = self._ranges(self.excluded(index, True))
        columns = {
            f"mass [{mass_unit}]" if mass_unit else "mass": [f"{each:.6g}" for each in self.masses],
            self.width_label: [self.describe_width([row]) for row in range(len(self.masses))],
        }
        names = "observed", "-2σ", "-1σ", "expected", "+1σ", "+2σ"
        for name, each in zip(names, (observed, *expected.T), strict=True):
            columns[name] = list(map(_figure, each))
        if self.theory is not None:
            columns["observed / theory"] = [_figure(each, "-") for each in self.observed_strength]
        if used[1:]:
            columns["method"] = ["exact" if each else "asymptotic" for each in self.exact]
        shown = (row for row in np.concatenate(self.curves()) if not np.isnan(expected[row, 2]))
        table = [[each[row] for each in columns.values()] for row in shown]
        tables, notes = [Table(f"Upper limits [{unit}]", list(columns), table)], self.fit_notes()
        if self.impacts:
            changes = [(n, *map(_changes, each.swapaxes(0, 1))) for n, each in self.impacts.items()]
            tables.append(
                Table("Impacts on the limits", ("source", "observed", "expected"), changes)
            )
        if (low := self.efficiencies < LOW_EFFICIENCY).any():
            notes.append(low_sensitivity(self._where(low)))
        summary = Summary("Upper limits", self._verdict(), facts, tables, notes)
        return judged(summary, self.goodness, "no limit")

    def _verdict(self) -> str:
        observed, expected, unit = self.quoted()
        seen, start = observed[~np.isnan(observed)], f"At {100 * self.level:g}% confidence"
        median = f"{_extent(expected[:, 2])} {unit}"
        if not len(seen):
            return f"{start} the expected upper limit is {median}; the data there are blinded."
        return f"{start} the upper limit is {_extent(seen)} {unit}, with {median} expected."

    def _ranges(self, ranges: list[tuple[float, float]]) -> str:
        parts = (f"{a:.5g}" if a == b else f"{a:.5g} to {b:.5g}" for a, b in ranges)
        return (
            f"{', '.join(parts)} {self.backgrounds[0].spectrum.unit}".strip() if ranges else "none"
        )

    def _where(self, marked: BoolArray) -> str:
        curves, parts = self.curves(), []
        for rows in curves:
            if ranges := [tuple(self.masses[rows[ends - (0, 1)]]) for ends in runs(marked[rows])]:
                width = f" for width {self.describe_width(rows)}" if len(curves) > 1 else ""
                parts.append(self._ranges(ranges) + width)
        return "; ".join(parts)

    def fit_notes(self) -> list[str]:
        """On the data, the vetoes and any fit that did not converge."""
        notes = list(self.notes)
        if (vetoed := np.isnan(self.expected[:, 2])).any():
            notes.append(f"no limit is given at {self._where(vetoed)}, because of a veto")
        if not self.converged.all():
            notes.append(f"the fit did not converge at {self._where(~self.converged)}")
        return notes


def _above_zero(masses: FloatArray, margin: FloatArray) -> list[tuple[float, float]]:
    def border(inside: int, outside: int) -> float:
        if not 0 <= outside < len(masses) or not np.isfinite(margin[outside]):
            return float(masses[inside])
        return float(np.interp(0, margin[[outside, inside]], masses[[outside, inside]]))

    return [(border(first, first - 1), border(end - 1, end)) for first, end in runs(margin > 0)]


def _changes(shares: FloatArray) -> str:
    ends = np.sort(shares[np.isfinite(shares)])
    return " to ".join(dict.fromkeys(f"{each:+z.1%}" for each in (*ends[:1], *ends[-1:]))) or "-"


def _figure(limit: float, missing: str = "blinded") -> str:
    if np.isnan(limit):
        return missing
    return f"{limit:,.0f}" if 99.5 <= limit < 1e9 else f"{limit:#.3g}"


def _extent(values: FloatArray) -> str:
    return " to ".join(dict.fromkeys(map(_figure, (np.nanmin(values), np.nanmax(values)))))
