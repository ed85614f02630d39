"""The default background: a Gaussian process with the features and peaks that the data need."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from os import PathLike
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.background.gp import features
from bumpscope.background.gp.bins import Bins
from bumpscope.background.gp.climb import MAX_COMPONENTS
from bumpscope.background.gp.description import describe_model
from bumpscope.background.gp.judge import Judge
from bumpscope.background.gp.known import Declaration, further_parts
from bumpscope.background.gp.shortlist import judge_for, judge_for_background
from bumpscope.background.gp.tuning import MIN_BINS, Tuning, tune
from bumpscope.background.masks import Mask, masked_bins, windows
from bumpscope.background.model import Background, Tuned, check_fittable
from bumpscope.background.peaks import FittedPeak
from bumpscope.background.quadrature import Quadrature
from bumpscope.background.support import dead_bins
from bumpscope.background.template import StartingShape, starting_shape
from bumpscope.errors import InputError, check_choice
from bumpscope.kernels.base import Kernel
from bumpscope.likelihood.basis import Basis
from bumpscope.likelihood.peaks import SIGNIFICANT_Z
from bumpscope.signals import Signal
from bumpscope.spectrum import Spectrum, as_spectrum
from bumpscope.toys.blocks import one_blas_thread

# The kinds of feature that each setting allows, and how many. One turn-on may take several curves.
_FEATURES = {
    "any": (features.KINDS, MAX_COMPONENTS),
    "turn-on": (features.PLAIN_RISES, 3),
    "none": ((), 0),
}
# Background-only toys pick among this many backgrounds, and the toys of a study among this many.
_SETTINGS, _STUDY_SETTINGS = 6, 16
_ADAPTING_TOYS = 128


@dataclass(frozen=True)
class GaussianProcess(Background):
    """Poisson counts whose density is exp(smooth part + local features) + peaks.

    One evidence picks among the alternatives of `kernel`, by default a trend and an RBF, and adds
    the features and peaks. `features` is "any" (turn-ons, thresholds, kinks, steps, cut-offs and
    end points), "turn-on" (one turn-on or threshold, and nothing else) or "none". Its default is
    "any", or "none" with a kernel of your own. The tuned kernel is then multiplied by
    `undersmoothing`, which trades a little sensitivity for much less spurious signal. `mask` is a
    (low, high) window, or a list of them, that tuning and the background-only fit leave out.

    A `template` from simulation or a control region multiplies the density, which then only
    corrects it. It is a histogram with the data's bins or finer ones, whose statistical errors
    count, an array of exact events per bin, or a list of those to be summed.
    """

    kernel: Kernel | None = None
    mask: Mask = None
    undersmoothing: float = 100.0
    features: str | None = None
    template: Any = field(default=None, hash=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.kernel, Kernel | None):
            raise InputError(
                f"kernel must come from bumpscope.kernels; got {type(self.kernel).__name__}. "
                "Wrap a function k(a, b) in kernels.Custom"
            )
        if not 0 < self.undersmoothing < np.inf:
            raise InputError(f"undersmoothing must be above 0; got {self.undersmoothing}")
        if self.features is not None:
            check_choice("features", self.features, _FEATURES)
        windows(self.mask)
        if isinstance(self.template, Mapping | str | PathLike):
            raise InputError(
                "a template is a histogram, or a list of them to sum: use read_spectrum for a "
                "file, and give each channel its own GaussianProcess"
            )

    def prepare(self, spectrum: Any) -> Tuned:
        return self.prepare_beside(as_spectrum(spectrum), ())[0]

    def prepare_beside(
        self, spectrum: Spectrum, known: Sequence[Signal], as_declared: int = 0
    ) -> tuple[Tuned, Sequence[FittedPeak]]:
        """The background under these known resonances, and the fit of each that is in range.

        The first `as_declared` of them take no other line shape.
        """
        masked = masked_bins(spectrum, self.mask)
        check_fittable(spectrum, spectrum.usable & ~masked, MIN_BINS)
        live = ~dead_bins(spectrum)
        used = live & spectrum.usable & ~masked
        check_fittable(spectrum, used, MIN_BINS)
        first, last = np.flatnonzero(live)[[0, -1]]
        low, high = spectrum.edges[[first, last + 1]].tolist()
        shift = max(4 * float(spectrum.widths[first]) - low, 0.0)
        quadrature = Quadrature.of(spectrum.edges, low, high, shift)
        shape = StartingShape(spectrum.widths, np.ones(len(used)), np.zeros(len(used)))
        grain = noise = shape.dispersions
        if self.template is not None:
            shape = starting_shape(self.template, spectrum, _smoothed)
            grain, noise = shape.noise(spectrum, used)
        values, exposure = (
            (spectrum.values() - grain).clip(0) * used,
            shape.smooth / spectrum.widths,
        )
        bins = Bins(quadrature, values, spectrum.weights + noise, used, exposure)
        kinds, most = _FEATURES[self.features or ("none" if self.kernel else "any")]
        every = [
            Declaration.checked(number, shape, spectrum.edges, number >= as_declared)
            for number, shape in enumerate(known)
            if shape is not None
        ]
        declared = [each for each in every if each.is_within(low, high)]
        notes = [note for each in every if (note := _unseen(each, declared, spectrum))]
        with one_blas_thread():  # The matrices are too small to gain from more.
            tuned = partial(tune, bins, live, self.kernel, kinds, most, self.undersmoothing)
            tuning = tuned(declared)
            if parts := further_parts(tuning.final.model.known, tuning.final.model.lines):
                tuning = tuned(declared + parts)
            tuning = replace(tuning, texture=shape.texture, grain=grain)
            return _tuned(self, spectrum, tuning, shape, notes), tuning.known

    def describe(self) -> str:
        changes = [f"kernel {self.kernel}"] if self.kernel else []
        changes += ["on a template"] * (self.template is not None)
        changes += [f"features: {self.features}"] if self.features else []
        changes += [f"masked {low:g} to {high:g}" for low, high in windows(self.mask)]
        if self.undersmoothing != GaussianProcess.undersmoothing:
            changes.append(f"undersmoothing {self.undersmoothing:g}")
        return f"Gaussian process ({', '.join(changes)})" if changes else "Gaussian process"


def _unseen(peak: Declaration, fitted: Sequence[Declaration], spectrum: Spectrum) -> str:
    if peak not in fitted:
        return f"the known peak at {peak.mass:g} lies outside the range, and is not fitted"
    if (
        spectrum.blinded & spectrum.overlapping(peak.mass - peak.sigma, peak.mass + peak.sigma)
    ).any():
        return (
            f"the known peak at {peak.mass:g} is blinded, so its yield is not known and expected "
            "results near it are too good; put it into a template to count it"
        )
    return ""


def _smoothed(template: Spectrum) -> FloatArray:
    try:
        fit = GaussianProcess().fit(template)
    except InputError as error:
        raise InputError(f"the background's template is unusable: {error}") from error
    return fit.expected + sum(peak.effect for peak in fit.peaks)


def _tuned(
    model: GaussianProcess,
    spectrum: Spectrum,
    tuning: Tuning,
    shape: StartingShape,
    notes: Sequence[str],
) -> Tuned:
    found, basis = tuning.peaks(), tuning.basis(tuning.background)
    peaks = [peak for peak in found if peak.z >= SIGNIFICANT_Z]
    fit = describe_model(model.describe(), spectrum, tuning, basis, [*tuning.known, *peaks])
    fit = replace(fit, flags=(*fit.flags, *notes, *shape.notes))
    variances = fit.expected**2 * shape.dispersions
    if model.template is not None:
        fit = replace(fit, template=shape.smooth * shape.texture, template_variances=variances)
    tuned = _TunedProcess(fit, basis, masked=masked_bins(spectrum, model.mask), peaks=peaks)
    tuned.tuning, tuned.weighed, tuned.texture = tuning, tuple(found), shape.texture
    weights = spectrum.weights
    if shape.dispersions.any():
        tuned.variances = variances * tuning.scatter
        weights = weights + fit.expected * shape.dispersions
    tuned.weights = spectrum.weights * tuning.scatter
    tuned.inverse_weights = spectrum.usable * tuning.live / (weights * tuning.scatter)
    return tuned


class _TunedProcess(Tuned):
    """Its settings are the backgrounds that toys pick among. They are found when first needed."""

    tuning: Tuning

    def __getstate__(self) -> dict[str, Any]:
        """With its judge, so that no worker has to find the settings again."""
        return self.__dict__ | {"_judge": self._judge}

    @property
    def settings(self) -> int:
        return len(self._judge.smoothers)

    def adapted(self, values: FloatArray) -> Tuned:
        return self.changed(
            _judge=judge_for(
                self.tuning, self.tuning.evened(values[:_ADAPTING_TOYS]), _STUDY_SETTINGS
            )
        )

    def choose(self, values: FloatArray) -> IntArray:
        if self.settings == 1:
            return super().choose(values)
        return self._judge.choose(self.tuning.evened(values))

    def contested(
        self, values: FloatArray, z: FloatArray, templates: csr_array, where: IntArray
    ) -> FloatArray:
        return self._judge.contested(self.tuning.evened(values), z, templates, where)

    def doubt(self, signal: FloatArray) -> float:
        return self.tuning.doubt(signal, self.replaced_by(csr_array(signal[None]))[0])

    def basis(self, setting: int) -> Basis:
        if not setting:
            return self._basis
        make = self.tuning.free_basis if self.is_free else self.tuning.basis
        return make(self._judge.smoothers[setting].model)

    def freed(self) -> Tuned:
        return self.changed(is_free=True, _basis=self.tuning.free_basis(self.tuning.background))

    @cached_property
    def _judge(self) -> Judge:
        known = sum(peak.expected for peak in self.tuning.known)
        return judge_for_background(self.tuning, self.tuning.evened(self.truth) + known, _SETTINGS)
