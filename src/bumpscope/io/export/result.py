"""What an export wrote."""

from __future__ import annotations

from dataclasses import dataclass

from bumpscope.arrays import FloatArray
from bumpscope.background.goodness import Goodness, judged
from bumpscope.result import Result
from bumpscope.summary import Summary


@dataclass(frozen=True, repr=False, eq=False)
class Export(Result):
    """The `files` written for the program `target`.

    In a model, a signal strength of 1 is a yield of `unit` events. `observed` and `expected` (from
    -2σ to +2σ) are bumpscope's asymptotic 95% CLs limits in events, which the program should find.
    So it should the `significance`, √q0 of the model as written, or 0 where that is negative.
    `goodness` is that of the model that was written, or of the worst of several.
    """

    target: str
    files: tuple[str, ...]
    unit: float | None = None
    observed: float | None = None
    expected: FloatArray | None = None
    notes: tuple[str, ...] = ()
    goodness: Goodness | None = None
    significance: float | None = None

    def summary(self) -> Summary:
        facts, written = {}, f"{', '.join(self.files)} for {self.target}"
        if self.goodness and self.goodness.failed:
            facts["written all the same"] = written
        elif self.unit is not None and self.expected is not None:
            facts["signal strength 1"] = f"{self.unit:,.10g} events"
            for name, limit in (("observed", self.observed), ("expected", self.expected[2])):
                if limit is not None:
                    facts[f"{name} limit"] = f"strength {limit / self.unit:.4g}, {limit:.5g} events"
            if self.significance is not None:
                facts["significance of this model"] = f"{max(self.significance, 0):.2f}σ"
        summary = Summary("Export", f"Wrote {written}.", facts, notes=self.notes)
        return judged(summary, self.goodness, "no result")
