"""Checking a detector for a bias between two quantities that should be alike, as px and py."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.errors import InputError
from bumpscope.features.inputs.table import PLACEHOLDERS, check_count, numbers, with_nan
from bumpscope.features.metrics.roc import Estimate
from bumpscope.features.symmetries.swaps import Folded, swap_p_value
from bumpscope.result import Drawing, Result
from bumpscope.summary import Summary
from bumpscope.toys.seeds import Seed, seed_of

_LEAST_EVENTS = 10
_EVIDENCE = 0.01


@dataclass(frozen=True, repr=False, eq=False)
class Symmetry(Result):
    """`p_value` is exact under swapping each event's two values, and at least 1 / (swaps + 1).

    `accuracy` is the convolutional network's on images of test events: 0.5 where it cannot tell
    swapped axes, 1 where it always can. Where the training events show no asymmetry, the network
    has only their noise to learn, so it `abstains` and scores 0.5; `forced_accuracy` is its score
    when made to answer. All three are None if no network was asked for. `counts[i, j]` is the
    number of events with a in bin i and b in bin j.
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

    @property
    def pulls(self) -> FloatArray:
        """Each cell's excess over its mirror image, in standard deviations."""
        return (self.counts - self.counts.T) / np.sqrt(np.maximum(self.counts + self.counts.T, 1))

    def describe_p(self) -> str:
        return f"p {'≤' if self.p_value * (self.swaps + 1) < 1.5 else '='} {self.p_value:.2g}"

    def summary(self) -> Summary:
        a, b = self.names
        biased = self.p_value < _EVIDENCE
        finding = "are not interchangeable" if biased else "show no clear asymmetry"
        facts = {"Events": f"{self.counts.sum():,}", "Random swaps": f"{self.swaps:,}"}
        if self.forced_accuracy is not None:
            forced = f"{self.forced_accuracy.value:.3f} ± {self.forced_accuracy.error:.3f}"
            facts["Network's accuracy"] = (
                f"0.5: it abstains, as its training events show no asymmetry (forced: {forced})"
                if self.abstains
                else forced
            )
        if biased:
            i, j = np.unravel_index(np.argmax(self.pulls), self.counts.shape)
            low, high = np.r_[-np.inf, self.edges[1:-1]], np.r_[self.edges[1:-1], np.inf]
            facts["Largest excess"] = (
                f"{self.counts[i, j]:,} events against {self.counts[j, i]:,}, at {a} from "
                f"{low[i]:.3g} to {high[i]:.3g} and {b} from {low[j]:.3g} to {high[j]:.3g}"
            )
        notes = [f"{self.incomplete:,} events lack a value and were left out."]
        verdict = f"{a} and {b} {finding}: {self.describe_p()}."
        facts["Seed"] = str(self.seed)
        return Summary("Symmetry check", verdict, facts, notes=notes if self.incomplete else [])

    def plots(self) -> Mapping[str, Drawing]:
        from bumpscope.plot.symmetry import draw_asymmetry, draw_image, draw_projections

        return {
            "asymmetry": partial(draw_asymmetry, self),
            "image": partial(draw_image, self),
            "projections": partial(draw_projections, self),
        }


def symmetry(
    a: Any,
    b: Any,
    rng: Seed = 0,
    *,
    names: tuple[str, str] = ("a", "b"),
    swaps: int = 9999,
    network: bool = True,
    pixels: int = 20,
    events_per_image: int = 10_000,
    placeholders: Sequence[float] = PLACEHOLDERS,
) -> Symmetry:
    """Test whether (a, b) and (b, a) have the same distribution. Each holds one value an event.

    The p-value comes from `swaps` random swaps. With `network`, a convolutional network learns
    from half of the events to tell images from their mirror images, and is tested on the others.
    """
    check_count("swaps", swaps, 99, 10**7)
    check_count("pixels", pixels, 2, 64)
    check_count("events_per_image", events_per_image, 1, 10**9)
    a, b = (with_nan(numbers(x, name), placeholders) for x, name in zip((a, b), names, strict=True))
    if len(a) != len(b):
        raise InputError(
            f"{' and '.join(names)} must have one length; got {len(a):,} and {len(b):,}"
        )
    complete = ~(np.isnan(a) | np.isnan(b))
    a, b = a[complete], b[complete]
    if len(a) < _LEAST_EVENTS:
        raise InputError(
            f"at least {_LEAST_EVENTS} events with both values are needed; got {len(a)}"
        )
    seed = seed_of(rng)
    generator = np.random.default_rng(seed)
    p_value = swap_p_value(Folded.of(a, b), swaps, generator)

    # Both axes share their bins, and the outer ones take the overflow.
    span = np.quantile(np.concatenate([a, b]), [0.01, 0.99])
    edges = np.histogram_bin_edges([], pixels, tuple(span))
    cell = pixels * np.digitize(a, edges[1:-1]) + np.digitize(b, edges[1:-1])

    def image(cells: IntArray) -> IntArray:
        return np.bincount(cells, minlength=pixels**2).reshape(pixels, pixels)

    accuracy = abstains = forced = None
    if network:
        from bumpscope.features.symmetries.images import image_accuracy

        train, test = np.array_split(generator.permutation(len(a)), 2)
        forced = image_accuracy(image(cell[train]), image(cell[test]), events_per_image, generator)
        abstains = swap_p_value(Folded.of(a[train], b[train]), 999, generator) > _EVIDENCE
        accuracy = 0.5 if abstains else forced.value
    return Symmetry(
        p_value=p_value,
        accuracy=accuracy,
        abstains=abstains,
        forced_accuracy=forced,
        names=(names[0], names[1]),
        edges=edges,
        counts=image(cell),
        incomplete=int(np.sum(~complete)),
        swaps=swaps,
        events_per_image=events_per_image,
        seed=seed,
    )
