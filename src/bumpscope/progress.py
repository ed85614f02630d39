"""The progress bar of long runs."""

from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress_bar(total: int, unit: str, items: Iterable[Any] | None = None) -> tqdm:
    """A bar on stderr that appears only in a terminal, and only after two seconds.

    A loop over it goes through any `items`, and counts them.
    """
    scale = not 0 < total < 10_000
    return tqdm(
        items, total=total, unit=f" {unit}", unit_scale=scale, delay=2, disable=None, leave=False
    )
