"""Systematic uncertainties as further coordinates of a fit, and what each does to the estimates."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.model import Model
from bumpscope.inference.analysis import Analysis
from bumpscope.inference.extraction_result import Pull
from bumpscope.inference.interpolation import interpolated_change, interpolated_rate
from bumpscope.inference.varied_background import varied_background
from bumpscope.measurement.estimates import estimates
from bumpscope.measurement.fitting import JointFit
from bumpscope.measurement.inputs import smooth
from bumpscope.measurement.parameters import ABSOLUTE
from bumpscope.measurement.peaks import MovingPeak, Peaks
from bumpscope.measurement.result import MeasuredPeak


@dataclass(frozen=True, eq=False, kw_only=True)
class VariedPeak(MovingPeak):
    """Its last coordinates are the α of the systematics.

    For each α and channel, `logs` has the logarithms of the mass scale and of the resolution at 1,
    and `rates` the factors at 1 and -1. Each of `varied` has the number of an α, the shares of a
    change that it makes at 1 and -1, and the changed peak, which moves along with this one. Each
    α also adds its row of `spurious` events.
    """

    logs: FloatArray
    rates: FloatArray
    spurious: FloatArray
    varied: Sequence[tuple[int, FloatArray, MovingPeak]]

    def __call__(self, coordinates: FloatArray) -> tuple[FloatArray, FloatArray]:
        (events, slopes), count = super().__call__(coordinates), len(self.spurious)
        slopes[:, -count:] += self.spurious
        return events + coordinates[:, -count:] @ self.spurious, slopes

    def in_bins(self, moved: FloatArray, factors: FloatArray | float = 1.0) -> FloatArray:
        free, alphas = np.hsplit(moved, [len(self.free)])
        shape = nominal = super().in_bins(free, factors := np.exp(alphas @ self.logs))
        for number, signs, other in self.varied:
            sides = np.multiply.outer(signs, other.in_bins(free, factors) - nominal)
            shape = shape + interpolated_change(alphas[:, [number]], *sides)[0]
        rates = interpolated_rate(alphas[..., None], *self.rates)[0].prod(axis=1)
        return shape * np.repeat(rates, self.sizes, axis=1)


def with_systematics(analysis: Analysis, tuned: Model, fit: JointFit) -> JointFit:
    """The `analysis` has the peaks as they were given, and the `fit` has no systematics yet."""
    model, peaks, count = analysis.model, fit.peaks, len(analysis.model.names)
    each = [_varied(analysis, fit, number) for number in range(len(peaks.each))]
    names, precision = np.append(peaks.names, [""] * count), np.append(peaks.precision, [1] * count)
    bounds = np.hstack([peaks.bounds, np.tile([[-np.inf], [np.inf]], count)])
    # A mass may move by ten of its sigmas, and now also by ten errors of its scale.
    reach = 10 * max(peak.logs[0].max() for peak in each) / model.widths.min()
    bounds[:, names == "mass"] += [[-reach], [reach]]
    background = varied_background(analysis.variations, model.names, tuned, analysis.spectra)
    varied = Peaks(each, names, bounds, precision, peaks.count_step, count, background)
    return replace(fit, peaks=varied).again(np.pad(fit.point, (0, count)))


def _varied(analysis: Analysis, fit: JointFit, number: int) -> VariedPeak:
    model, peak = analysis.model, fit.peaks.each[number]
    spurious = model.errors[4, number, 1:]
    # A spurious signal has the fitted shape, and one that the channels share is divided among them.
    spurious = spurious * np.where(spurious.all(axis=1, keepdims=True), peak.shares[0], 1)
    shape = peak.in_bins(fit.coordinates[None, peak.columns[len(peak.shares) :]])
    varied = []
    for each in (each for each in analysis.variations if each.on == "signal"):
        for signs, shapes in each.shapes(analysis.spectra, analysis.signals, model.masses):
            other = replace(peak, shapes=tuple(map(smooth, shapes[number], peak.edges)))
            varied.append((model.names.index(each.name), signs, other))
    return VariedPeak(
        *(peak.shapes, peak.edges, peak.shares, peak.starts, peak.free),
        np.append(peak.columns, len(fit.coordinates) + np.arange(len(spurious))),
        logs=model.logs[:, number, 1:],
        rates=model.rates[:, number, 1:],
        spurious=np.repeat(spurious, peak.sizes, axis=1) * shape,
        varied=varied,
    )


def with_impacts(
    analysis: Analysis, fit: JointFit, ends: FloatArray, plain: Sequence[MeasuredPeak]
) -> Iterator[MeasuredPeak]:
    """The peaks of a `fit` with systematics. Their significances stay those of the `plain` ones."""
    count = len(sources := analysis.model.sizes)
    errors = np.sqrt(np.diag(fit.covariance))[-count:]
    points = (fit.point + np.insert(fit.impacts, count, 0, axis=0))[:, fit.rank :]
    for k, (peak, alone) in enumerate(zip(fit.peaks.each, plain, strict=True)):
        own, moved = estimates(peak, fit, ends), peak.values(points)
        widths = {key: name for key, name in ABSOLUTE.items() if name in alone.intervals}
        masses = np.abs(own["mass"] if peak.slides else moved["mass"])
        moved |= {key: moved[name] * masses for key, name in widths.items()}
        impacts = {
            name: (np.delete(moved[name], count) - moved[name][count]).reshape(2, -1)
            for name in (*alone.intervals, *widths)
        }
        for key, name in widths.items():
            # A mass scale leaves σ / mass as it is, and changes σ.
            absolute, relative = (np.sum(np.diff(impacts[n], axis=0) ** 2) / 4 for n in (key, name))
            rest = max(own["errors"][name] ** 2 - relative, 0) * own["mass"] ** 2
            own["errors"][key] = float(np.sqrt(rest + absolute))
        fitted = np.array([[each[k] for each in sources.values()], fit.point[-count:], errors])
        yield replace(
            alone,
            **own,
            statistical_errors={name: alone.estimate(name)[1] for name in impacts},
            pulls={
                name: tuple(map(Pull, sources, *np.vstack([fitted, sides]).tolist()))
                for name, sides in impacts.items()
            },
        )
