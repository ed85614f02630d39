"""Making the cuts, and filling a `Selection`."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.features.inputs.sample import Truth, sample_of
from bumpscope.features.inputs.units import Magnitudes, magnitudes_of
from bumpscope.features.metrics.distributions import shapes
from bumpscope.features.metrics.roc import Estimate, area
from bumpscope.io.events.histogramming import fill
from bumpscope.io.sources import naming
from bumpscope.pipeline.cuts.choice import NO_CUT, CutChoice
from bumpscope.pipeline.cuts.classification import Networks
from bumpscope.pipeline.cuts.trained import TrainedCut
from bumpscope.pipeline.decorrelation.matching import matched_weights, training_events
from bumpscope.pipeline.decorrelation.thresholds import cut_at
from bumpscope.pipeline.events.normalisation import Simulation
from bumpscope.pipeline.events.reading import Recipe
from bumpscope.pipeline.events.samples import EventSet, Samples
from bumpscope.pipeline.events.spectra import histogram, true_edges, vetoed
from bumpscope.pipeline.selection import Category, Selection, SimulatedSignal
from bumpscope.pipeline.settings.tables import CutSettings
from bumpscope.spectrum import Spectrum

# An AUC of a background with fewer events in the range would say nothing.
_FEWEST_EVENTS = 10
_MOVED = "The masses are stored coarsely, so each edge has moved to halfway between two values."


@dataclass(frozen=True, eq=False)
class Axis:
    """That of every spectrum."""

    edges: FloatArray
    label: str = "mass"
    unit: str = ""
    vetoes: tuple[tuple[float, float], ...] = ()


def select(
    samples: Samples,
    simulation: Simulation,
    recipe: Recipe,
    networks: Networks,
    settings: CutSettings,
    axis: Axis,
) -> Selection:
    log_odds = {role: networks.log_odds(getattr(samples, role)) for role in ("data", "signal")}
    log_odds["background"] = (
        networks.log_odds(samples.background) if samples.simulated else log_odds["data"]
    )
    cut = CutChoice.of(samples, log_odds, settings.decorrelate, settings.given)
    decorrelation = networks.decorrelation
    cuts, category_gains = (settings.given, []) if settings.given else cut.best(settings.categories)
    cuts = tuple(map(float, cuts)) if decorrelation.scalings else NO_CUT
    selector = TrainedCut(
        recipe, networks, cut.thresholds, cuts, samples.span, _magnitudes(samples, recipe)
    )

    edges = true_edges(samples.data, axis.edges)
    notes = [_MOVED] * (not np.array_equal(edges, axis.edges))

    def spectrum(role: str, chosen: BoolArray | slice = slice(None)) -> Spectrum:
        events = getattr(samples, role)
        with naming(f"in the {role}"):
            filled = histogram(events[chosen], edges, axis.label, axis.unit)
        filled = vetoed(filled, axis.vetoes).noted(*notes)
        return (
            filled.blind(*samples.blinded) if samples.blinded and events is samples.data else filled
        )

    signals = _signals(cut, selector, simulation, edges)
    parts = sum(np.sum(each.templates, axis=1) / max(each.efficiency, 1e-9) for each in signals)
    parts = np.maximum(parts, 1e-9)
    rows = zip(
        cuts,
        (0, *cuts),
        cut.categories("data", cuts),
        cut.categories("background", cuts),
        parts / parts.sum(),
        strict=False,
    )
    categories = tuple(
        Category(
            cut_at(share),
            cut_at(tighter),
            spectrum("data", data),
            spectrum("background", background) if samples.simulated else None,
            float(part),
        )
        for share, tighter, data, background, part in rows
    )
    control, leak = cut.passes("background", cuts[-1]), 0.0
    if not samples.simulated and cuts != NO_CUT:
        band = (cuts[0], 2 * cuts[0])
        control, selected = cut.categories("data", band)[1], cut.yields(cuts)[0].sum(axis=0)
        leak = float(np.max(cut.yields(band)[0][1] / np.maximum(selected, 1e-3)))
    scores, truth = _at_like_mass(cut, slice(None))
    return Selection(
        spectrum=spectrum("data", cut.passes("data", cuts[-1])),
        inclusive=spectrum("data"),
        efficiency=cuts[-1],
        decorrelated=cut.decorrelate,
        signals=signals,
        control=spectrum("background", control),
        control_inclusive=spectrum("background"),
        simulated=samples.simulated,
        leak=leak,
        features=tuple(decorrelation.scalings),
        left_out=decorrelation.left_out,
        auc=area(scores, truth).estimate,
        scores=shapes(scores, truth),
        trial_efficiencies=np.array(cut.trials),
        trial_gains=np.array([cut.gains((each,)).mean() for each in cut.trials]),
        categories=categories,
        category_gains=tuple(category_gains),
        aucs=_aucs(cut, simulation.backgrounds),
        selector=selector,
        resonant=samples.resonant,
    )


def _magnitudes(samples: Samples, recipe: Recipe) -> dict[str, Magnitudes]:
    events, labels = training_events(samples, decorrelate=False)
    sample = sample_of(samples.table(events) | {recipe.mass: events.mass}, labels)
    return magnitudes_of(sample, np.arange(len(events)))


def _at_like_mass(cut: CutChoice, rows: BoolArray | slice) -> tuple[FloatArray, Truth]:
    """The log odds of the signal and of those events of the background, with their truth."""
    signal, background = cut.samples.signal, cut.samples.background[rows]
    scores = np.concatenate([cut.log_odds["signal"], cut.log_odds["background"][rows]])
    weights = np.concatenate([signal.weights, matched_weights(signal, background)])
    return scores, Truth(np.arange(len(scores)) < len(signal), weights)


def _aucs(cut: CutChoice, names: tuple[str, ...]) -> dict[str, Estimate]:
    background = cut.samples.background
    marked = {name: background.origin == number for number, name in enumerate(names)}
    return {
        name: area(*_at_like_mass(cut, rows)).estimate
        for name, rows in marked.items()
        if len(names) > 1 and rows.sum() >= _FEWEST_EVENTS and background.weights[rows].sum() > 0
    }


def _signals(
    cut: CutChoice, selector: TrainedCut, simulation: Simulation, edges: FloatArray
) -> tuple[SimulatedSignal, ...]:
    samples, signals = cut.samples, []
    marked, gains = cut.categories("signal", selector.cuts), cut.gains(selector.cuts)
    changes = _changes(cut, selector, simulation)
    for index, (nominal, rows) in enumerate(samples.points.items()):
        low, median, high = samples.peaks[index].tolist()
        templates = tuple(_template(samples.signal[rows & each], edges) for each in marked)
        kept = samples.signal[rows & np.any(marked, axis=0)]
        signals.append(
            SimulatedSignal(
                mass=nominal or median,
                width=(high - low) / 2 / median,
                efficiency=max(float(kept.weights.sum()), 0.0),
                gain=float(gains[index]),
                template=_template(kept, edges),
                templates=templates,
                acceptance=simulation.acceptances.get(nominal),
                cross_section=simulation.cross_sections.get(nominal),
                variations=changes[index],
            )
        )
    return tuple(signals)


def _template(events: EventSet, edges: FloatArray) -> FloatArray:
    return fill(events.mass, edges, events.weights)[1, 1:-2].clip(0)


def _changes(
    cut: CutChoice, selector: TrainedCut, simulation: Simulation
) -> list[dict[str, float]]:
    """For each signal, the greatest relative change of its fitted yield from each source.

    A fit weighs each category by its s/b, so events that move between categories count too.
    """
    changes: list[dict[str, float]] = [{} for _ in cut.samples.points]
    if simulation.nominal is None:
        return changes
    signal, background = cut.yields(selector.cuts)
    # Events in no category count for nothing.
    purities = np.pad(signal / (1.5 + np.sqrt(background)) ** 2, ((1, 0), (0, 0)))

    def fitted(events: EventSet, index: int, mass: float) -> float:
        events = events[events.origin == mass]
        return float(events.weights @ purities[selector.categories(selector.scores(events)), index])

    for index, mass in enumerate(cut.samples.points):
        nominal = fitted(simulation.nominal, index, mass)
        for name, events in simulation.variations:
            if nominal > 0 and mass in events.origin:
                change = abs(fitted(events, index, mass) / nominal - 1)
                changes[index][name] = max(change, changes[index].get(name, 0))
    return changes
