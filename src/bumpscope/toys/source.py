"""The distribution that pseudo-experiments are drawn from."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.spectrum import MAX_ENTRIES
from bumpscope.toys.tables import table_counts

# NumPy's Poisson sampler loses its shape to rounding near 1e14. From here on, the normal law with
# the Poisson skew is right to one part in 1e10.
_HUGE_MEAN = 1e10
# From this many toys and counts on, tables are worth setting up. They are 2 to 7 times as fast.
_MANY_TOYS, _MANY_COUNTS = 32, 50_000


class ToySource:
    """Independent bins, each `weights` × Poisson(`expected` / `weights`).

    With `variances`, the expectation of each bin is uncertain: every toy first draws it from the
    gamma distribution with that mean and variance. Channels and 2D cells are concatenated bins.
    """

    def __init__(
        self,
        expected: ArrayLike,
        weights: ArrayLike | None = None,
        variances: ArrayLike | None = None,
    ) -> None:
        self.expected: FloatArray = np.array(expected, float)
        self.weights: FloatArray = np.full_like(self.expected, 1 if weights is None else weights)
        #: In effective entries, as are the counts that the methods below take and give.
        self.means: FloatArray = self.expected / self.weights
        if len(bad := np.flatnonzero(~((self.means >= 0) & (self.means <= MAX_ENTRIES)))):
            raise InputError(
                f"toys need 0 to {MAX_ENTRIES:g} expected entries in a bin; "
                f"bin {bad[0]} has {self.means[bad[0]]:g}"
            )
        #: The squared relative uncertainty of each expectation.
        self.dispersions: FloatArray = np.zeros_like(self.expected)
        if variances is not None and np.any(variances):
            squares = self.expected**2
            np.divide(variances, squares, out=self.dispersions, where=squares > 0)

    def __len__(self) -> int:
        return len(self.expected)

    def draw(self, generator: np.random.Generator, toys: int) -> FloatArray:
        """Events, (toys, bins)."""
        if toys < max(_MANY_TOYS, _MANY_COUNTS / len(self)) or self.dispersions.any():
            counts = self.draw_counts(generator, np.broadcast_to(self.means, (toys, len(self))))
        else:
            counts = np.vstack(list(table_counts(generator, self.means, toys)))
        return np.multiply(counts, self.weights, out=counts)

    def draw_counts(self, generator: np.random.Generator, means: FloatArray) -> FloatArray:
        """Effective entries about other `means`, (toys, bins), with this source's uncertainty."""
        if (uncertain := self.dispersions > 0).any():
            spread = self.dispersions[uncertain]
            means = means.copy()
            means[:, uncertain] *= generator.gamma(1 / spread, spread, (len(means), len(spread)))
        if means.max(initial=0) <= _HUGE_MEAN:
            return generator.poisson(means).astype(float)
        huge = means > _HUGE_MEAN
        counts = generator.poisson(np.where(huge, 0, means)).astype(float)
        mean, z = means[huge], generator.standard_normal(np.count_nonzero(huge))
        counts[huge] = np.floor(mean + np.sqrt(mean) * z + (z * z + 2) / 6)
        return counts

    def tilt(self, means: FloatArray) -> tuple[FloatArray, FloatArray]:
        """(θ, K) for each row of other `means`: their likelihood over ours is exp(θ·counts − K)."""
        ratio = np.divide(means, self.means, out=np.ones_like(means), where=self.means > 0)
        growth = self.dispersions * self.means * (ratio - 1) / (1 + self.dispersions * self.means)
        slopes = np.log(ratio) - np.log1p(growth)
        return slopes, self.tilted(slopes)[1]

    def tilted(self, slopes: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The inverse of `tilt`: (means, K) for each row of θ, within `steepest_slopes`."""
        shift = self.means * np.expm1(slopes)
        if not self.dispersions.any():
            return self.means + shift, shift.sum(axis=-1)
        means = (self.means + shift) / (1 - self.dispersions * shift)
        growth = -np.log1p(-self.dispersions * shift)
        normalisation = np.divide(growth, self.dispersions, out=shift, where=self.dispersions > 0)
        return means, normalisation.sum(axis=-1)

    @property
    def steepest_slopes(self) -> FloatArray:
        """A safe θ for each bin: an uncertain mean diverges not far above it."""
        with np.errstate(divide="ignore", over="ignore"):
            limit = np.minimum(0.97 / self.dispersions, 10 * MAX_ENTRIES) / self.means
        return np.minimum(np.log1p(limit), 200)
