"""The shapes that a signal may have."""

from bumpscope.signals.lines import CrystalBall, Gaussian, Interference, Voigt
from bumpscope.signals.signal import Signal
from bumpscope.signals.template import Template

__all__ = ["CrystalBall", "Gaussian", "Interference", "Signal", "Template", "Voigt"]
