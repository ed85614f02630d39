"""The smooth part of the default background. Lengths are shares of the range."""

from bumpscope.kernels.base import Kernel, one_of
from bumpscope.kernels.smooth import RBF, Trend

_LENGTHS = (3, 2, 1.4, 1, 0.7, 0.5, 0.38, 0.29, 0.22, 0.17, 0.13, 0.1, 0.08, 0.06, 0.045, 0.033)
#: Below this length an RBF could be a peak, so it is weak.
SMOOTH_LENGTH = 0.5
# In ln m. Few events cannot rule out a longer RBF, which undersmoothing would leave too stiff.
_LONGEST = 1.8


def default_kernel(span: float, shortest: float, amplitude: float = 8) -> Kernel:
    """A quadratic trend, and an RBF no shorter than `shortest`, of at most this `amplitude`.

    `span` is the length of the range in ln m.

    >>> import bumpscope as bs
    >>> kernel = bs.kernels.default_kernel(span=2.0, shortest=0.2)
    >>> fit = bs.GaussianProcess(kernel=kernel).fit(bs.demo_spectrum(0).restrict(600, 1400))
    """
    lengths = [share for share in _LENGTHS if shortest <= share * span <= max(span, _LONGEST)]
    return Trend(span) + one_of(*(_rbf(share, span, amplitude) for share in lengths or [1]))


def _rbf(share: float, span: float, amplitude: float) -> Kernel:
    """Amplitudes are not tuned, or a short RBF would take just the size of a signal."""
    if share >= SMOOTH_LENGTH:
        return RBF(share * span, amplitude * min(share, 1))
    return RBF(share * span, amplitude * share * (share / SMOOTH_LENGTH) ** 2) + _rbf(
        SMOOTH_LENGTH, span, amplitude
    )
