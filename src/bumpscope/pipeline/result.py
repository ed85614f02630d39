"""The outcome of an analysis from events to limits."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bumpscope.background.model import Model
from bumpscope.errors import InputError
from bumpscope.features.construction.result import Construction
from bumpscope.features.ranking.result import Ranking
from bumpscope.inference.limits_result import Limits
from bumpscope.io.export.result import Export
from bumpscope.io.sources import PathName
from bumpscope.measurement.result import Measurement
from bumpscope.pipeline.fits import Problem
from bumpscope.pipeline.sculpting import CLEAR_Z, Sculpting
from bumpscope.pipeline.selection import Selection
from bumpscope.pipeline.settings.tables import LimitSettings, SearchSettings
from bumpscope.pipeline.systematics import Uncertainties
from bumpscope.result import Result
from bumpscope.scan.search_result import Search
from bumpscope.studies.validation_result import Validation
from bumpscope.style import PlotStyle
from bumpscope.summary import Summary, Table, describe_events

_SELECTED = "These are on the selected events, or σ × A × ε. "


@dataclass(frozen=True, repr=False, eq=False)
class AnalysisRun(Result):
    """Each step's own result, or None where it did not run.

    `search` is that of the categories together, and `baseline` that of all the data. `limits` are
    on the search's signal among the selected events, and `signal_limits` on the simulated
    signals there. `validation` is of the first category, and `further_validations` of the others.
    The data are `pseudo` if the background stood in for them, and hold `injected` signal events.
    `settings` has every setting, by its TOML name, and `style` those of the plots. `model` is
    the background, if that was a saved one.

    `construction` and `ranking` are those of the features, `selection` holds the cuts, `sculpting`
    is their check, and `measurement` is that of any peaks.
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
    further_validations: tuple[Validation, ...] = ()
    measurement: Measurement | None = None
    style: PlotStyle | None = None
    model: Model | None = None

    def plot_style(self) -> PlotStyle:
        return self.style or PlotStyle()

    @property
    def passed(self) -> bool:
        """Whether the checks of the cut and of the background passed, as far as they ran."""
        return not self._failed_validations() and (not self.sculpting or self.sculpting.passed)

    def export(self, path: PathName, mass: float | None = None) -> Export:
        """Write the likelihood behind `signal_limits`, for the simulated signal nearest to `mass`.

        A path that ends in .json gets a pyhf workspace, and any other a Combine datacard. The
        signal's yield is that of the selected events.
        """
        from bumpscope import export_combine, export_pyhf

        signals = self.selection.selected_signals
        if not signals or (mass is None and len(signals) > 1):
            masses = ", ".join(f"{each.mass:g}" for each in signals) or "none"
            raise InputError(f"give the mass of a simulated signal that passes the cuts: {masses}")
        search = self._table("search", ["background", "template", "known"])
        search |= {"background": self.model} if self.model else {}
        problem = Problem.categories(self.selection, SearchSettings(shape="simulated", **search))
        limits = LimitSettings(**self._table("limits", vars(LimitSettings())))
        nearest = int(np.argmin([abs(each.mass - (mass or 0)) for each in signals]))
        uncertain = replace(Uncertainties.of(self.selection, limits), signals=[signals[nearest]])
        options = problem.model(systematics=uncertain.on(None))
        write = export_pyhf if Path(path).suffix.lower() == ".json" else export_combine
        return write(path, problem.spectra, problem.signal()[nearest], **options)

    def _table(self, name: str, keys: Iterable[str]) -> dict[str, Any]:
        return {k: json.loads(text) for k in keys if (text := self.settings.get(f"{name}.{k}"))}

    def summary(self) -> Summary:
        found, selection = self.search.summary(), self.selection.summary()
        data = "the background's events" if self.pseudo else "as read"
        if self.injected:
            data += f", with {self.injected:,} injected signal events"
        facts = {"data": data, **selection.facts, **found.facts}
        steps = [_row(n, result) for n, result in self.named_results().items() if n != "search"]
        tables = [Table("Steps", ("step", "check", "outcome"), steps), *selection.tables]
        tables += [self._signals(), *self._variations(), *found.tables]
        tables += [table for each in self._failed_validations() for table in each.summary().tables]
        notes = [*self.notes, *selection.notes, *found.notes]
        if self.measurement:
            measured = self.measurement.summary()
            tables, notes = [*tables, *measured.tables], [*notes, *measured.notes]
        if self.limits:
            # The search has already said where the sensitivity is low.
            notes += self.limits.fit_notes()
        return Summary("Analysis", self._verdict(found.verdict), facts, tables, notes)

    def named_results(self) -> dict[str, Result]:
        steps = {
            "construct": self.construction,
            "rank": self.ranking,
            "cut": self.selection,
            "sculpting": self.sculpting,
            "validate": self.validation,
            **{f"validate {n}": each for n, each in enumerate(self.further_validations, 2)},
            "search": self.search,
            "baseline": self.baseline if self.selection.cuts else None,
            "limits": self.limits,
            "measure": self.measurement,
        }
        return {name: result for name, result in steps.items() if result is not None}

    def _failed_validations(self) -> list[Validation]:
        validations = (self.validation, *self.further_validations)
        return [each for each in validations if each and not each.passed]

    def _verdict(self, found: str) -> str:
        if self.sculpting and not self.sculpting.passed:
            found = f"{self.sculpting.summary().verdict} Do not trust this search. {found}"
        if self._failed_validations():
            found += " But the background fails its validation."
        if not self.selection.cuts:
            return found
        baseline, selected = self.baseline, self.search
        where = f"{baseline.mass:.5g} {self.selection.spectrum.unit}".strip()
        low, high = baseline.interval
        is_kept = selected.global_z > CLEAR_Z and low <= selected.mass <= high
        if baseline.global_z > CLEAR_Z and not is_kept:
            return (
                f"Without the classifier: {baseline.summary().verdict} The cuts weaken or remove "
                f"it, so it may be unlike the simulated signal. With the classifier: {found}"
            )
        return (
            f"{found} Without the classifier the greatest excess is "
            f"{baseline.local_z:.1f}σ local, at {where}."
        )

    def _signals(self) -> Table:
        signals = self.selection.signals
        columns = {
            "mass": [f"{each.mass:.5g}" for each in signals],
            "width": [f"{each.width:.1%}" for each in signals],
            "efficiency": [
                f"{each.efficiency:.1%}"
                + (f" ± {each.efficiency * each.efficiency_error:.1%}" if each.variations else "")
                for each in signals
            ],
            "gain": [f"{each.gain:.2f}" for each in signals],
        }
        # Only if every signal says what was generated can the limits refer to that.
        acceptances = [each.acceptance or 0 for each in signals]
        if is_whole := all(acceptances):
            columns["acceptance"] = [f"{each:.1%}" for each in acceptances]
        if self.signal_limits:
            observed, expected, unit = self.signal_limits.quoted()
            shares = np.multiply([e.efficiency for e in signals], acceptances if is_whole else 1)
            name = f"limit before {'any selection' if is_whole else 'the cut'} [{unit}]"
            for title, limits in ((name, observed), ("expected", expected[:, 2])):
                each = iter(limits)
                columns[title] = [_figure(next(each) / s) if s else "none passes" for s in shares]
        if any(each.cross_section for each in signals):
            columns["theory [fb]"] = [_figure(each.cross_section) for each in signals]
        return Table("Simulated signals", list(columns), list(zip(*columns.values(), strict=True)))

    def _variations(self) -> list[Table]:
        rows = [
            (f"{signal.mass:.5g}", name, f"{change:.1%}")
            for signal in self.selection.signals
            for name, change in signal.variations.items()
        ]
        rows += [("template", name, "") for name in self.selection.shifts]
        header = "mass", "source", "change of the yield"
        return [Table("Variations", header, rows)] if rows else []


def _row(name: str, result: Result) -> tuple[str, str, str]:
    mark = (
        ("pass" if result.passed else "FAIL") if isinstance(result, Sculpting | Validation) else ""
    )
    return name, mark, (_SELECTED if name == "limits" else "") + result.summary().verdict


def _figure(limit: float | None) -> str:
    return (
        "" if limit is None else "blinded or vetoed" if np.isnan(limit) else describe_events(limit)
    )
