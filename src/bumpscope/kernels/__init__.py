"""Covariances of the logarithm of the density.

Kernels take positions t = ln(mass / lowest mass), so lengths are relative changes of mass.
`a + b` and `a * b` compose them, and `a | b` lets tuning pick one of the two.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
