"""Making the cuts, and filling a `Selection`."""

from __future__ import annotations

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.features.inputs.sample import Truth, sample_of
from bumpscope.features.inputs.table import FEWEST
from bumpscope.features.inputs.units import Magnitudes, magnitudes_of
from bumpscope.features.metrics.distributions import Shapes, shapes
from bumpscope.features.metrics.roc import Estimate, area
from bumpscope.io.events.histogramming import fill
from bumpscope.io.sources import naming
from bumpscope.pipeline.cuts.choice import NO_CUT, CutChoice, Cuts
from bumpscope.pipeline.cuts.classification import Networks
from bumpscope.pipeline.cuts.trained import TrainedCut
from bumpscope.pipeline.decorrelation.matching import matched_weights, training_events
from bumpscope.pipeline.decorrelation.thresholds import categories_of, cut_at
from bumpscope.pipeline.events.normalisation import Simulation
from bumpscope.pipeline.events.reading import Recipe
from bumpscope.pipeline.events.samples import EventSet, Samples, is_blinded
from bumpscope.pipeline.events.spectra import histogram
from bumpscope.pipeline.events.turn_on import turn_on
from bumpscope.pipeline.selection import Category, Selection, SimulatedSignal
from bumpscope.pipeline.settings.tables import CutSettings
from bumpscope.spectrum import Spectrum


def select(
    samples: Samples,
    simulation: Simulation,
    recipe: Recipe,
    networks: Networks,
    settings: CutSettings,
    axis: Spectrum,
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

    def spectrum(role: str, chosen: BoolArray | slice = slice(None)) -> Spectrum:
        events = getattr(samples, role)
        with naming(f"in the {role}"):
            filled = histogram(events[chosen], axis)
        return (
            filled.blind(*samples.blinded) if samples.blinded and events is samples.data else filled
        )

    signals = _signals(cut, selector, simulation, axis.edges)
    parts = sum(np.sum(each.templates, axis=1) / max(each.efficiency, 1e-9) for each in signals)
    parts = np.maximum(parts, 1e-9)
    marked = {role: cut.categories(role, cuts) for role in log_odds}
    continuum = samples.data.apart_from(samples.resonant)
    categories = tuple(
        Category(
            cut_at(share),
            cut_at((0, *cuts)[index]),
            spectrum("data", marked["data"][index]),
            spectrum("background", marked["background"][index]) if samples.simulated else None,
            float(parts[index] / parts.sum()),
            turn_on(samples.data[marked["data"][index] & continuum], axis.edges),
        )
        for index, share in enumerate(cuts)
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
        turn_on=turn_on(samples.continuum.data, axis.edges),
        cut_flow=_cut_flow(cut, cuts, simulation),
        comparisons=_comparisons(cut, networks)
        if samples.simulated and "data" in simulation.flow
        else {},
    )


def _cut_flow(cut: CutChoice, cuts: Cuts, simulation: Simulation) -> dict[str, dict[str, int]]:
    steps = ["in the files", *simulation.cuts]
    flow = {r: dict(zip(steps, e.tolist(), strict=True)) for r, e in simulation.flow.items()}
    for role in cut.scores if cut.samples.simulated else ("data", "signal"):
        counts = flow.setdefault(role, {})
        counts["in the range"] = len(cut.scores[role])
        counts |= {
            f"score > {cut_at(e):g}": int(cut.passes(role, e).sum()) for e in cuts[::-1] if e < 1
        }
    return flow


def _comparisons(cut: CutChoice, networks: Networks) -> dict[str, Shapes]:
    """Of the continuum, where the data may be seen."""
    samples, decorrelation = cut.samples, networks.decorrelation
    events = EventSet.joined([samples.background, samples.data])
    rows = events.apart_from(samples.resonant) & ~is_blinded(events.mass, samples.blinded)
    truth = Truth(np.arange(len(events)) >= len(samples.background), events.weights)[rows]
    table = decorrelation.features(events[rows])
    scores = np.concatenate([cut.scores["background"], cut.scores["data"]])[rows]
    features = {name: shapes(table[name], truth) for name in decorrelation.scalings}
    return features | {"the score": shapes(scores, truth, np.linspace(0, 1, 41))}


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


def _aucs(cut: CutChoice, names: list[str]) -> dict[str, Estimate]:
    background = cut.samples.background
    marked = {name: background.origin == number for number, name in enumerate(names)}
    return {
        name: area(*_at_like_mass(cut, rows)).estimate
        for name, rows in marked.items()
        if len(names) > 1 and rows.sum() >= FEWEST and background.weights[rows].sum() > 0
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
        return float(
            events.weights @ purities[categories_of(selector.scores(events), selector.cuts), index]
        )

    for index, mass in enumerate(cut.samples.points):
        nominal = fitted(simulation.nominal, index, mass)
        for name, events in simulation.variations:
            if nominal > 0 and mass in events.origin:
                change = abs(fitted(events, index, mass) / nominal - 1)
                changes[index][name] = max(change, changes[index].get(name, 0))
    return changes
