"""Upper limits against mass and width."""

from __future__ import annotations

from dataclasses import dataclass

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
        return curves(self.masses, self.widths)

    def stretches(self, rows: IntArray) -> list[IntArray]:
        """One of `curves()` without its vetoed signals, and cut wherever it crosses a veto."""
        numbers = stretches([fit.spectrum for fit in self.backgrounds], self.masses[rows])
        numbers += np.cumsum(vetoed := np.isnan(self.expected[rows, 2]))
        return [rows[(numbers == each) & ~vetoed] for each in np.unique(numbers[~vetoed])]

    def excluded(self, curve: int = 0, expected: bool = False) -> list[tuple[float, float]]:
        """The ranges of mass where one of `curves()` lies below the theory, if the model fits."""
        if self.theory is None or (self.goodness and self.goodness.failed):
            return []
        (observed, bands, _), (places, values) = self.quoted(), self.theory
        margins = np.interp(self.masses, places, np.log(values), left=np.nan, right=np.nan)
        margins -= np.log(bands[:, 2] if expected else observed)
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
            name = f" at width {np.median(self.widths[rows]):.2%}" if len(curves) > 1 else ""
            facts[f"excluded{name}"] = self._ranges(self.excluded(index))
            facts[f"expected to exclude{name}"] = self._ranges(self.excluded(index, True))
        header = [f"mass [{mass_unit}]" if mass_unit else "mass", "width", "observed"]
        header += ["-2σ", "-1σ", "expected", "+1σ", "+2σ", *(["method"] if used[1:] else [])]
        table = [
            [
                f"{self.masses[row]:.6g}",
                f"{self.widths[row]:.2%}",
                *map(_figure, (observed[row], *expected[row])),
                "exact" if self.exact[row] else "asymptotic",
            ][: len(header)]
            for row in np.concatenate(self.curves())
            if not np.isnan(expected[row, 2])
        ]
        tables, notes = [Table(f"Upper limits [{unit}]", header, table)], self.fit_notes()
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
                width = f" for width {np.median(self.widths[rows]):.2%}" if len(curves) > 1 else ""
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


def _figure(limit: float) -> str:
    if np.isnan(limit):
        return "blinded"
    return f"{limit:,.0f}" if 99.5 <= limit < 1e9 else f"{limit:#.3g}"


def _extent(values: FloatArray) -> str:
    return " to ".join(dict.fromkeys(map(_figure, (np.nanmin(values), np.nanmax(values)))))
