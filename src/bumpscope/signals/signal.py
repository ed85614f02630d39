"""The interface of every signal."""

from __future__ import annotations

from abc import ABC, abstractmethod

from bumpscope.arrays import FloatArray


class Signal(ABC):
    """A shape in mass. Its yield is its total number of events, inside the bins or not."""

    @abstractmethod
    def in_bins(
        self,
        edges: FloatArray,
        scale: FloatArray | float = 1.0,
        resolution: FloatArray | float = 1.0,
    ) -> FloatArray:
        """The share of the signal in each bin, (..., bins).

        `scale` multiplies every mass and `resolution` the detector's smearing. Each is a number,
        or an array (..., 1).
        """

    @abstractmethod
    def locate(self, edges: FloatArray) -> tuple[float, float]:
        """The mass, and the width (sigma / mass) of a Gaussian like the signal's core."""
