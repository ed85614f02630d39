"""The spectra before and after the cut, and what the cut does to signal and background."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.errors import InputError
from bumpscope.features.inputs.sample import Truth
from bumpscope.features.metrics.distributions import Shapes, shapes
from bumpscope.features.metrics.roc import Estimate, area
from bumpscope.pipeline.cut import Cut
from bumpscope.pipeline.decorrelation import matched_weights
from bumpscope.pipeline.settings import HistogramSettings
from bumpscope.pipeline.spectra import Shares, histogram, shares
from bumpscope.result import Drawing, Result
from bumpscope.spectrum import Spectrum
from bumpscope.summary import Summary, with_error

_BROAD = 0.15


@dataclass(frozen=True)
class SimulatedSignal:
    """One mass of the simulation, with `width` = half of its central 68% / `mass`.

    `efficiency` is the share of its events that end in the selected spectrum, and `template` is
    their shape. `gain` is the factor by which the cut raises its expected significance.
    """

    mass: float
    width: float
    efficiency: float
    gain: float
    template: FloatArray


@dataclass(frozen=True, repr=False, eq=False)
class Selection(Result):
    """`spectrum` holds the data that pass, and `inclusive` all of them.

    The cut keeps the share `efficiency` of the background. The `control` events show what it does
    to the background's shape, as a part of `control_inclusive`. If that is `simulated`, they are
    the ones that pass. Otherwise they are the data in the next band of scores below the cut, which
    receives `leak` signal events for each that passes. `auc` compares events of like mass.
    """

    spectrum: Spectrum
    inclusive: Spectrum
    efficiency: float
    decorrelated: bool
    signals: tuple[SimulatedSignal, ...]
    control: Spectrum
    control_inclusive: Spectrum
    simulated: bool
    leak: float
    features: tuple[str, ...]
    left_out: dict[str, str]
    auc: Estimate
    scores: Shapes
    trial_efficiencies: FloatArray
    trial_gains: FloatArray

    @property
    def gain(self) -> float:
        """The mean over the simulated signals."""
        return float(np.mean([signal.gain for signal in self.signals]))

    @property
    def control_efficiency(self) -> float:
        """The share of the background that the control events are meant to be."""
        whole_band = self.simulated or not 0.5 < self.efficiency < 1
        return self.efficiency if whole_band else 1 - self.efficiency

    def data_shares(self) -> Shares:
        return shares(self.spectrum, self.inclusive, self.efficiency)

    def control_shares(self) -> Shares:
        return shares(self.control, self.control_inclusive, self.control_efficiency)

    def summary(self) -> Summary:
        if self.efficiency < 1:
            verdict = (
                f"The cut keeps {100 * self.efficiency:.3g}% of the background"
                f"{' at every mass' * self.decorrelated}, and should multiply the signal's "
                f"significance by {self.gain:.2f}."
            )
        else:
            verdict = f"No cut is made. The best would gain a factor {self.trial_gains.max():.2f}."
        kept, total = (each.values().sum() for each in (self.spectrum, self.inclusive))
        facts = {
            "features": ", ".join(self.features),
            "AUC at like mass": with_error(self.auc.value, self.auc.error),
            "selected": f"{kept:,.0f} of {total:,.0f} events",
        }
        notes = [f"the feature {name} is left out: {why}" for name, why in self.left_out.items()]
        if len(self.trial_efficiencies) == 1 and self.efficiency == 1:
            notes.append("any cut would leave too few events for a background fit")
        if self.efficiency < self.trial_efficiencies.min() / 3:
            notes.append("so few events pass this cut that its threshold is poorly known")
        if max(signal.width for signal in self.signals) > _BROAD:
            notes.append("the signal is broad; if it mixes several masses, give signal_mass")
        return Summary("Selection", verdict, facts, notes=notes)

    def plots(self) -> Mapping[str, Drawing]:
        from bumpscope.plot.classes import draw_shapes
        from bumpscope.plot.pipeline import draw_efficiency, draw_gain

        return {
            "efficiency": partial(draw_efficiency, selection=self),
            "gain": partial(draw_gain, selection=self),
            "scores": partial(draw_shapes, self.scores, "Classifier's log odds, at like mass"),
        }


def select(
    cut: Cut,
    efficiency: float | None,
    binning: HistogramSettings,
    label: str,
    outputs: Mapping[str, np.ndarray],
) -> Selection:
    """`outputs` has each sample's scores, the `features`, and pairs of names and `reasons`."""
    samples = cut.samples
    efficiency = cut.best_efficiency() if efficiency is None else float(efficiency)

    def spectrum(role: str, chosen: BoolArray | slice = slice(None)) -> Spectrum:
        events = cut.events(role)
        mass, weights = events.mass[chosen], events.weights[chosen]
        filled = histogram(mass, weights, binning.edges, label, binning.unit)
        if binning.blind and events is samples.data:
            filled = filled.blind(*binning.blind)
        if role == "data" and filled.notes:
            raise InputError(f"in the data, {filled.notes[0]}; use wider bins or a narrower range")
        return filled

    passing = {role: cut.passes(role, efficiency) for role in cut.levels}
    control, leak = passing["background"], 0.0
    if not samples.simulated and efficiency < 1:
        control = cut.passes("data", 2 * efficiency) & ~control
        tight, loose = cut.signal_shares(efficiency), cut.signal_shares(2 * efficiency)
        leak = float(np.max(loose / np.maximum(tight, 1e-3) - 1))
    scores = np.concatenate([outputs["signal"], outputs.get("background", outputs["data"])])
    matched = [samples.signal.weights, matched_weights(samples.signal, samples.background)]
    truth = Truth(np.arange(len(scores)) < len(samples.signal), np.concatenate(matched))
    efficiencies, gains = cut.trials()
    return Selection(
        spectrum=spectrum("data", passing["data"]),
        inclusive=spectrum("data"),
        efficiency=efficiency,
        decorrelated=cut.decorrelate,
        signals=_signals(cut, efficiency, binning.edges),
        control=spectrum("background", control),
        control_inclusive=spectrum("background"),
        simulated=samples.simulated,
        leak=max(leak, 0.0),
        features=tuple(outputs["features"].tolist()),
        left_out=dict(outputs["reasons"].tolist()),
        auc=area(scores, truth).estimate,
        scores=shapes(scores, truth),
        trial_efficiencies=efficiencies,
        trial_gains=gains,
    )


def _signals(cut: Cut, efficiency: float, edges: FloatArray) -> tuple[SimulatedSignal, ...]:
    passing, signals = cut.passes("signal", efficiency), []
    figures = cut.peaks().tolist(), cut.gains(efficiency).tolist()
    for (nominal, rows), peak, gain in zip(cut.samples.points.items(), *figures, strict=True):
        (low, median, high), kept = peak, cut.samples.signal[rows & passing]
        signals.append(
            SimulatedSignal(
                mass=nominal or median,
                width=(high - low) / 2 / median,
                efficiency=max(float(kept.weights.sum()), 0.0),
                gain=gain,
                template=histogram(kept.mass, kept.weights, edges).values(),
            )
        )
    return tuple(signals)
