"""Making the cuts, and filling a `Selection`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.features.inputs.sample import Truth, sample_of
from bumpscope.features.inputs.table import FEWEST
from bumpscope.features.inputs.units import Magnitudes, magnitudes_of
from bumpscope.features.metrics.distributions import Shapes, shapes
from bumpscope.features.metrics.roc import Estimate, area
from bumpscope.io.events.histogramming import fill
from bumpscope.io.sources import naming
from bumpscope.pipeline.by_mass import Interpolated
from bumpscope.pipeline.cuts.choice import NO_CUT, CutChoice, Cuts
from bumpscope.pipeline.cuts.classification import Networks
from bumpscope.pipeline.cuts.trained import TrainedCut
from bumpscope.pipeline.cuts.variations import Shifts, shifts_of
from bumpscope.pipeline.decorrelation.matching import matched_weights, training_events
from bumpscope.pipeline.decorrelation.thresholds import categories_of, cut_at
from bumpscope.pipeline.events.normalisation import Simulation
from bumpscope.pipeline.events.reading import Recipe
from bumpscope.pipeline.events.samples import EventSet, Samples, is_blinded
from bumpscope.pipeline.events.spectra import histogram, vetoed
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
    roles = ("data", "signal", "background") if samples.simulated else ("data", "signal")
    log_odds = {role: networks.log_odds(getattr(samples, role)) for role in roles}
    log_odds.setdefault("background", log_odds["data"])
    cut = CutChoice.of(samples, log_odds, settings.given)
    decorrelation = networks.decorrelation
    cuts, category_gains = (settings.given, []) if settings.given else cut.best(settings.categories)
    cuts = tuple(map(float, cuts)) if decorrelation.scalings else NO_CUT
    magnitudes = _magnitudes(samples, recipe)
    selector = TrainedCut(recipe, networks, cut.thresholds, cuts, samples.span, magnitudes)

    def spectrum(role: str, chosen: BoolArray | slice = slice(None)) -> Spectrum:
        events = getattr(samples, role)
        with naming(f"in the {role}"):
            filled = histogram(events[chosen], axis)
        window = events is samples.data and samples.blinded
        return filled.blind(*window) if window else filled

    def region(chosen: BoolArray | bool) -> Spectrum | None:
        """Of those that fail. A known peak may fail more or less often, so it is left out."""
        failing = chosen & ~cut.passes("data", cuts[-1])
        return vetoed(spectrum("data", failing), samples.resonant) if failing.any() else None

    # A fit weighs each category by its s/b, so events that move between categories count too.
    signal, background = cut.yields(cuts)
    purities = signal / (1.5 + np.sqrt(background)) ** 2
    shifts = shifts_of(simulation.variations, selector, axis.edges, purities.mean(axis=1))
    signals = tuple(_signals(cut, cuts, simulation, axis.edges, shifts, purities))
    parts = sum(np.sum(each.templates, axis=1) / max(each.efficiency, 1e-9) for each in signals)
    parts = np.maximum(parts, 1e-9) / np.maximum(parts, 1e-9).sum()
    marked = {role: cut.categories(role, cuts) for role in log_odds}
    continuum = samples.data.apart_from(samples.resonant)
    # No event may count twice, so those that fail are dealt out. The categories lose least to the
    # noise of their control regions if each gets a part like its part of the signal.
    dealt = np.searchsorted(parts.cumsum(), samples.data.draws(2**61))
    categories = tuple(
        Category(
            cut_at(share),
            cut_at((0, *cuts)[index]),
            spectrum("data", marked["data"][index]),
            spectrum("background", marked["background"][index]) if samples.simulated else None,
            float(parts[index]),
            turn_on(samples.data[marked["data"][index] & continuum], axis.edges),
            region(dealt == index),
            _leakage(cut, cuts, index, parts[index]),
        )
        for index, share in enumerate(cuts)
    )
    control, leak = cut.passes("background", cuts[-1]), 0.0
    if not samples.simulated and cuts != NO_CUT:
        band = (cuts[0], 2 * cuts[0])
        control, selected = cut.categories("data", band)[1], signal.sum(axis=0)
        leak = float(np.max(cut.yields(band)[0][1] / np.maximum(selected, 1e-3)))
    scores, truth = _at_like_mass(cut, slice(None))
    return Selection(
        spectrum=spectrum("data", cut.passes("data", cuts[-1])),
        inclusive=spectrum("data"),
        efficiency=cuts[-1],
        decorrelated=samples.decorrelated,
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
        comparisons=_comparisons(cut, networks) if "data" in simulation.flow else {},
        failing=region(True),
        shifts=shifts[None],
    )


def _cut_flow(cut: CutChoice, cuts: Cuts, simulation: Simulation) -> dict[str, dict[str, int]]:
    steps = ["in the files", *simulation.cuts]
    flow = {r: dict(zip(steps, e.tolist(), strict=True)) for r, e in simulation.flow.items()}
    for role in cut.scores if cut.samples.simulated else ("data", "signal"):
        counts = flow.setdefault(role, {})
        counts["in the range"] = len(cut.scores[role])
        for share in filter(lambda each: each < 1, cuts[::-1]):
            counts[f"score > {cut_at(share):g}"] = int(cut.passes(role, share).sum())
    return flow


def _comparisons(cut: CutChoice, networks: Networks) -> dict[str, Shapes]:
    """Of the continuum, where the data may be seen."""
    samples, decorrelation = cut.samples, networks.decorrelation
    if not samples.simulated:
        return {}
    events = EventSet.joined([samples.background, samples.data])
    rows = events.apart_from(samples.resonant) & ~is_blinded(events.mass, samples.blinded)
    truth = Truth(np.arange(len(events)) >= len(samples.background), events.weights)[rows]
    table = decorrelation.features(events[rows])
    scores = np.concatenate([cut.scores["background"], cut.scores["data"]])[rows]
    features = {name: shapes(table[name], truth) for name in decorrelation.scalings}
    return features | {"the score": shapes(scores, truth, np.linspace(0, 1, 41))}


def _magnitudes(samples: Samples, recipe: Recipe) -> dict[str, Magnitudes]:
    events, labels = training_events(replace(samples, decorrelated=False))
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
    cut: CutChoice,
    cuts: Cuts,
    simulation: Simulation,
    edges: FloatArray,
    shifts: Mapping[float | None, Shifts],
    purities: FloatArray,
) -> Iterator[SimulatedSignal]:
    samples, marked, gains = cut.samples, cut.categories("signal", cuts), cut.gains(cuts)
    for index, (nominal, rows) in enumerate(samples.points.items()):
        low, median, high = samples.peaks[index].tolist()
        templates = tuple(_template(samples.signal[rows & each], edges) for each in marked)
        kept = samples.signal[rows & np.any(marked, axis=0)]
        worth = purities[:, index] / (purities[:, index] @ np.sum(templates, axis=1) or 1)
        yield SimulatedSignal(
            mass=nominal or median,
            width=(high - low) / 2 / median,
            efficiency=max(float(kept.weights.sum()), 0.0),
            gain=float(gains[index]),
            template=_template(kept, edges),
            templates=templates,
            acceptance=simulation.acceptances.get(nominal),
            cross_section=simulation.cross_sections.get(nominal),
            variations={n: float(max(abs(e.sum(2) @ worth))) for n, e in shifts[nominal].items()},
            shifts=shifts[nominal],
        )


def _template(events: EventSet, edges: FloatArray) -> FloatArray:
    return fill(events.mass, edges, events.weights)[1, 1:-2].clip(0)


def _leakage(cut: CutChoice, cuts: Cuts, index: int, part: float) -> Interpolated:
    """Within the central 68% of each signal, for a category with this `part` of what fails."""
    signal, peaks = cut.samples.signal, cut.samples.peaks
    rows = np.array([*cut.samples.points.values()]) & [signal.inside(each[::2]) for each in peaks]
    numbers = categories_of(cut.scores["signal"], cuts)
    passed, failed = ((rows * signal.weights) @ (numbers == each) for each in (index + 1, 0))
    return Interpolated(peaks[:, 1].tolist(), part * failed.clip(0) / passed.clip(1e-3))
