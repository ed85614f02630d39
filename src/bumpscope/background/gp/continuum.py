"""The tuned Gaussian process as analyses use it: its modes, and the features too faint for it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from bumpscope.arrays import BoolArray, FloatArray, principal_axes
from bumpscope.background.continuum import Continuum
from bumpscope.background.gp.components import USUAL_DRIFT, Components, changed
from bumpscope.background.gp.laplace import continuum_columns
from bumpscope.background.gp.tuning import Tuning
from bumpscope.likelihood.basis import LOG_NOTHING, Basis

#: A mode is dropped if the data's information about it is below this share of its prior's.
NEGLIGIBLE = 1e-3
# From this share on it is freed: its prior is widened by up to this factor, but only until it would
# change the logarithm of a bin with an entry by 1.
_FREE, _WIDENING = 2.5e-2, 100
# The standing mode at each edge, and the share of the range over which it fades.
_EDGE_SIZE, _EDGE_REACH = 0.05, 0.035
_AMPLE_ENTRIES = 5000
# Modes are judged as if each bin held at least this, since a toy may put an event anywhere.
_FLOOR_ENTRIES = 0.02
# A feature with more log evidence than this is fitted, not averaged over.
_FAINT = 3.0


@dataclass(frozen=True, eq=False)
class Modes:
    """The ways in which a tuned background may change, in the bins that are `live`.

    Signals are tested on a smooth part that is looser by `undersmoothing`.
    """

    tuning: Tuning
    live: BoolArray
    undersmoothing: float

    @property
    def expected(self) -> FloatArray:
        return self.tuning.final.point.background / self.tuning.final.point.factors

    @property
    def inverse_weights(self) -> FloatArray:
        """Of the data against `expected`, which has the noise of any control region."""
        bins = self.tuning.final.bins
        return bins.used / (bins.weights + self.expected * bins.dispersions)

    def under_prior(self) -> Basis:
        columns = continuum_columns(
            self.tuning.final.bins.counts, self.tuning.features, self._smooth
        )
        return self._leading(columns, NEGLIGIBLE)

    def free(self, features: Components | None = None) -> Basis:
        """As yields see it: its leading modes, each nearly free.

        A prior shrinks the modes that the data barely measure. That biases a yield, and makes its
        error wider than its true spread. With every mode either free or absent, the likelihood is
        an ordinary one, whose intervals and bands mean what they say.
        """
        final, bins = self.tuning.final, self.tuning.final.bins
        features = self.tuning.rival_features if features is None else features
        # With few events, free modes would follow single ones, and errors would jump about.
        boldness = min(bins.entries.sum() / _AMPLE_ENTRIES, 1)
        loose = changed(
            features,
            size=features["size"] * self.undersmoothing ** (boldness / 2),
            drift=np.maximum(features["drift"], USUAL_DRIFT / 2),
        )
        # A signal can fill in a fall at an edge, which tuning then has no reason to model.
        inside = np.abs(bins.positions - [[0], [bins.borders[-1]]]) / bins.span
        smooth = np.vstack([self._smooth, _EDGE_SIZE * np.exp(-inside / _EDGE_REACH)])
        basis = self._leading(continuum_columns(bins.counts, loose, smooth), _FREE)
        filled = basis.functions[final.point.background > bins.weights]
        widening = np.clip(1 / np.abs(filled).max(axis=0, initial=1e-9), 1, _WIDENING)
        return replace(basis, functions=basis.functions * widening**boldness)

    @cached_property
    def _smooth(self) -> FloatArray:
        return self.tuning.final.bins.smooth_columns(self.tuning.kernel, self.undersmoothing)

    def _leading(self, columns: FloatArray, least: float) -> Basis:
        """The modes of which the data know at least this share of what their prior does."""
        bins, point = self.tuning.final.bins, self.tuning.final.point
        log_density = point.log_density.reshape(-1, len(bins)).T
        offset, shares = bins.quadrature.tangent(log_density)
        functions = np.einsum(
            "cpb,pb->bc", columns.reshape(-1, *shares.T.shape), shares.T * self.live
        )
        root = np.sqrt(point.background / bins.weights + _FLOOR_ENTRIES) * point.shrinking
        sizes, axes = principal_axes(root[:, None] * functions)
        functions = functions @ axes[sizes**2 > least].T
        offset = np.where(self.live, offset + bins.level + np.log(bins.exposure), LOG_NOTHING)
        return Basis(offset, functions, np.ones(functions.shape[1]))


@dataclass(frozen=True, eq=False, kw_only=True)
class ProcessContinuum(Continuum):
    modes: Modes

    def __reduce__(self) -> tuple[Any, ...]:
        """Toys on other machines need nothing of how it was tuned."""
        return Continuum.held, (self.held(),)

    def freed(self, basis: Basis | None = None) -> Continuum:
        if self.control:
            return self.control.continuum(self.control.plain.freed(basis))
        return replace(self, basis=basis or self.modes.free(), is_free=True)

    def faint_features(self, signals: csr_array) -> FloatArray:
        """The data may hold any one feature of the catalogue, each with its own odds.

        A signal that takes the place of a likely one lowers those odds, and has gained less than it
        seems.
        """
        tuning, (directions, zs, penalties, rest) = self.modes.tuning, self._likely_features
        groups = np.searchsorted(tuning.starts, signals.indices, "right") - 1
        shape = signals.shape[0], len(tuning.starts)
        whitened = csr_array((signals.data, groups, signals.indptr), shape).toarray()
        own, own_zs = self._beside_the_fit(whitened * tuning.null.per_event)
        alike = own @ directions.T
        beside = (zs - alike * own_zs[:, None]) / np.sqrt(np.maximum(1 - alike**2, 1e-9))

        def log_odds(zs: FloatArray) -> FloatArray:
            gains = (zs**2 - np.log1p(zs**2)) / 2 - penalties
            return np.log(rest + np.exp(gains.clip(max=600)).sum(axis=-1))

        return 2 * np.clip(log_odds(zs) - log_odds(beside), 0, _FAINT)

    @cached_property
    def _likely_features(self) -> tuple[FloatArray, FloatArray, FloatArray, float]:
        """Their directions, Z and penalties, and the odds of all others and of none."""
        selection, null = self.modes.tuning.selection, self.modes.tuning.null
        _, zs, gains = selection.features.screen(null, null.per_log)
        likely = gains > -3 * _FAINT
        directions, zs = self._beside_the_fit(selection.features.curves[likely] * null.per_log)
        penalties = (zs**2 - np.log1p(zs**2)) / 2 - gains[likely]
        return directions, zs, penalties, 1 + np.exp(gains[~likely]).sum()

    def _beside_the_fit(self, whitened: FloatArray) -> tuple[FloatArray, FloatArray]:
        """What the fit leaves of these curves, as unit vectors with its prior, and their Z."""
        null = self.modes.tuning.null
        fitted = whitened @ null.hat @ null.spread.T
        left = np.hstack([whitened - fitted @ null.point.jacobian, fitted])
        sizes = np.linalg.norm(left, axis=1) + 1e-100
        return left / sizes[:, None], whitened @ null.point.left / sizes
