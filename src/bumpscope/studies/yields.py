"""How well a yield is measured, at one mass and strength."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.studies.batches import Records
from bumpscope.studies.placement import Placement

_QUANTILES = (np.arange(50) + 0.5) / 50


@dataclass(frozen=True, eq=False)
class YieldPoint:
    """`injected` events, against the `mean` and `spread` of the yields of `toys` sound fits.

    `error` is their mean error, and a pull is (yield - injected) / its own error. The coverages are
    those of the 68% interval and the 95% limit, and count the `failed` fits as misses. `quantiles`
    are those of the yield at 1%, 3%, … 99%. The background has `entries` within ±1 sigma.
    `whole` says that each toy was tuned from scratch.
    """

    signal: int
    label: str
    mass: float
    entries: float
    strength: float
    injected: float
    mean: float
    spread: float
    error: float
    pull_mean: float
    pull_width: float
    interval_coverage: float
    limit_coverage: float
    quantiles: FloatArray
    toys: int
    failed: int
    whole: bool = False

    @classmethod
    def of(cls, signal: int, placement: Placement, strength: float, fits: Records) -> YieldPoint:
        events, errors = fits["events"], fits["error"]
        sound, injected = ~np.isnan(events), strength * placement.events
        kept = sound if sound.any() else ~sound
        events, errors = events[kept], errors[kept]
        pulls = (events - injected) / np.maximum(errors, 1e-100)
        return cls(
            signal=signal,
            label=placement.label,
            mass=placement.mass,
            entries=placement.entries,
            strength=strength,
            injected=injected,
            mean=float(events.mean()),
            spread=float(events.std()),
            error=float(errors.mean()),
            pull_mean=float(pulls.mean()),
            pull_width=float(pulls.std()),
            interval_coverage=float(np.mean(fits["inside"] == 1)),
            limit_coverage=float(np.mean(fits["covered"] == 1)),
            quantiles=np.quantile(events, _QUANTILES),
            toys=int(sound.sum()),
            failed=int((~sound).sum()),
        )

    @property
    def place(self) -> str:
        return f"{self.label}, s/√b = {self.strength:g}"

    @property
    def tried(self) -> int:
        return self.toys + self.failed

    @property
    def mean_error(self) -> float:
        """The statistical error of `mean`."""
        return self.spread / math.sqrt(max(self.toys, 1))

    @property
    def bias(self) -> tuple[float, float]:
        """`mean` - `injected` in units of `error`, and the statistical error of that."""
        error = max(self.error, 1e-100)
        return (self.mean - self.injected) / error, self.mean_error / error
