"""Checking a detector for a bias between two quantities that should be alike, as px and py."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
from numpy.typing import ArrayLike

from bumpscope.arrays import BoolArray, IntArray
from bumpscope.errors import InputError
from bumpscope.features.inputs.table import (
    FEWEST,
    PLACEHOLDERS,
    check_count,
    check_lengths,
    numbers,
    per_event,
    with_nan,
)
from bumpscope.features.symmetries.result import EVIDENCE, Symmetry
from bumpscope.features.symmetries.rotations import rotation_test
from bumpscope.features.symmetries.swaps import swap_p_value
from bumpscope.toys.seeds import Seed, seed_of

_UNNAMED = ("a", "b")


def symmetry(
    a: ArrayLike,
    b: ArrayLike,
    rng: Seed = 0,
    *,
    weights: ArrayLike | None = None,
    names: tuple[str, str] = _UNNAMED,
    rotation: bool | None = None,
    swaps: int = 9999,
    network: bool = True,
    pixels: int = 20,
    events_per_image: int = 10_000,
    placeholders: Sequence[float] = PLACEHOLDERS,
) -> Symmetry:
    """Test whether (a, b) and (b, a) have the same distribution. Each holds one value an event.

    A swap cannot show a fault on the diagonal, so with `rotation` the angle of the vector (a, b) is
    tested for being uniform too. By default that is done if the `names` are like px and py, or if
    there are none and both quantities take either sign.

    Each p-value comes from `swaps` random trials. With `network`, a convolutional network learns
    from half of the events to tell images from their mirror images, and is tested on the others.

    `a` and `b` are the two quantities. An image has `pixels` a side, and `events_per_image` events.

    >>> import numpy as np
    >>> px, py = np.random.default_rng(0).normal(size=(2, 2000))
    >>> symmetry(1.3 * px, py, swaps=99, network=False).p_value
    0.01
    """
    check_count("swaps", swaps, 99, 10**7)
    check_count("pixels", pixels, 2, 64)
    check_count("events_per_image", events_per_image, 1, 10**9)
    a, b = (with_nan(numbers(x, name), placeholders) for x, name in zip((a, b), names, strict=True))
    check_lengths(dict(zip(names, (a, b), strict=True)))
    complete = ~(np.isnan(a) | np.isnan(b))
    if complete.sum() < FEWEST:
        raise InputError(
            f"at least {FEWEST} events with both values are needed; got {complete.sum()}"
        )
    seed = seed_of(rng)
    generator = np.random.default_rng(seed)
    kept, negative = complete, np.zeros(complete.sum(), bool)
    if weights is not None:
        kept, negative = _unweighted(weights, complete, generator)
    a, b = a[kept], b[kept]
    transverse = _are_x_and_y(names) if rotation is None else rotation
    signed = all(values.min() < 0 < values.max() for values in (a, b))
    turned = None
    if transverse or (rotation is None and tuple(names) == _UNNAMED and signed):
        turned = rotation_test(a, b, negative, swaps, np.random.default_rng([seed, 1]))
    # An event less at (a, b) tips the balance as one more at (b, a) does.
    a, b = np.where(negative, b, a), np.where(negative, a, b)
    p_value = swap_p_value(a, b, swaps, generator)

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
        abstains = swap_p_value(a[train], b[train], 999, generator) > EVIDENCE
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
        rotation=turned,
        transverse=bool(transverse),
        weighted_events=None if weights is None else int(complete.sum()),
    )


def _are_x_and_y(names: tuple[str, str]) -> bool:
    """Such as px and py, or MET_x and MET_y."""
    first, second = sorted(name.lower() for name in names)
    differences = {pair for pair in zip_longest(first, second) if pair[0] != pair[1]}
    return differences == {("x", "y")}


def _unweighted(
    weights: ArrayLike, complete: BoolArray, rng: np.random.Generator
) -> tuple[BoolArray, BoolArray]:
    """Which events to keep, each with the chance |w| / max |w|, and which of those are negative.

    They are an exact sample of the weighted distribution, also where the weights correct a bias.
    """
    values = per_event(weights, "weights", len(complete))
    sizes = np.abs(values) * complete
    kept = rng.random(len(sizes)) * sizes.max() < sizes
    if kept.sum() < FEWEST:
        raise InputError(
            f"the weights are too uneven for an exact test: only {kept.sum()} events are left "
            f"when each is kept in proportion to its weight, as the largest is {sizes.max():.3g}"
        )
    return kept, values[kept] < 0
