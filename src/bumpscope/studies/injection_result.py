"""The outcome of injecting signals."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.result import Result
from bumpscope.spectrum import Spectrum
from bumpscope.studies.trials import Example, Trials
from bumpscope.summary import Summary, Table, with_error


@dataclass(frozen=True, eq=False)
class Detection:
    """One signal, which has `events` in all at strength 1 and `shares` of them in each bin.

    Those are the first channel's bins. The other arrays start with strength 0. `rates` ± `errors`
    count the toys that are flagged within `place`, and `rates_anywhere` all that are flagged.
    `quoted_rates` are the `rates` if the method's own p-values are taken at face value.
    """

    label: str
    mass: float
    width: float
    place: tuple[float, float]
    events: float
    shares: FloatArray
    rates: FloatArray
    errors: FloatArray
    rates_anywhere: FloatArray
    quoted_rates: FloatArray
    trials: tuple[Trials, ...]
    example_strength: float
    example: Example | None


@dataclass(frozen=True, repr=False, eq=False)
class Injection(Result):
    """`rates`, (signals, strengths), are the shares found at the right place.

    Half are found at `half_strengths`, which is infinite if no strength tried is enough. The
    threshold is passed by `false_alarm` of `null_toys` signal-free toys. `quoted_false_alarm` is
    the share that the method's own p-value would flag. `failed` fits count as not found, or as
    alarms if there is no signal. `truth` is the first channel's, and `further_truths` the others'.

    `half_strength_errors` are the errors of those, and `detections` has the details for each
    signal. `model` and `method` name the background and the search. Each of the `strengths` had up
    to `toys` toys, which were tuned from scratch if `whole` is true.
    """

    truth: Spectrum
    model: str
    method: str
    strengths: FloatArray
    rates: FloatArray
    half_strengths: FloatArray
    half_strength_errors: FloatArray
    detections: tuple[Detection, ...]
    false_alarm: float
    quoted_false_alarm: float
    failed: int
    whole: bool
    toys: int
    null_toys: int
    seed: int
    further_truths: tuple[Spectrum, ...] = ()
    notes: tuple[str, ...] = ()

    def describe_half(self, signal: int, scale: float = 1.0) -> str:
        """Such as "2.93 ± 0.04" or "> 30", times `scale`."""
        half, error = self.half_strengths[signal], self.half_strength_errors[signal]
        if math.isinf(half):
            return f"> {self.strengths[-1] * scale:,.4g}"
        return with_error(half * scale, error * scale)

    def summary(self) -> Summary:
        level, signals = f"{100 * self.false_alarm:.3g}%", list(enumerate(self.detections))
        best = int(self.half_strengths.argmin())
        verdict = f"With a threshold that gives {level} false alarms, " + (
            f"no signal is found half of the time up to s/√b = {self.strengths[-1]:g}."
            if math.isinf(self.half_strengths[best])
            else f"the signal at {self.detections[best].label} is found half of the time "
            f"at s/√b = {self.describe_half(best)}."
        )
        tuning = "tuned from scratch" if self.whole else "refitted in batches"
        fewest = min(one.counts.sum() for each in self.detections for one in each.trials)
        toys = f"{self.toys:,}" if fewest + self.failed >= self.toys else f"up to {self.toys:,}"
        facts = {
            "background": self.model,
            "method": self.method,
            "threshold": f"passed by {level} of {self.null_toys:,} signal-free toys",
            "false alarms": f"{100 * self.quoted_false_alarm:.3g}% by the method's own p-value",
            "toys": f"{toys} for each strength, {tuning} (seed {self.seed})",
            "failed fits": f"{self.failed:,}",
        }
        halves = [
            (each.label, self.describe_half(index), self.describe_half(index, each.events))
            for index, each in signals
        ]
        rates = [(each.label, *(f"{rate:.0%}" for rate in each.rates)) for _, each in signals]
        largest = max(each.errors.max() for each in self.detections)
        half = "Strength at which a signal is found half of the time"
        found = f"Found at the right place, against s/√b (errors up to {largest:.1%})"
        header = "signal", "0", *(f"{strength:g}" for strength in self.strengths)
        tables = [Table(half, ("signal", "s/√b", "events"), halves), Table(found, header, rates)]
        return Summary("Signal injection", verdict, facts, tables, self._notes())

    def _notes(self) -> list[str]:
        notes = [*self.truth.notes, *self.notes]
        spread = math.sqrt(2 * self.false_alarm / self.null_toys)
        if self.quoted_false_alarm > 1.3 * self.false_alarm + 3 * spread:
            notes.append(
                "the method's own p-values are too small on this truth; the rates here use the "
                "true threshold, which an analysis of data does not know"
            )
        for found in self.detections:
            falls = np.maximum.accumulate(found.rates) - found.rates
            if (lost := np.flatnonzero(falls > 0.1 + 4 * found.errors)).size:
                notes.append(
                    f"at {found.label} and s/√b = {self.strengths[lost[0] - 1]:g}, fewer are found "
                    "than at a lower strength: the background follows a strong signal there"
                )
        if (self.half_strengths < self.strengths[0]).any():
            notes.append("a half strength below the least strength tried is rough; try weaker ones")
        return notes
