"""The outcome of a validation."""

from __future__ import annotations

from dataclasses import dataclass

from bumpscope.errors import check_choice
from bumpscope.result import Result
from bumpscope.spectrum import Spectrum
from bumpscope.studies.batches import WHOLE_TOYS
from bumpscope.studies.criteria import Check, Criteria
from bumpscope.studies.trials import Example, Trials
from bumpscope.studies.yields import YieldPoint
from bumpscope.summary import Summary, Table, describe_events, span

#: The name of the truth that the user gave.
GIVEN = "input"
_HEADER = ("criterion", "allowed", "measured", "verdict", "worst at")


@dataclass(frozen=True, eq=False)
class Run:
    """One `model` on one `truth`: the input, or another model's fit to it.

    It `counts` towards the model's verdict unless the input rules that fit out. `search`, `whole`
    and `hunt` hold the p-values of the searches that share the toys of the truth's fit, of those
    with toys of their own, and of BumpHunter.
    """

    model: str
    truth: str
    counts: bool
    passed: bool
    checks: tuple[Check, ...]
    search: Trials
    whole: Trials
    hunt: Trials
    yields: tuple[YieldPoint, ...]
    example: Example | None

    def check(self, name: str) -> Check:
        """The line of the table with this name, such as "spurious"."""
        by_name = {check.name: check for check in self.checks}
        check_choice("a check's name", name, by_name)
        return by_name[name]

    @property
    def failures(self) -> list[str]:
        """The names of the checks that failed."""
        return [check.name for check in self.checks if not check.passed]


@dataclass(frozen=True, repr=False, eq=False)
class Validation(Result):
    """`verdicts` says for each model whether it passed, and `passed` whether all did.

    `runs` has each model on `truth`, and after it on the truths that the others made. If the
    truth was `smoothed` from data, a model is not blamed for what their noise can explain.
    `truth` is the first channel's, and `further_truths` the others'.

    `criteria`, `toys` and `searches` are those of the call, and `methods` describe the searches
    that were tested.
    """

    passed: bool
    verdicts: dict[str, bool]
    runs: tuple[Run, ...]
    truth: Spectrum
    smoothed: bool
    criteria: Criteria
    methods: tuple[str, ...]
    toys: int
    searches: int
    seed: int
    further_truths: tuple[Spectrum, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def main_runs(self) -> list[Run]:
        """Each model's run on the input."""
        return [run for run in self.runs if run.truth == GIVEN]

    def summary(self) -> Summary:
        first = self.runs[0]
        facts = {"background": first.model} if len(self.runs) == 1 else {}
        facts |= {
            "truth": "; ".join(
                f"{describe_events(each.values().sum())} events in {len(each):,} bins "
                f"from {span(each.edges[[0, -1]].tolist(), each.unit)}"
                for each in (self.truth, *self.further_truths)
            ),
            "scans": "; ".join(self.methods),
            "toys": f"{self.toys:,} without a signal, {self.searches:,} whole searches, and "
            f"{first.yields[0].tried:,} for each yield (seed {self.seed})",
        }
        tables = [self._overview()] if len(self.runs) > 1 else []
        for run in self.main_runs:
            title = run.model if len(self.runs) > 1 else "Criteria"
            tables.append(Table(title, _HEADER, [check.row() for check in run.checks]))
        others = [run for run in self.runs if run.truth != GIVEN and run.counts]
        if rows := [(r.model, r.truth, *r.check(n).row()) for r in others for n in r.failures]:
            header = "model", "truth", *_HEADER
            tables.append(Table("Failures on the others' truths", header, rows))
        return Summary("Background validation", self._verdict(), facts, tables, self._notes())

    def _verdict(self) -> str:
        if len(self.verdicts) == 1:
            failed, total = len(self.runs[0].failures), len(self.runs[0].checks)
            if failed:
                return f"The background fails {failed} of the {total} criteria."
            if close := sum(check.is_marginal for check in self.runs[0].checks):
                rest = f"{close} {'is' if close == 1 else 'are'} undecided"
                return f"The background fails none of the {total} criteria, but {rest}."
            return f"The background passes all {total} criteria."
        passing = [name for name, passed in self.verdicts.items() if passed]
        listed = f": {'; '.join(passing)}" if passing else ""
        verb = "passes" if len(passing) == 1 else "pass"
        return f"{len(passing)} of the {len(self.verdicts)} backgrounds {verb}{listed}."

    def _overview(self) -> Table:
        rows = [
            (
                run.model,
                run.truth + ("" if run.counts else " (ruled out)"),
                "pass" if run.passed else "FAIL" if run.counts else "fail",
                ", ".join(run.failures[:4]) + (", …" if len(run.failures) > 4 else ""),
            )
            for run in self.runs
        ]
        return Table("Each model on each truth", ("model", "truth", "verdict", "failed"), rows)

    def _notes(self) -> list[str]:
        notes = [*self.truth.notes, *self.notes]
        if self.smoothed and any(self.verdicts.values()):
            notes.append(
                "the truth was smoothed from data, whose noise can hide a bias of up to about "
                "three times a yield's error; a large simulation as the truth makes a sharper test"
            )
        if not all(run.counts for run in self.runs):
            notes.append("a truth marked 'ruled out' does not fit the input, so it fails no model")
        if any(check.is_marginal for run in self.main_runs for check in run.checks):
            notes.append(
                "an undecided figure lies outside its allowed range, but by so few of its errors "
                "that chance could explain it; more toys would settle it"
            )
        toys = min(self.toys, *(run.yields[0].tried for run in self.runs))
        if toys < WHOLE_TOYS and any(self.verdicts.values()):
            notes.append(f"with {toys} toys, only a large fault can be detected")
        return notes
