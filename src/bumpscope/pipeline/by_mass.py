"""What the simulated signals tell at their own masses, for any mass."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray


@dataclass(frozen=True, eq=False)
class Interpolated:
    """`values` has an entry for each of the rising `masses`. Beyond those, the last one holds."""

    masses: Sequence[float]
    values: FloatArray

    def __call__(self, mass: float) -> Any:
        """A number, or lists in the shape of one entry."""
        return np.apply_along_axis(partial(np.interp, mass, self.masses), 0, self.values).tolist()
