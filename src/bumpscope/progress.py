"""The progress bar of long runs."""

from tqdm import tqdm


def progress_bar(total: int, unit: str) -> tqdm:
    """A bar on stderr that appears only in a terminal, and only after two seconds."""
    scale = not 0 < total < 10_000
    return tqdm(total=total, unit=f" {unit}", unit_scale=scale, delay=2, disable=None, leave=False)
