"""The outcome of an analysis from events to limits."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bumpscope.features.construction.result import Construction
from bumpscope.features.ranking.result import Ranking
from bumpscope.inference.limits_result import Limits
from bumpscope.pipeline.sculpting import Sculpting
from bumpscope.pipeline.selection import Selection
from bumpscope.result import Drawing, Result
from bumpscope.scan.search_result import Search
from bumpscope.studies.validation_result import Validation
from bumpscope.summary import Summary, Table


@dataclass(frozen=True, repr=False, eq=False)
class AnalysisRun(Result):
    """Each step's own result, or None where it did not run.

    `search` is that of the selected data, and `baseline` the same without the cut. `limits` are on
    Gaussian peaks among the selected events, and `signal_limits` on the simulated signals' shapes
    there. The data are `pseudo` if the background stood in for them, and hold `injected` signal
    events. `settings` has every setting, by its TOML name.
    """

    search: Search
    baseline: Search
    selection: Selection
    sculpting: Sculpting | None
    construction: Construction | None
    ranking: Ranking | None
    validation: Validation | None
    limits: Limits | None
    signal_limits: Limits | None
    pseudo: bool
    injected: int
    settings: dict[str, str]
    notes: tuple[str, ...]
    seed: int

    @property
    def passed(self) -> bool:
        """Whether the checks of the cut and of the background passed, as far as they ran."""
        return all(check.passed for check in (self.sculpting, self.validation) if check)

    def summary(self) -> Summary:
        found, selection = self.search.summary(), self.selection.summary()
        data = "the background's events" if self.pseudo else "as read"
        data += f", with {self.injected:,} injected signal events" * bool(self.injected)
        facts = {"data": data, **selection.facts, **found.facts}
        steps = [
            (name, _mark(result), result.summary().verdict)
            for name, result in self._steps().items()
            if name != "search"
        ]
        tables = [Table("Steps", ("step", "check", "outcome"), steps), self._signals()]
        tables += found.tables
        if self.validation and not self.validation.passed:
            tables += self.validation.summary().tables
        notes = [*self.notes, *selection.notes, *found.notes]
        if self.limits:
            # The search has already said where the sensitivity is low.
            notes += [note for note in self.limits.summary().notes if "sensitivity" not in note]
        return Summary("Analysis", self._verdict(found.verdict), facts, tables, notes)

    def plots(self) -> Mapping[str, Drawing]:
        plots = {**self.search.plots(), **self.selection.plots()}
        for name, result in self._steps().items():
            if name not in ("search", "cut"):
                plots[name] = next(iter(result.plots().values()))
        return plots

    def _steps(self) -> dict[str, Result]:
        steps = {
            "construct": self.construction,
            "rank": self.ranking,
            "cut": self.selection,
            "sculpting": self.sculpting,
            "validate": self.validation,
            "search": self.search,
            "baseline": self.baseline if self.selection.efficiency < 1 else None,
            "limits": self.limits,
        }
        return {name: result for name, result in steps.items() if result is not None}

    def _verdict(self, found: str) -> str:
        if self.sculpting and not self.sculpting.passed:
            return f"{self.sculpting.summary().verdict} Do not trust this search. {found}"
        if self.validation and not self.validation.passed:
            found += " But the background fails its validation."
        if self.selection.efficiency == 1:
            return found
        where = f"{self.baseline.mass:.5g} {self.selection.spectrum.unit}".strip()
        return (
            f"{found} Without the classifier the greatest excess is "
            f"{self.baseline.local_z:.1f}σ local, at {where}."
        )

    def _signals(self) -> Table:
        header = ["mass", "width", "efficiency", "gain"]
        signals = self.selection.signals
        rows = [
            [f"{each.mass:.5g}", f"{each.width:.1%}", f"{each.efficiency:.1%}", f"{each.gain:.2f}"]
            for each in signals
        ]
        if self.signal_limits:
            observed, expected, unit = self.signal_limits.quoted()
            header += [f"limit before the cut [{unit}]", "expected"]
            pairs = iter(zip(observed, expected[:, 2], strict=True))
            for row, each in zip(rows, signals, strict=True):
                if each.efficiency > 0:
                    row += [_figure(limit / each.efficiency) for limit in next(pairs)]
                else:
                    row += ["none passes", ""]
        return Table("Simulated signals", header, rows)


def _mark(result: Result) -> str:
    if not isinstance(result, Sculpting | Validation):
        return ""
    return "pass" if result.passed else "FAIL"


def _figure(limit: float) -> str:
    if np.isnan(limit):
        return "blinded"
    return f"{limit:,.0f}" if limit >= 99.5 else f"{limit:#.3g}"
