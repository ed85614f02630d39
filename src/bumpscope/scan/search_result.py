"""The outcome of a search."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import chdtrc

from bumpscope.arrays import FloatArray, runs
from bumpscope.background.fit import Fit, describe_goodness
from bumpscope.likelihood.peaks import SIGNIFICANT_Z
from bumpscope.poisson import log_p_from_z
from bumpscope.result import Drawing, Result
from bumpscope.scan.excesses import Excess
from bumpscope.summary import Summary, Table, span, with_error
from bumpscope.toys.significance import Significance, describe_log_p

_LOW_EFFICIENCY = 0.4
_POOR_FIT = 1e-3


@dataclass(frozen=True, repr=False, eq=False)
class Search(Result):
    """The greatest excess: a Gaussian of sigma = `width` × `mass`, with `events` ± `error` in all.

    `others` are the further, separate excesses. `background` is the fit without a signal, and
    `further_backgrounds` are those of any other channels. `joint_background` and `joint_signal` are
    the parts of the fit with a signal, whose χ² is `joint_chi2`. The scan tried `masses` and
    `widths`, and found `local_zs`; `efficiencies` is the share of each one's significance that
    the background's freedom and the range's edges leave. The toys were compared with `statistic`,
    the greatest Z on that grid.
    """

    mass: float
    width: float
    interval: tuple[float, float]
    events: float
    error: float
    local_z: float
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

    @property
    def backgrounds(self) -> tuple[Fit, ...]:
        """The fit of each channel."""
        return self.background, *self.further_backgrounds

    def insensitive(self) -> list[tuple[float, float]]:
        """The ranges where a signal of the best width keeps under 40% of its significance."""
        rungs = np.unique(self.widths)
        rung = self.widths == rungs[np.abs(np.log(rungs / self.width)).argmin()]
        masses, low = self.masses[rung], self.efficiencies[rung] < _LOW_EFFICIENCY
        return [(float(masses[first]), float(masses[end - 1])) for first, end in runs(low)]

    def summary(self) -> Summary:
        unit, rungs = self.background.spectrum.unit, np.unique(self.widths)
        where = f"{self.mass:.5g} {unit}".strip()
        local_p = describe_log_p(float(log_p_from_z(self.local_z)), 2)
        scanned = "fixed" if len(rungs) == 1 else f"best of {rungs[0]:.2%} to {rungs[-1]:.2%}"
        facts = {
            "mass": where,
            "width": f"{self.width:.2%} of the mass ({scanned})",
            "interval": span(self.interval, unit),
            "yield": f"{with_error(self.events, self.error)} events",
            "local significance": f"{self.local_z:.2f}σ (p = {local_p})",
            "global significance": self.significance.describe_z(),
            "global p": self.significance.describe_p(),
            "method": f"{self.significance.describe_method()} (seed {self.seed})",
        }
        for name, fit in self._named_backgrounds():
            facts[f"{name}background"] = (
                f"{fit.model}, {fit.effective_dof:.1f} effective parameters"
            )
        with_peaks = " with the signal" * (self.local_z >= SIGNIFICANT_Z)
        facts[f"goodness of fit{with_peaks}"] = describe_goodness(*self._goodness())
        rows = [
            (
                f"{each.mass:.5g}",
                f"{each.width:.2%}",
                with_error(each.events, each.error),
                f"{each.local_z:.2f}σ",
            )
            for each in self.others
        ]
        header = (f"mass [{unit}]" if unit else "mass", "width", "events", "local significance")
        tables = [Table("Further excesses", header, rows)] if rows else []
        verdict = self._verdict(where)
        if chdtrc(*self._goodness()[::-1]) < _POOR_FIT:
            verdict += " But the fit describes the data poorly: check it before you quote this."
        return Summary("Resonance search", verdict, facts, tables, self._notes())

    def plots(self) -> Mapping[str, Drawing]:
        from bumpscope.plot.search import draw_local_p, draw_search
        from bumpscope.plot.toys import draw_toys

        spectra = {
            f"spectrum {index + 1}" if index else "spectrum": partial(
                draw_search, search=self, channel=index
            )
            for index in range(len(self.backgrounds))
        }
        return spectra | {
            "local p": partial(draw_local_p, search=self),
            "toys": partial(
                draw_toys,
                significance=self.significance,
                observed=self.statistic,
                label="Greatest local significance [σ]",
            ),
        }

    def _verdict(self, where: str) -> str:
        both = f"{self.local_z:.1f}σ local, {self.significance.describe_z()} global"
        if self.global_p < 0.00135:
            return f"There is a significant excess at {where}: {both}."
        if self.significance.is_bound:
            return f"The excess at {where} exceeds every toy: {both}. More toys would tell more."
        if self.global_p < 0.05:
            return f"There is an excess at {where}, below 3σ once all masses count: {both}."
        return (
            f"There is no significant excess. The greatest is at {where}, {self.local_z:.1f}σ "
            f"local; the background alone gives as much {self.global_p:.0%} of the time."
        )

    def _goodness(self) -> tuple[float, float]:
        """χ² and its degrees of freedom, with any significant peaks in the fit."""
        fits = self.backgrounds
        chi2, ndf = sum(fit.chi2 for fit in fits), sum(fit.ndf for fit in fits)
        peaks = sum(z >= SIGNIFICANT_Z for z in (self.local_z, *(e.local_z for e in self.others)))
        return (self.joint_chi2, max(ndf - 2 * peaks, 1)) if peaks else (chi2, ndf)

    def _named_backgrounds(self) -> list[tuple[str, Fit]]:
        fits = enumerate(self.backgrounds, 1)
        return [(f"channel {n} " if self.further_backgrounds else "", fit) for n, fit in fits]

    def _notes(self) -> list[str]:
        notes = [
            f"{name.strip()}: {note}" if name else note
            for name, fit in self._named_backgrounds()
            for note in (*fit.spectrum.notes, *fit.flags)
        ]
        if ranges := self.insensitive():
            parts = (f"{a:.4g}" if a == b else f"{a:.4g} to {b:.4g}" for a, b in ranges)
            notes.append(
                f"sensitivity is low at {', '.join(parts)} {self.background.spectrum.unit}".strip()
                + f": a signal there keeps under {_LOW_EFFICIENCY:.0%} of its significance"
            )
        return notes
