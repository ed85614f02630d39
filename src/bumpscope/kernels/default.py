"""The alternatives that the default background is tuned among. Sizes are shares of the range."""

from bumpscope.kernels.base import Absent, Kernel, one_of
from bumpscope.kernels.edges import Mirrored, Threshold, Trigger, TurnOn
from bumpscope.kernels.smooth import RBF, Trend

_LENGTHS = (3, 2, 1.4, 1, 0.7, 0.5, 0.38, 0.29, 0.22, 0.17, 0.13, 0.1, 0.08, 0.06)
# In ln m. Few events cannot rule out a longer RBF, which undersmoothing would leave too stiff.
_LONGEST = 1.8
_REACHES = (0.01, 0.02, 0.035, 0.06, 0.09, 0.13, 0.18, 0.25)
_TRIGGER_WIDTHS = (0.015, 0.025, 0.042, 0.07, 0.12)
_GAPS = (0.0003, 0.0015, 0.005, 0.015, 0.04, 0.1, 0.25)


def default_kernel(span: float, shortest: float) -> Kernel:
    """A quadratic trend, an RBF no shorter than `shortest`, and what each edge needs."""
    lengths = [share for share in _LENGTHS if shortest <= share * span <= max(span, _LONGEST)]
    lengths = lengths or [1]
    # Amplitudes are not tuned: a weak, short RBF is just what would absorb a small signal.
    smooth = one_of(*(RBF(share * span, 8 * min(share, 1)) for share in lengths))
    thresholds = [Threshold(gap * span) for gap in _GAPS]
    turn_ons = [TurnOn(r * span, ratio * r * span) for r in _REACHES for ratio in (1, 2)]
    triggers = [
        Trigger(place * width * span, width * span, curve)
        for width in _TRIGGER_WIDTHS
        for place in (0, 1.5, 3, 4.5, 6)
        for curve in ("erf", "logistic")
        if place * width < 0.25
    ]
    # At the high end only drops are allowed for: a term that can also rise takes signals there.
    ends = [turn_ons[0], *(Trigger(width * span, width * span) for width in _TRIGGER_WIDTHS[:4])]
    low = one_of(Absent(), *turn_ons, *triggers, *thresholds)
    # The high edge seldom needs a term, and in a sparse tail one costs much sensitivity.
    high = one_of(Absent(head_start=2), *(Mirrored(end, span) for end in (*ends, *thresholds)))
    return Trend(span) + smooth + low + high
