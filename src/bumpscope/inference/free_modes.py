"""The Gaussian process as yields see it: its leading modes, each a free parameter.

A prior shrinks the modes that the data barely measure. That biases a yield, and makes its error
wider than its true spread, most of all near an edge. With every mode either free or absent, the
likelihood is an ordinary one, and its intervals and bands mean what they say.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.background.gaussian_process import GaussianProcess
from bumpscope.background.model import Background, Tuned
from bumpscope.likelihood.basis import Basis
from bumpscope.likelihood.hypotheses import Channels
from bumpscope.likelihood.peaks import SIGNIFICANT_Z, shapes
from bumpscope.likelihood.poisson import Likelihood

# A mode is kept if the data's information about it is at least this share of its prior's.
_KEPT = 0.003
# Its prior then gains this factor in variance, which leaves just enough to keep a fit finite.
_WIDENING = 1e9
# In bins with more entries the modes add instead of multiplying. Where the background can mimic
# the signal, the exponential's curvature would otherwise make false minima.
_FILLED = 2.0
# With fewer entries in all, free modes would follow single events, so the prior stays.
_ENTRIES_PER_MODE = 30
# The mode at the high edge fades over this many sigmas, and is kept if it meets some 30 entries.
_END_REACH, _END_SIZE = 3, 0.01


@dataclass(frozen=True)
class FreeModes(Background):
    process: GaussianProcess

    def prepare(self, spectrum: Any, widths: Sequence[float] | None = None) -> Tuned:
        tuned = self.process.prepare(spectrum, widths)
        is_sparse = (
            tuned.values @ tuned.inverse_weights < _ENTRIES_PER_MODE * tuned.fit.effective_dof
        )
        return tuned if is_sparse else _Freed(tuned, _end_mode(tuned, widths))


def _end_mode(tuned: Tuned, widths: Sequence[float] | None) -> FloatArray:
    """A fall in the last bins.

    A signal can fill in a real fall. Tuning then sees no need for the edge's term, and
    without this mode the limit would exclude that signal.
    """
    spectrum = tuned.fit.spectrum
    end = spectrum.edges[np.flatnonzero(tuned.truth > 1e-50)[-1] + 1]
    reach = _END_REACH * max(widths or [0]) * end
    if reach <= 0:
        return np.zeros(len(spectrum))
    return _END_SIZE * np.exp(-np.abs(end - spectrum.centres) / reach)


class _Freed(Tuned):
    def __init__(self, tuned: Tuned, end_mode: FloatArray) -> None:
        self._tuned, self._end_mode, self.settings = tuned, end_mode, tuned.settings
        self.peaks = tuple(peak for peak in tuned.peaks if peak.z >= SIGNIFICANT_Z)
        basis = self._freed(0)
        super().__init__(
            tuned.fit,
            basis,
            truth=np.exp(basis.offset),
            inverse_weights=tuned.inverse_weights,
            masked=tuned.masked,
            peaks=self.peaks,
        )

    def adapted(self, values: FloatArray) -> Tuned:
        return _Freed(self._tuned.adapted(values), self._end_mode)

    def choose(self, values: FloatArray) -> IntArray:
        return self._tuned.choose(values)

    def basis(self, setting: int) -> Basis:
        return self._freed(setting) if setting else self._basis

    def _freed(self, setting: int) -> Basis:
        """About the process's own fit, in which each peak has a free yield."""
        tuned, basis = self._tuned, self._tuned.basis(setting)
        spectrum, values = tuned.fit.spectrum, tuned.values
        likelihood = Likelihood(basis, tuned.inverse_weights * ~tuned.masked, values)
        background = likelihood.background
        if self.peaks:
            peaks = shapes(Channels([spectrum.edges]), self.peaks) * (tuned.inverse_weights > 0)
            background = basis.expected(
                likelihood.maximise(values[None], peaks[None]).coefficients[0]
            )
        # Blinded bins count, so that opening them does not change the modes.
        entries = background / spectrum.weights
        functions = np.column_stack([basis.functions / basis.precision**0.5, self._end_mode])
        whitened = np.linalg.qr(np.sqrt(entries)[:, None] * functions, mode="r")
        _, sizes, axes = np.linalg.svd(whitened, full_matrices=False)
        modes = functions @ axes[sizes**2 > _KEPT].T
        tangent = (entries > _FILLED) & (tuned.inverse_weights > 0)
        return Basis(
            np.log(background), modes, np.full(modes.shape[1], 1 / _WIDENING), tangent=tangent
        )
