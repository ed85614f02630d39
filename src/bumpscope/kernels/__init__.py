"""Covariances of the logarithm of the density.

Kernels take positions t = ln(mass / lowest mass), so lengths are relative changes of mass.
`a + b` and `a * b` compose them, and `a | b` lets tuning pick one of the two.
"""

from bumpscope.kernels.base import Absent, Constant, Covariance, Custom, Kernel, one_of
from bumpscope.kernels.default import default_kernel
from bumpscope.kernels.edges import Mirrored, Threshold, Trigger, TurnOn
from bumpscope.kernels.smooth import RBF, Matern, Trend

__all__ = [
    "RBF",
    "Absent",
    "Constant",
    "Covariance",
    "Custom",
    "Kernel",
    "Matern",
    "Mirrored",
    "Threshold",
    "Trend",
    "Trigger",
    "TurnOn",
    "default_kernel",
    "one_of",
]
