"""The outcome of a search."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray, runs
from bumpscope.background.fit import Fit
from bumpscope.background.goodness import Goodness, judged
from bumpscope.inference.notes import LOW_EFFICIENCY, channel_labels, low_sensitivity
from bumpscope.result import Result
from bumpscope.summary import Summary, Table, span, state_p, state_rival, with_error
from bumpscope.toys.significance import Significance

_DECIDING = (
    'To decide it, say that features lie at the ends alone (features="edges"), or take the '
    "background's form from a frozen model or a control region."
)


@dataclass(frozen=True)
class Excess:
    """A peak with `events` ± `error` in all. `interval` is the bins that hold its core.

    Its four significances are as in `Search`. `rival` names any form of background that explains it
    nearly as well.
    """

    mass: float
    width: float
    interval: tuple[float, float]
    events: float
    error: float
    local_z: float
    rival: str = ""
    mass_error: float | None = None
    robust_z: float | None = None
    global_z: float | None = None
    smooth_global_z: float | None = None


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Search(Result, Excess):
    """The greatest excess: the shape `signal` at `mass` ± `mass_error`, with `events` ± `error`.

    Its core has sigma = `width` × `mass`. `others` are the further, separate excesses, and
    `unlisted` counts those above 2σ that it leaves out.

    `local_z` holds under the chosen background, and `robust_z` against its best rival. `global_z`
    is the one to quote: it is robust, and has the trials factor. `smooth_global_z` has that factor
    too, and holds if the background has no feature near the peak.

    `background` is the fit of the background alone, and `further_backgrounds` are those of any
    other channels, which have these `names`, and these `shares` of the excess. `joint_background`
    and `joint_signal` are the parts of the fit with the excess, whose χ² is `joint_chi2`, and
    `without_signal` is the fit without it. Both backgrounds hold all other peaks.

    The scan tried `masses` and `widths` within `ranges`, and found `local_zs`. `family_numbers`
    says which of `families` each belongs to. `efficiencies` is the share of each one's significance
    that the background's freedom and the range's edges leave. On an axis that reaches below 0,
    `widths` are sigma / (mass + `shift`).

    The toys were compared with `statistic`, the greatest Z on that grid or, if it is less, what
    the best model without the peak leaves of it. `rival` names that model where it matters,
    and `rival_background` has its events.

    `interval` is the (low, high) of the bins that hold the core of the excess.
    """

    local_p: float
    global_p: float
    global_p_error: float
    global_z: float
    significance: Significance
    statistic: float
    others: tuple[Excess, ...]
    background: Fit
    further_backgrounds: tuple[Fit, ...]
    joint_background: FloatArray
    joint_signal: FloatArray
    joint_chi2: float
    masses: FloatArray
    widths: FloatArray
    local_zs: FloatArray
    efficiencies: FloatArray
    shares: tuple[float, ...]
    seed: int
    goodness: Goodness | None = None
    unlisted: int = 0
    shift: float = 0.0
    signal: str = "Gaussian"
    without_signal: FloatArray | None = None
    names: tuple[str, ...] = ()
    families: tuple[str, ...] = ()
    family_numbers: IntArray | None = None
    ranges: tuple[tuple[float, float], ...] = ()
    notes: tuple[str, ...] = ()
    rival_background: FloatArray | None = None

    @property
    def backgrounds(self) -> tuple[Fit, ...]:
        """The fit of each channel."""
        return self.background, *self.further_backgrounds

    def curves(self) -> dict[str, BoolArray]:
        """For each family of signals, its label and its entries of `masses` and `local_zs`."""
        if (numbers := self.family_numbers) is None:
            return {f"{width:.2%}": self.widths == width for width in np.unique(self.widths)}
        return {self.families[each]: numbers == each for each in np.unique(numbers).tolist()}

    def insensitive(self) -> list[tuple[float, float]]:
        """The ranges where a signal of the best width keeps under 40% of its significance."""
        curves = list(self.curves().values())
        rows = curves[np.abs(np.log(self._widths_there() / self._scanned_width)).argmin()]
        masses, low = self.masses[rows], self.efficiencies[rows] < LOW_EFFICIENCY
        return [(float(masses[first]), float(masses[end - 1])) for first, end in runs(low)]

    def summary(self) -> Summary:
        unit, widths = self.background.spectrum.unit, self._widths_there()
        least, most = widths.min(), widths.max()
        scanned = "as given" if len(widths) == 1 else f"best of {least:.2%} to {most:.2%}"
        if not 0.98 * least < self._scanned_width < 1.02 * most:
            scanned = "the peak's own, which is not among those scanned"
        width = f"{self.width:.2%} of the mass ({scanned})"
        facts = {} if self.signal == "Gaussian" else {"signal": self.signal}
        facts |= {
            "mass": f"{_mass(self)} {unit}".strip(),
            "width": f"sigma {self.width * abs(self.mass):.3g} {unit}".strip()
            if self.shift
            else width,
            "interval": span(self.interval, unit),
            "yield": f"{with_error(self.events, self.error)} events",
            "local significance": f"{self.local_z:.2f}σ ({state_p(self.local_p)})",
            "global significance": self.significance.describe_z(),
            "global p": self.significance.describe_p(),
            "method": f"{self.significance.describe_method()} (seed {self.seed})",
        }
        if self.rival and self.robust_z is not None and self.smooth_global_z is not None:
            facts["local significance"] += f", or {self.robust_z:.2f}σ against {self.rival}"
            facts["global significance"] += (
                f", or {self.smooth_global_z:.2f}σ with no feature there"
            )
        if self.ranges:
            facts["masses scanned"] = ", ".join(span(each, unit) for each in self.ranges)
        tables = self._further()
        for name, fit in self._named_backgrounds():
            facts[f"{name}background"] = fit.describe()
            tables += fit.tables(f"Components of the {name}model")
        summary = Summary("Resonance search", self._verdict(), facts, tables, self._notes())
        return judged(summary, self.goodness or self._goodness_from_chi2(), "no discovery")

    def _verdict(self) -> str:
        every = self, *self.others
        undecided = [each for each in every if each.rival and (each.smooth_global_z or 0) >= 3]
        if self.global_z < 3 and undecided:
            first = undecided[0]
            return (
                f"The data cannot tell a peak at {self._where(first)}, {first.local_z:.1f}σ local, "
                f"from {first.rival}. It has {max(first.global_z or 0, 0):.1f}σ global, or "
                f"{first.smooth_global_z:.1f}σ if the background has no feature there. {_DECIDING}"
            )
        verdict = self._strength(self._where(self)) + state_rival(self.rival)
        is_undecided = self.global_z < 5 and undecided and undecided[0] is self
        return f"{verdict} {_DECIDING}" if is_undecided else verdict

    def _where(self, excess: Excess) -> str:
        return f"{excess.mass:.5g} {self.background.spectrum.unit}".strip()

    def _strength(self, where: str) -> str:
        both = f"{self.local_z:.1f}σ local, {self.significance.describe_z()} global"
        if self.global_z >= 3:
            return f"There is a significant excess at {where}: {both}."
        if self.significance.is_bound:
            return f"The excess at {where} exceeds every toy: {both}. More toys would tell more."
        if self.global_p < 0.05:
            return f"There is an excess at {where}, but it is below 3σ globally: {both}."
        return (
            f"There is no significant excess. The greatest is at {where}, {self.local_z:.1f}σ "
            f"local; the background alone gives as much {self.global_p:.0%} of the time."
        )

    @property
    def _scanned_width(self) -> float:
        return self.width * abs(self.mass) / (self.mass + self.shift)

    def _widths_there(self) -> FloatArray:
        """Of each family, at the mass of the excess."""
        curves = self.curves().values()
        return np.array([np.interp(self.mass, self.masses[c], self.widths[c]) for c in curves])

    def _further(self) -> list[Table]:
        unit, others = self.background.spectrum.unit, self.others
        columns = {
            f"mass [{unit}]" if unit else "mass": [_mass(each) for each in others],
            "width": [f"{each.width:.2%}" for each in others],
            "events": [with_error(each.events, each.error) for each in others],
            "local": [_sigmas(each.local_z) for each in others],
            "robust": [_sigmas(each.robust_z) for each in others],
            "global": [_sigmas(each.global_z) for each in others],
            "global, if smooth": [_sigmas(each.smooth_global_z) for each in others],
            "explained nearly as well by": [each.rival for each in others],
        }
        shown = {name: cells for name, cells in columns.items() if any(cells)}
        rows = list(zip(*shown.values(), strict=True))
        return [Table("Further excesses", list(shown), rows)] if rows else []

    def _goodness_from_chi2(self) -> Goodness:
        """For a saved result that has no `goodness`."""
        return Goodness.of(self.joint_chi2, max(sum(fit.ndf for fit in self.backgrounds) - 2, 1))

    def _named_backgrounds(self) -> list[tuple[str, Fit]]:
        labels = channel_labels(len(self.backgrounds), self.names)
        return [
            (label and f"{label} ", fit)
            for label, fit in zip(labels, self.backgrounds, strict=True)
        ]

    def _notes(self) -> list[str]:
        notes = [
            f"{name.strip()}: {note}" if name else note
            for name, fit in self._named_backgrounds()
            for note in (*fit.spectrum.notes, *fit.flags)
        ]
        notes += self.notes
        if self.unlisted:
            notes.append(f"{self.unlisted:,} more excesses, between 2σ and 4σ, are not listed")
        if ranges := self.insensitive():
            parts = (f"{a:.4g}" if a == b else f"{a:.4g} to {b:.4g}" for a, b in ranges)
            where = f"{', '.join(parts)} {self.background.spectrum.unit}".strip()
            notes.append(low_sensitivity(where))
        return notes


def _sigmas(z: float | None) -> str:
    return "" if z is None else f"{max(z, 0):.2f}σ"


def _mass(excess: Excess) -> str:
    if excess.mass_error is None:
        return f"{excess.mass:.5g}"
    return with_error(excess.mass, excess.mass_error)
