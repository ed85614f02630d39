"""Four-vectors of many events at once.

Only arithmetic and NumPy ufuncs appear here, so the same lines also write a formula as source code.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from bumpscope.arrays import FloatArray


@dataclass(frozen=True)
class FourVector:
    """Each component is an array over events. Vectors add, and `sum(vectors)` works.

    `known` holds any of pt, eta and phi that came as columns, and need no working out.
    """

    e: FloatArray
    px: FloatArray
    py: FloatArray
    pz: FloatArray
    known: Mapping[str, FloatArray] = field(default_factory=dict, repr=False)
    charge: FloatArray | None = field(default=None, repr=False)

    def __add__(self, other: FourVector) -> FourVector:
        return FourVector(
            self.e + other.e, self.px + other.px, self.py + other.py, self.pz + other.pz
        )

    def __radd__(self, zero: int) -> FourVector:
        return self

    @property
    def pt(self) -> FloatArray:
        return self.known["pt"] if "pt" in self.known else np.hypot(self.px, self.py)

    @property
    def eta(self) -> FloatArray:
        return self.known["eta"] if "eta" in self.known else np.arcsinh(self.pz / self.pt)

    @property
    def phi(self) -> FloatArray:
        return self.known["phi"] if "phi" in self.known else np.arctan2(self.py, self.px)

    @property
    def mass(self) -> FloatArray:
        """Rounding can leave a light object's m² just below zero, so its size is taken."""
        return np.sqrt(np.abs(self.e**2 - self.px**2 - self.py**2 - self.pz**2))
