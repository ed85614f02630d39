"""The notes that the results of a search, a yield and limits have in common."""

from collections.abc import Iterator, Sequence

from bumpscope.background.model import Model
from bumpscope.data.masks import describe_peak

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


def fit_notes(model: Model, names: Sequence[str] = (), with_model: bool = False) -> Iterator[str]:
    """Of each channel's reader and fit. Flags about peaks go, as the peaks are fitted here.

    Where there are several models, flags start `with_model`.
    """
    for label, fit in zip(channel_labels(len(model.fits), names), model.fits, strict=True):
        channel, name = label and f"{label}: ", f"{fit.model}: " if with_model else ""
        peaks = {describe_peak(peak.mass, fit.spectrum.unit) for peak in model.peaks}
        yield from (channel + note for note in fit.spectrum.notes)
        yield from (channel + name + flag for flag in fit.flags if flag not in peaks)
