"""The default background: a Gaussian process with the features and peaks that the data need."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.continuum import check_fittable
from bumpscope.background.gp.bins import Bins
from bumpscope.background.gp.catalogue import Kinds, feature_catalogue, peak_catalogue
from bumpscope.background.gp.components import USUAL_DRIFT, Components, Kind, joined
from bumpscope.background.gp.continuum import Modes, ProcessContinuum
from bumpscope.background.gp.description import describe_model, fitted_peaks
from bumpscope.background.gp.known import Feature, core_of, first_guess, given_peaks, slid
from bumpscope.background.gp.prominence import prominent_peaks
from bumpscope.background.gp.selection import MAX_COMPONENTS, Selection
from bumpscope.background.gp.tuning import tune
from bumpscope.background.model import Background, Model
from bumpscope.background.peaks import SIGNIFICANT_Z, resolved
from bumpscope.background.quadrature import Quadrature
from bumpscope.background.template import StartingShape, starting_shape
from bumpscope.data.masks import Mask, masked_bins, windows
from bumpscope.data.support import dead_bins
from bumpscope.errors import InputError, check_choice
from bumpscope.kernels import Kernel, default_kernel
from bumpscope.kernels.base import Composite
from bumpscope.progress import progress_bar
from bumpscope.signals import Signal
from bumpscope.spectrum import Spectrum
from bumpscope.toys.blocks import one_blas_thread

MIN_BINS = 8
# In log evidence; see `Selection`.
_HEAD_START = 4.0
_RISES = (Kind.TURN_ON, 1), (Kind.LOGISTIC, 1), (Kind.THRESHOLD, 1)
_EDGES = *_RISES, (Kind.TURN_ON, -1), (Kind.THRESHOLD, -1)
# The kinds of feature that each setting allows, how many, and their least drift. One plain turn-on
# may take several curves, and the data may pin down its form.
_FEATURES: dict[str, tuple[Kinds, int, float]] = {
    "any": (
        ((Kind.STEP, 1), (Kind.JUMP, 1), (Kind.KINK, 1), *_EDGES),
        MAX_COMPONENTS,
        USUAL_DRIFT / 2,
    ),
    "edges": (_EDGES, MAX_COMPONENTS, USUAL_DRIFT / 2),
    "turn-on": (_RISES, 3, 0.01),
    "none": ((), 0, 0),
}


@dataclass(frozen=True)
class GaussianProcess(Background):
    """Poisson counts whose density is exp(smooth part + local features) + peaks.

    One evidence picks among the alternatives of `kernel`, by default a trend and an RBF, and adds
    the features and peaks. `features` is "any" (turn-ons, thresholds, kinks, steps, cut-offs and
    end points), "edges" (only turn-ons, thresholds, cut-offs and end points), "turn-on" (one
    turn-on or threshold, and nothing else) or "none". Its default is "any", or "none" with a kernel
    of your own. The tuned kernel is then multiplied by `undersmoothing`, which trades a little
    sensitivity for much less spurious signal. `mask` is a (low, high) window, or a list of them,
    that tuning and the background-only fit leave out.

    A `template` from simulation or a control region multiplies the density, which then only
    corrects it. It is a histogram with the data's bins or finer ones, whose statistical errors
    count, an array of exact events per bin, or a list of those to be summed. With `held`, the
    model has those features and no others; `tune` puts those there that it finds.
    """

    kernel: Kernel | None = None
    mask: Mask = None
    undersmoothing: float = 100.0
    features: str | None = None
    template: Any = field(default=None, hash=False, repr=False)
    held: tuple[Feature, ...] | None = None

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

    @one_blas_thread()  # The matrices are too small to gain from more.
    def prepare(
        self, spectrum: Spectrum, known: Sequence[Signal | None] = (), signed: Sequence[Signal] = ()
    ) -> Model:
        """Beside these `known` resonances. The `signed` shapes compete for the data as peaks do."""
        masked, live = masked_bins(spectrum, self.mask), ~dead_bins(spectrum)
        check_fittable(spectrum, spectrum.usable & ~masked, MIN_BINS)
        check_fittable(spectrum, used := live & spectrum.usable & ~masked, MIN_BINS)
        first, last = np.flatnonzero(live)[[0, -1]]
        low, high = spectrum.edges[[first, last + 1]].tolist()
        shift = max(4 * float(spectrum.widths[first]) - low, 0.0)
        quadrature = Quadrature.of(spectrum.edges, low, high, shift)
        shape = StartingShape(spectrum.widths, np.ones(len(used)), np.zeros(len(used)))
        grain = noise = shape.dispersions
        if self.template is not None:
            shape = starting_shape(self.template, spectrum, smoothed)
            grain, noise = shape.noise(spectrum, used)
        declared, notes = _within(known, spectrum, quadrature)
        signed = [each for each in signed if core_of(each, spectrum.edges)[0] + shift > 0]
        tables, known_peaks, dips = given_peaks(quadrature, declared, signed)
        values, exposure = (
            (spectrum.values() - grain).clip(0) * used,
            shape.smooth / spectrum.widths,
        )
        bins = Bins(quadrature, values, spectrum.weights + noise, used, exposure, tables)
        with progress_bar(0, "fits") as bar:
            select = partial(self._selection, known_peaks, dips, bar.update)
            tuning = tune(bins, select, self.undersmoothing)
        modes = Modes(tuning, live, self.undersmoothing, shape.texture)
        peaks, basis = resolved(fitted_peaks(modes)), modes.under_prior()
        held = [peak for peak in peaks if peak.number is not None or peak.z >= SIGNIFICANT_Z]
        fit = describe_model(self.describe(), spectrum, modes, basis, held)
        fit = replace(fit, flags=(*fit.flags, *notes, *shape.notes), is_process=True)
        variances = fit.expected**2 * shape.dispersions
        if self.template is not None:
            fit = replace(fit, template=shape.smooth * shape.texture, template_variances=variances)
        kernel, features = tuning.form()
        form = GaussianProcess(
            Composite(tuple((term,) for term in kernel)),
            undersmoothing=self.undersmoothing,
            features=self._allowed,
            template=self.template,
            held=tuple(Feature.of(each, quadrature) for each in features),
        )
        continuum = ProcessContinuum.of(
            fit,
            form,
            basis,
            weights=spectrum.weights * tuning.scatter,
            used=spectrum.usable & live,
            masked=masked,
            variances=variances * tuning.scatter,
            texture=shape.texture,
            modes=modes,
        )
        return Model((continuum,), peaks, (tuple(known),))

    def describe(self) -> str:
        changes = {
            f"kernel {self.kernel}": self.kernel,
            "on a template": self.template is not None,
            f"features: {self.features}": self.features,
            **{f"masked {low:g} to {high:g}": True for low, high in windows(self.mask)},
            f"undersmoothing {self.undersmoothing:g}": self.undersmoothing
            != GaussianProcess.undersmoothing,
        }
        listed = ", ".join(change for change, applies in changes.items() if applies)
        return f"Gaussian process ({listed})" if listed else "Gaussian process"

    @property
    def _allowed(self) -> str:
        return self.features or ("none" if self.kernel else "any")

    def _selection(
        self, known: Components, signed: Components, count: Callable[[], object], bins: Bins
    ) -> tuple[Selection, Components]:
        """On these bins, and the parts that it starts from."""
        kinds, most, least_drift = _FEATURES[self._allowed]
        kernel = self.kernel or default_kernel(bins.span, 3 * bins.quadrature.span / len(bins))
        selection = Selection(
            bins,
            bins.counts,
            kernels=list(itertools.product(*kernel.terms())),
            ladder=self.kernel is None,
            features=feature_catalogue(bins, kinds, least_drift),
            peaks=peak_catalogue(bins, slid(bins, signed)),
            most_features=most if self.held is None else 0,
            head_start=_HEAD_START,
            count_fit=count,
        )
        peaks = prominent_peaks(bins, MAX_COMPONENTS // 2)
        peaks = first_guess(bins, known, peaks) if len(known) else peaks
        held = (
            each.component(bins.quadrature)
            for each in self.held or ()
            if each.mass + bins.quadrature.limits[2] > 0
        )
        return selection, joined(peaks, *held)


def _within(
    known: Sequence[Signal | None], spectrum: Spectrum, quadrature: Quadrature
) -> tuple[dict[int, Signal], list[str]]:
    """The known resonances to fit, by their numbers, and notes on those that are not seen."""
    (low, high, shift), seen, notes = quadrature.limits, {}, []
    for number, shape in enumerate(known):
        if shape is None:
            continue
        if shape.in_bins(spectrum.edges).min() < 0:
            raise InputError(f"a known resonance has no dip; got {shape!r}")
        mass, sigma = core_of(shape, spectrum.edges)
        # From further out only a tail is seen, which is background like any other.
        if not max(low - 3 * sigma, -shift) < mass < high + 3 * sigma:
            notes.append(f"the known peak at {mass:g} lies outside the range, and is not fitted")
            continue
        seen[number] = shape
        if (spectrum.blinded & spectrum.overlapping(mass - sigma, mass + sigma)).any():
            notes.append(
                f"the known peak at {mass:g} is blinded, so its yield is not known and expected "
                "results near it are too good; put it into a template to count it"
            )
    return seen, notes


def smoothed(template: Spectrum) -> FloatArray:
    try:
        fit = GaussianProcess().fit(template)
    except InputError as error:
        raise InputError(f"the background's template is unusable: {error}") from error
    return fit.expected + sum(peak.effect for peak in fit.peaks)
