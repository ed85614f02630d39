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
from bumpscope.background.control import Region, summed, with_control
from bumpscope.background.fit import Fit
from bumpscope.background.gp.bins import Bins
from bumpscope.background.gp.catalogue import Kinds, feature_catalogue, peak_catalogue
from bumpscope.background.gp.components import USUAL_DRIFT, Components, Kind, joined
from bumpscope.background.gp.continuum import Modes, ProcessContinuum
from bumpscope.background.gp.description import describe_model, fitted_peaks
from bumpscope.background.gp.known import Feature, core_of, first_guess, given_peaks, slid
from bumpscope.background.gp.prior import UNSHARED
from bumpscope.background.gp.prominence import prominent_peaks
from bumpscope.background.gp.selection import MAX_COMPONENTS, Selection
from bumpscope.background.gp.tuning import tune
from bumpscope.background.model import Background, Model
from bumpscope.background.peaks import SIGNIFICANT_Z, resolved
from bumpscope.background.quadrature import Quadrature
from bumpscope.data.channels import naming
from bumpscope.data.masks import Mask, masked_bins, windows
from bumpscope.data.support import dead_bins
from bumpscope.errors import InputError, check_choice
from bumpscope.inputs import Binned, ByChannel
from bumpscope.kernels import Kernel, default_kernel
from bumpscope.kernels.base import Composite
from bumpscope.progress import progress_bar
from bumpscope.signals import Signal
from bumpscope.signals.by_mass import as_by_mass, value_at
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

    A `control` region, such as the events that fail a tagger, is fitted together with the data,
    and the density is then their ratio. It is a histogram with the data's bins or finer ones, or a
    dict of those by channel. `leakage` is the number of signal events in it for each one in the
    data, or a function of the mass. A `template` from simulation takes the same place. It may also
    be an array of exact events per bin, or a list of histograms to be summed.

    With `held`, the model has those features and no others; `tune` puts those there that it finds.

    >>> import bumpscope as bs
    >>> background = bs.GaussianProcess(control=bs.demo_spectrum(signal_events=0, rng=1))
    >>> round(bs.search(bs.demo_spectrum(), 0.04, background=background, toys=100, rng=0).mass, -2)
    900.0
    """

    kernel: Kernel | None = None
    mask: Mask = None
    undersmoothing: float = 100.0
    features: str | None = None
    template: Binned | Sequence[Binned] | None = field(default=None, hash=False, repr=False)
    held: tuple[Feature, ...] | None = None
    control: ByChannel[Binned] | None = field(default=None, hash=False, repr=False)
    leakage: float | str | Callable[[float], float] = 0.0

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
        if isinstance(self.template, Mapping) or isinstance(self.sample, str | PathLike):
            raise InputError(
                "a template or a control region is a histogram, or a list of them to sum: use "
                "read_spectrum for a file, and give each channel's template its own GaussianProcess"
            )
        if self.control is not None and self.template is not None:
            raise InputError("give a control region or a template, not both")
        if self.leakage and self.control is None:
            raise InputError("leakage is the signal in a control region, so give control as well")

    @property
    def sample(self) -> Any:
        """The control region or the template, if it has one."""
        return self.template if self.control is None else self.control

    def sample_for(self, data: Spectrum) -> Spectrum:
        """`sample` in the bins of these data."""
        return summed(self.sample, data, self.control is not None)

    def leakage_in(self, data: Spectrum) -> FloatArray:
        """For each bin."""
        given = as_by_mass(self.leakage, "leakage")
        each = np.array([value_at(given, mass) for mass in data.centres.tolist()], float)
        if len(bad := each[~((each >= 0) & (each < np.inf))]):
            raise InputError(f"leakage must be a number from 0 up; got {bad[0]:g}")
        return each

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
        region = Region.exact(spectrum.widths)
        if self.sample is not None:
            sample, leakage = self.sample_for(spectrum), self.leakage_in(spectrum)
            region = Region.of(sample, spectrum, leakage, smoothed)
        declared, notes = _within(known, spectrum, quadrature)
        signed = [each for each in signed if core_of(each, spectrum.edges)[0] + shift > 0]
        tables, known_peaks, dips = given_peaks(quadrature, declared, signed)
        values, exposure = spectrum.values() * used, region.events / spectrum.widths
        bins = Bins(
            quadrature, values, spectrum.weights, used, exposure, region.dispersions, tables
        )
        bins = bins if self.control is None else replace(bins, rarity=UNSHARED)
        with progress_bar(0, "fits") as bar:
            select = partial(self._selection, known_peaks, dips, bar.update)
            tuning = tune(bins, select, self.undersmoothing)
        modes = Modes(tuning, live, self.undersmoothing)
        peaks, basis = resolved(fitted_peaks(modes)), modes.under_prior()
        held = [peak for peak in peaks if peak.number is not None or peak.z >= SIGNIFICANT_Z]
        fit = describe_model(self.describe(), spectrum, modes, basis, held)
        fit = replace(fit, flags=(*fit.flags, *notes, *region.notes), is_process=True)
        variances = fit.expected**2 * region.dispersions
        if self.sample is not None:
            fit = replace(
                fit,
                template=region.events,
                template_variances=variances,
                has_control=self.control is not None,
            )
        kernel, features = tuning.form()
        form = replace(
            self,
            kernel=Composite(tuple((term,) for term in kernel)),
            mask=None,
            features=self._allowed,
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
            modes=modes,
        )
        model = Model((continuum,), peaks, (tuple(known),))
        if not region.dispersions.any():
            return model
        return with_control(model, region, tuning.final.point.factors, MIN_BINS)

    def describe(self) -> str:
        changes = {
            f"kernel {self.kernel}": self.kernel,
            "on a template": self.template is not None,
            "with a control region": self.control is not None,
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
        # A spectrum falls by many factors of e, but its ratio to a control region by less than one.
        size = {} if self.control is None else {"amplitude": 0.5}
        shortest = 3 * bins.quadrature.span / len(bins)
        kernel = self.kernel or default_kernel(bins.span, shortest, **size)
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


def smoothed(sample: Spectrum) -> Fit:
    with naming("the control region or template is unusable"):
        return GaussianProcess().fit(sample)
