"""The notes that the results of a search, a yield and limits have in common."""

from collections.abc import Iterator, Sequence

from bumpscope.background.fit import Fit

#: Sensitivity is low where a signal keeps less than this share of its significance.
LOW_EFFICIENCY = 0.4


def low_sensitivity(where: str) -> str:
    return (
        f"sensitivity is low at {where}: a signal there keeps under {LOW_EFFICIENCY:.0%} of its "
        "significance"
    )


def fit_notes(fits: Sequence[Fit], is_named: bool = False) -> Iterator[str]:
    """Of each channel's reader and fit. Flags about peaks go, as the peaks are fitted here.

    Where there are several models, each one `is_named` before its flags.
    """
    for number, fit in enumerate(fits, 1):
        channel, model = f"channel {number}: " * (len(fits) > 1), f"{fit.model}: " * is_named
        yield from (channel + note for note in fit.spectrum.notes)
        yield from (channel + model + flag for flag in fit.flags if "a peak" not in flag)
