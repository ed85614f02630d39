"""The smooth part of the default background. Lengths are shares of the range."""

from bumpscope.kernels.base import Kernel, one_of
from bumpscope.kernels.smooth import RBF, Trend

_LENGTHS = (3, 2, 1.4, 1, 0.7, 0.5, 0.38, 0.29, 0.22, 0.17, 0.13, 0.1, 0.08, 0.06, 0.045, 0.033)
# In ln m. Few events cannot rule out a longer RBF, which undersmoothing would leave too stiff.
_LONGEST = 1.8


def default_kernel(span: float, shortest: float) -> Kernel:
    """A quadratic trend, and an RBF no shorter than `shortest`."""
    lengths = [share for share in _LENGTHS if shortest <= share * span <= max(span, _LONGEST)]
    # Amplitudes are not tuned: a weak, short RBF is just what would absorb a small signal.
    return Trend(span) + one_of(*(RBF(share * span, 8 * min(share, 1)) for share in lengths or [1]))
