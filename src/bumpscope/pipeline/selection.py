"""The spectra before and after the cuts, and what the cuts do to signal and background."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import chdtrc

from bumpscope.arrays import FloatArray
from bumpscope.background.gaussian_process import GaussianProcess
from bumpscope.errors import InputError
from bumpscope.features.inputs.bookkeeping import grouped
from bumpscope.features.metrics.distributions import Shapes
from bumpscope.features.metrics.roc import Estimate
from bumpscope.io.sources import Sources
from bumpscope.pipeline.by_mass import Interpolated
from bumpscope.pipeline.cuts.choice import CLEAR_GAIN, FEWEST_DATA, FEWEST_SIMULATED
from bumpscope.pipeline.cuts.trained import TrainedCut
from bumpscope.pipeline.cuts.variations import Shifts
from bumpscope.pipeline.decorrelation.features import FalsePeak
from bumpscope.pipeline.decorrelation.scaling import PowerScaling
from bumpscope.pipeline.events.samples import Range
from bumpscope.pipeline.events.spectra import Shares, shares
from bumpscope.result import Result
from bumpscope.spectrum import Spectrum
from bumpscope.summary import Summary, Table

if TYPE_CHECKING:
    from onnx import ModelProto

_BROAD = 0.15


@dataclass(frozen=True)
class SimulatedSignal:
    """One mass of the simulation, with `width` = half of its central 68% / `mass`.

    `efficiency` is the share of its events, after `select`, that end in the selected spectrum.
    `template` is their shape, and `templates` its part in each category. `gain` is the factor by
    which the cuts raise its expected significance. `acceptance` is the share of the generated
    events that pass `select`, and `cross_section` is in fb. `variations` has the greatest relative
    change of the fitted yield from each source, and `shifts` its change of `templates`.
    """

    mass: float
    width: float
    efficiency: float
    gain: float
    template: FloatArray
    templates: tuple[FloatArray, ...] = ()
    acceptance: float | None = None
    cross_section: float | None = None
    variations: dict[str, float] = field(default_factory=dict)
    shifts: Shifts = field(default_factory=dict)

    @property
    def shapes(self) -> FloatArray:
        """`templates`, but that a category which the signal misses has a trace of `template`."""
        return np.array(self.templates or [self.template]) + 1e-12 * self.template

    @property
    def efficiency_error(self) -> float:
        """The relative uncertainty from the variations."""
        return math.hypot(*self.variations.values())


@dataclass(frozen=True)
class Category:
    """The events whose score is above `low` and at most `high`.

    `spectrum` holds the data, and `background` any simulated background. `signal_share` is its part
    of the selected signal, averaged over the simulated masses. It has a `turn_on` of its own, as
    central events feel a cut on pT less than the others do.

    `control` is its own part of the data that fail every cut, and `leakage` that of a signal
    into it. In a run's result it is None unless it was fitted. `control_gain` is the expected
    limit without it over that with it.
    """

    low: float
    high: float
    spectrum: Spectrum
    background: Spectrum | None
    signal_share: float
    turn_on: FloatArray | None = None
    control: Spectrum | None = None
    leakage: Interpolated | None = None
    control_gain: float | None = None

    def describe(self) -> str:
        return f"{self.low:g} < score ≤ {self.high:g}" if self.high < 1 else f"score > {self.low:g}"


@dataclass(frozen=True, repr=False, eq=False)
class Selection(Result):
    """`spectrum` holds the data of all `categories` together, and `inclusive` all the data.

    The categories hold the share `efficiency` of the background. The `control` events show what
    the cuts do to the background's shape, as a part of `control_inclusive`. If that is `simulated`,
    they are the ones that pass. Otherwise they are the data in the next band of scores below the
    tightest cut, which receives `leak` signal events for each that is selected.

    `auc` compares events of like mass, and `aucs` does so for each of several backgrounds.
    `trial_gains` are those of single cuts at `trial_efficiencies`, and `category_gains` the best
    with 1, 2, … categories, where the cuts were chosen. The `resonant` ranges are vetoed or hold
    known peaks, which may pass more or less often than the rest of the background.

    `turn_on` is the share of each bin that passes the cuts on momenta in `select`, if they take
    any. `cut_flow` has each sample's number of events after each cut. `comparisons` have the
    simulated background and then the data, in each feature and in the score. `failing` has the
    data that fail every cut, and `shifts` what each variation does to the categories' `background`.

    `selector` is the trained cut, on these `features`, and `left_out` says why any other is not
    used. `decorrelated` says whether the cut was made to follow the mass. `scores` has the shape of
    the score in each class, and `signals` what is selected of each simulated signal.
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
    categories: tuple[Category, ...] = ()
    category_gains: tuple[float, ...] = ()
    aucs: dict[str, Estimate] = field(default_factory=dict)
    selector: TrainedCut | None = None
    resonant: tuple[Range, ...] = ()
    turn_on: FloatArray | None = None
    cut_flow: dict[str, dict[str, int]] = field(default_factory=dict)
    comparisons: dict[str, Shapes] = field(default_factory=dict)
    failing: Spectrum | None = None
    shifts: Shifts = field(default_factory=dict)

    @property
    def spectra(self) -> list[Spectrum]:
        """The data of each category, as channels for `search` or `limits`, with `shares`."""
        return [each.spectrum for each in self.categories] or [self.spectrum]

    @property
    def shares(self) -> list[float]:
        """Each category's part of the selected signal, averaged over the simulated masses."""
        return [each.signal_share for each in self.categories] or [1.0]

    @property
    def shares_by_mass(self) -> Interpolated:
        """Those parts as a function of the mass, which `search` and `limits` take as `shares`."""
        if not (self.categories and (signals := self.selected_signals)):
            return Interpolated([0.0], np.array([self.shares]))
        parts = np.sum([each.templates for each in signals], axis=2).clip(1e-12)
        return Interpolated([e.mass for e in signals], parts / parts.sum(axis=1, keepdims=True))

    @property
    def backgrounds(self) -> list[GaussianProcess]:
        """The default `background` of `spectra`, with each one's control region or turn-on."""
        return [GaussianProcess(**each) for each in self.starts()]

    def starts(self, controlled: bool = True) -> list[dict[str, Any]]:
        """The settings of `backgrounds`, or unless `controlled` those without control regions."""
        return [
            self._controlled(each) if each.control and controlled else self.turned_on(each.turn_on)
            for each in self.categories
        ] or [self.turned_on(self.turn_on)]

    def _controlled(self, category: Category) -> dict[str, Any]:
        """Its control region, weighted to its own turn-on, or their ratio would keep a kink."""
        control, leakage = category.control, category.leakage
        if control and leakage and self.turn_on is not None:
            factors = (1 if category.turn_on is None else category.turn_on) / self.turn_on
            masses = control.centres.tolist()
            control = control.with_values(control.values() * factors, control.weights * factors)
            leakage = Interpolated(masses, factors * list(map(leakage, masses)))
        return {"control": control, "leakage": leakage}

    def turned_on(self, shares: FloatArray | None) -> dict[str, Any]:
        """The setting that starts a Gaussian process from a turn-on."""
        return {} if shares is None else {"template": shares * self.inclusive.widths}

    @property
    def selected_signals(self) -> list[SimulatedSignal]:
        """Those of which any events pass."""
        return [each for each in self.signals if each.efficiency > 0]

    @property
    def controls(self) -> list[Spectrum]:
        """What the check searches: each category's simulated background, or else `control`."""
        simulated = [each.background for each in self.categories if each.background is not None]
        return simulated or [self.control]

    @property
    def cuts(self) -> bool:
        """Whether the score is used at all."""
        return self.efficiency < 1 or len(self.categories) > 1

    @property
    def false_peaks(self) -> dict[str, FalsePeak]:
        """What a cut could make of the features that the user has kept unscaled."""
        return self.selector.networks.decorrelation.false_peaks if self.selector else {}

    @property
    def gain(self) -> float:
        """The mean over the simulated signals."""
        return float(np.mean([signal.gain for signal in self.signals]))

    @property
    def control_efficiency(self) -> float:
        """The share of the background that the control events are meant to be."""
        if self.simulated or not self.cuts:
            return self.efficiency
        tightest = self.selector.cuts[0] if self.selector else self.efficiency
        return min(tightest, 1 - tightest)

    def apply(
        self, files: Sources, columns: Mapping[str, str] | None = None, *, extrapolate: bool = False
    ) -> dict[str, np.ndarray]:
        """The "score", "category" and "mass" of every event in the files, in their order.

        Category 1 is the most signal-like. An event has category 0 if it fails `select` or the
        loosest cut, and no score if its mass is outside the range. `columns` replace the files'
        own, as {"j1_pt": "1.02 * j1_pt"} does. Events that seem to be in other units than those of
        the training are refused, unless `extrapolate`.
        """
        selector = self.kept_selector()
        return selector.over(files, columns or {}, lambda read: selector.apply(read, extrapolate))

    def onnx_inputs(self, files: Sources) -> FloatArray:
        """The `features` that the exported selection takes, with a row for every event."""
        read = self.kept_selector().over(files, {}, dict)
        columns = (each for key, each in read.items() if key.startswith("column "))
        return np.column_stack([read["mass"], read["passed"], *columns]).astype(float)

    def as_onnx(self) -> ModelProto:
        """The model that `export_onnx` writes."""
        return self.kept_selector().as_onnx()

    def kept_selector(self) -> TrainedCut:
        if self.selector is None:
            raise InputError("this result was saved without its networks; run the analysis again")
        return self.selector

    def data_shares(self) -> Shares:
        return shares(self.spectrum, self.inclusive, self.efficiency, self.resonant)

    def control_shares(self) -> Shares:
        return shares(self.control, self.control_inclusive, self.control_efficiency, self.resonant)

    def summary(self) -> Summary:
        kept, total = (each.values().sum() for each in (self.spectrum, self.inclusive))
        facts = {"features": ", ".join(self.features) or "none"}
        if self.selector and self.decorrelated:
            inputs = self.selector.networks.decorrelation
            ways = {n: e.describe() for n, e in inputs.scalings.items() if type(e) is PowerScaling}
            facts |= {f"taken {way}": names for way, names in grouped(ways).items()}
            if inputs.gaps:
                facts["drawn at random where missing"] = ", ".join(inputs.gaps)
        facts["AUC at like mass"] = self.auc.describe()
        facts |= {f"AUC against {n}": e.describe() for n, e in self.aucs.items()}
        facts["selected"] = f"{kept:,.0f} of {total:,.0f} events"
        if self.selector and self.features:
            facts["why these cuts"] = self._reason()
        if used := ", ".join(str(n) for n, each in enumerate(self.categories, 1) if each.control):
            facts["control region"] = f"the events that fail the cuts, for category {used}"
        notes = [f"the feature {name} is left out: {why}" for name, why in self.left_out.items()]
        if len(self.trial_efficiencies) == 1 and not self.cuts:
            notes.append("any cut would leave too few events for a background fit")
        if self.control_efficiency < self.trial_efficiencies.min() / 3:
            notes.append("so few events pass this cut that its threshold is poorly known")
        if max(signal.width for signal in self.signals) > _BROAD:
            notes.append("the signal is broad; if it mixes several masses, give signal_mass")
        tables = [self._categories()] if self.categories and self.cuts else []
        if self.turn_on is not None:
            facts["cuts on momenta"] = f"keep as little as {self.turn_on.min():.0%} of a bin"
        if self.cut_flow:
            steps = dict.fromkeys(step for counts in self.cut_flow.values() for step in counts)
            flows = self.cut_flow.values()
            rows = [(s, *(f"{e[s]:,}" if s in e else "" for e in flows)) for s in steps]
            tables.append(Table("Cut flow, in unweighted events", ("cut", *self.cut_flow), rows))
        if rows := [(name, *_agreement(each)) for name, each in self.comparisons.items()]:
            tables.append(Table("Data against simulation", ("shape of", "χ² / ndf", "p"), rows))
        return Summary("Selection", self._verdict(), facts, tables, notes)

    def _verdict(self) -> str:
        if not self.features:
            return "No cut is made, as no feature is safe to cut on."
        if not self.cuts:
            return f"No cut is made. The best would gain a factor {self.trial_gains.max():.2f}."
        count = len(self.categories)
        return (
            f"{f'The {count} categories keep' if count > 1 else 'The cut keeps'} "
            f"{100 * self.efficiency:.3g}% of the background"
            f"{' at every mass' if self.decorrelated else ''}, and should multiply the signal's "
            f"significance by {self.gain:.2f}."
        )

    def _reason(self) -> str:
        if not self.category_gains:
            return "[cut] efficiency gives them"
        gains = ", ".join(f"{each:.2f}" for each in self.category_gains)
        counts = ", ".join(str(each + 1) for each in range(len(self.category_gains)))
        least = f"{FEWEST_DATA} data"
        if self.simulated:
            least += f" and {FEWEST_SIMULATED} simulated"
        return (
            f"the best expected gain is {gains} with {counts} "
            f"{'categories' if len(self.category_gains) > 1 else 'category'} of at least {least} "
            f"events; this is the simplest choice within {CLEAR_GAIN - 1:.0%} of the best"
        )

    def _categories(self) -> Table:
        efficiency = np.mean([signal.efficiency for signal in self.signals])
        rows = [
            (
                str(number),
                each.describe(),
                f"{100 * (each.high - each.low):.3g}%",
                f"{efficiency * each.signal_share:.1%}",
                f"{each.spectrum.values().sum():,.0f}",
                f"{each.control.values().sum():,.0f}" if each.control else "not used",
                f"{each.control_gain:.2f}" if each.control_gain else "",
            )
            for number, each in enumerate(self.categories, 1)
        ]
        header = "category", "cut", "background", "signal", "data", "control region", "its gain"
        return Table("Categories", header, rows)


def _agreement(shapes: Shapes) -> tuple[str, str]:
    variances = np.sum(shapes.errors**2, axis=0)
    filled = variances > 0
    chi2 = np.sum(np.diff(shapes.shares, axis=0)[0, filled] ** 2 / variances[filled])
    ndf = max(filled.sum() - 1, 1)
    return f"{chi2:.1f} / {ndf}", f"{chdtrc(ndf, chi2):.2g}"
