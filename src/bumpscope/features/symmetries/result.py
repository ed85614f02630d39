"""The result of a check for a bias of the detector."""

from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.features.metrics.roc import Estimate
from bumpscope.features.symmetries.rotations import Rotation
from bumpscope.result import Result
from bumpscope.summary import Summary

EVIDENCE = 0.01


@dataclass(frozen=True, repr=False, eq=False)
class Symmetry(Result):
    """`p_value` is exact under swapping each event's two values, and at least 1 / (swaps + 1).

    `accuracy` is the convolutional network's on images of test events: 0.5 where it cannot tell
    swapped axes, 1 where it always can. Where the training events show no asymmetry, the network
    has only their noise to learn, so it `abstains` and scores 0.5; `forced_accuracy` is its score
    when made to answer. All three are None if no network was asked for. `counts[i, j]` is the
    number of events with a in bin i and b in bin j.

    `rotation` is the test of whether the angle of (a, b) is uniform, and `transverse` says that a
    and b are known to be a vector's x and y. With weights, all of these describe an unweighted
    sample that was drawn from the `weighted_events`.

    The quantities have these `names`, and their bins these `edges`. `incomplete` events lacked a
    value and were left out. `swaps` and `events_per_image` are those of the call.
    """

    p_value: float
    accuracy: float | None
    abstains: bool | None
    forced_accuracy: Estimate | None
    names: tuple[str, str]
    edges: FloatArray
    counts: IntArray
    incomplete: int
    swaps: int
    events_per_image: int
    seed: int
    rotation: Rotation | None = None
    transverse: bool = False
    weighted_events: int | None = None

    @property
    def pulls(self) -> FloatArray:
        """Each cell's excess over its mirror image, in standard deviations."""
        return (self.counts - self.counts.T) / np.sqrt(np.maximum(self.counts + self.counts.T, 1))

    def describe_p(self, p_value: float) -> str:
        return f"p {'≤' if p_value * (self.swaps + 1) < 1.5 else '='} {p_value:.2g}"

    def verdict(self) -> str:
        a, b = self.names
        swap = self.describe_p(self.p_value)
        if self.finds(self.p_value):
            verdict = f"{a} and {b} differ: swapping them changes the distribution ({swap})."
        else:
            verdict = f"Swapping {a} and {b} makes no clear difference ({swap})."
        if self.rotation is None:
            return verdict
        finding = "is not uniform" if self.finds(self.rotation.p_value) else "looks uniform"
        turned = f"{finding} ({self.describe_p(self.rotation.p_value)})."
        if not self.transverse:
            return f"{verdict} If they are a vector's x and y, its angle φ {turned}"
        # The finding comes first.
        sentences = verdict, f"The angle φ of ({a}, {b}) {turned}"
        return " ".join(sentences[:: -1 if self.rotation.p_value < self.p_value else 1])

    def finds(self, p_value: float) -> bool:
        """Two tests share the chance of a false alarm. The least p of few swaps always counts."""
        level = EVIDENCE / (1 + self.transverse)
        return p_value < level or p_value * (self.swaps + 1) < 1.5

    def summary(self) -> Summary:
        a, b = self.names
        facts = {"Events": f"{self.counts.sum():,}", "Random trials": f"{self.swaps:,}"}
        if self.weighted_events is not None:
            facts["Events"] += f", drawn by weight from {self.weighted_events:,}"
        if self.forced_accuracy is not None:
            forced = f"{self.forced_accuracy.value:.3f} ± {self.forced_accuracy.error:.3f}"
            facts["Network's accuracy"] = (
                f"0.5, as its training events show no asymmetry ({forced} if it must answer)"
                if self.abstains
                else forced
            )
        if self.finds(self.p_value):
            i, j = np.unravel_index(np.argmax(self.pulls), self.counts.shape)
            low, high = np.r_[-np.inf, self.edges[1:-1]], np.r_[self.edges[1:-1], np.inf]
            facts["Largest excess"] = (
                f"{self.counts[i, j]:,} events against {self.counts[j, i]:,}, at {a} from "
                f"{low[i]:.3g} to {high[i]:.3g} and {b} from {low[j]:.3g} to {high[j]:.3g}"
            )
        if self.rotation is not None and self.finds(self.rotation.p_value):
            facts["Least uniform"] = self.rotation.describe_largest()
        facts["Seed"] = str(self.seed)
        notes = [f"{self.incomplete:,} events lack a value and were left out."]
        return Summary("Symmetry check", self.verdict(), facts, notes=notes * (self.incomplete > 0))
