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


def channel_labels(count: int, names: Sequence[str] = ()) -> list[str]:
    """A lone channel has none, and those without `names` are numbered."""
    if count == 1:
        return [""]
    return list(names) or [f"channel {number}" for number in range(1, count + 1)]


def fit_notes(
    fits: Sequence[Fit], names: Sequence[str] = (), with_model: bool = False
) -> Iterator[str]:
    """Of each channel's reader and fit. Flags about peaks go, as the peaks are fitted here.

    Where there are several models, flags start `with_model`.
    """
    for label, fit in zip(channel_labels(len(fits), names), fits, strict=True):
        channel, model = label and f"{label}: ", f"{fit.model}: " * with_model
        yield from (channel + note for note in fit.spectrum.notes)
        yield from (channel + model + flag for flag in fit.flags if "a peak" not in flag)
