"""The settings of an analysis: one dataclass for each table of its TOML file."""

import re
import sys
from dataclasses import dataclass, field, fields, replace
from itertools import pairwise
from os import PathLike
from typing import Annotated, Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.model import Model
from bumpscope.binning import fine_edges
from bumpscope.errors import InputError
from bumpscope.features.ranking.rank import METHODS
from bumpscope.io.sources import is_table
from bumpscope.io.spectra.bins import tidy
from bumpscope.pipeline.events.samples import Range
from bumpscope.pipeline.settings.rules import Rule, number, one_of, whole
from bumpscope.signals.recipe import Lines
from bumpscope.spectrum import MAX_BINS, Spectrum
from bumpscope.style import PlotStyle

OPTIONAL_STEPS = ("construct", "rank", "validate", "limits")
MOST_CATEGORIES = 8
_FEWEST_BINS, _MOST_AUTOMATIC_BINS, _MOST_RANGES = 10, 4000, 100
_FEMTOBARNS = {"ab": 1e-3, "fb": 1.0, "pb": 1e3, "nb": 1e6, "ub": 1e9, "mb": 1e12}
_CROSS_SECTION = re.compile(rf"(\d+\.?\d*(?:[eE][-+]?\d\d?)?) ?({'|'.join(_FEMTOBARNS)})")


def _femtobarns(text: str) -> float | None:
    parts = _CROSS_SECTION.fullmatch(text)
    return float(parts[1]) * _FEMTOBARNS[parts[2]] if parts else None


def _rising(values: list[float]) -> bool:
    return all(low < high for low, high in pairwise(values))


def _by_category(rule: Rule) -> Rule:
    """That, a formula, or a table of those whose keys count from 1."""
    either = rule | Rule('a formula of m, as "0.006 + 1.2 / m"', _TEXT.accepts)
    return either | Rule(
        "a table by category, as {1 = ..., 2 = ...}",
        lambda v: (
            isinstance(v, dict)
            and 0 < len(v) <= MOST_CATEGORIES
            and set(map(str, v)) == set(map(str, range(1, len(v) + 1)))
            and all(map(either.accepts, v.values()))
        ),
    )


def _pairs(given: tuple[Any, ...]) -> tuple[Range, ...]:
    return tuple((low, high) for low, high in np.reshape(given, (-1, 2)).astype(float).tolist())


_AUTO, _BINS = one_of(["auto"]), whole(_FEWEST_BINS, MAX_BINS)
_FLAG = Rule("true or false", lambda v: isinstance(v, bool))
_TEXT = Rule("text in quotes", lambda v: isinstance(v, str) and bool(v.strip()))
# In Python, a table of events or a path may stand for the name of a file.
_FILE = Rule(_TEXT.words, lambda v: _TEXT.accepts(v) or isinstance(v, PathLike) or is_table(v))
_MODEL = Rule("in Python a Model", lambda v: isinstance(v, Model))
_POSITIVE = number("a number above 0", lambda v: 0 < v < sys.float_info.max)
_EDGES = _POSITIVE.listed(
    f"a list of more than {_FEWEST_BINS} rising edges above 0",
    lambda v: _FEWEST_BINS < len(v) <= MAX_BINS + 1 and _rising(v),
)
_WIDTH = number("sigma / mass, above 0 and at most 0.5", lambda v: 0 < v <= 0.5)
_SHARE = number("a share from 0.0001 to 1", lambda v: 1e-4 <= v <= 1)
_SHARES = _SHARE.listed(
    f"up to {MOST_CATEGORIES} rising shares", lambda v: 0 < len(v) <= MOST_CATEGORIES and _rising(v)
)
_SPAN = _POSITIVE.listed("[low, high], both above 0", lambda v: len(v) == 2 and _rising(v))
_SPANS = _SPAN.listed(f"a list of up to {_MOST_RANGES} such", lambda v: len(v) <= _MOST_RANGES)
_TAIL = _by_category(_POSITIVE).listed("[alpha, n], both above 0", lambda v: len(v) == 2)
_EXPRESSIONS = Rule(
    'a table of expressions in quotes, such as ht = "pt1 + pt2"',
    lambda v: isinstance(v, dict) and all(map(_TEXT.accepts, [*v, *v.values()])),
)
_WITH_UNIT = Rule(
    'a number above 0 with its unit, as "831.8 pb" or "12 fb"',
    lambda v: isinstance(v, str) and bool(_femtobarns(v)),
)
_TREE_AND_COLUMN = Rule(
    'a tree and its column, as "Runs:genEventSumw"',
    lambda v: isinstance(v, str) and all(v.partition(":")),
)

Text = Annotated[str | None, _TEXT]
Names = Annotated[tuple[str, ...], _TEXT.or_several()]
Files = Annotated[tuple[Any, ...], _FILE.or_several()]
Positive = Annotated[float | None, _POSITIVE]
Relative = Annotated[float, number("a share from 0 to 1 (2% is 0.02)", lambda v: 0 <= v <= 1)]
SumOfWeights = Annotated[float | str | None, _POSITIVE | _TREE_AND_COLUMN]
Span = Annotated[Range | None, _SPAN]
Spans = Annotated[tuple[Range, ...], replace(_SPAN | _SPANS, convert=_pairs)]
Tail = Annotated[tuple[Any, ...], _TAIL]
Definitions = Annotated[dict[str, str], _EXPRESSIONS]


@dataclass(frozen=True)
class VariationSettings:
    """What differs from the nominal sample."""

    files: Files = ()
    weight: Text = None
    columns: Definitions = field(default_factory=dict)
    sum_of_weights: SumOfWeights = None
    rate: Annotated[float, number("a factor, as 1.03 for +3%", lambda v: 0.1 < v < 10)] = 1.0

    def __post_init__(self) -> None:
        if not (self.files or self.weight or self.columns or self.rate != 1):
            raise InputError("needs files, weight, columns or rate")


Variations = dict[str, list[VariationSettings]]


@dataclass(frozen=True)
class SampleSettings:
    files: Files = ()
    weight: Text = None
    select: Names = ()
    cross_section: Annotated[str | None, _WITH_UNIT] = None
    sum_of_weights: SumOfWeights = None
    variations: Variations = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.files:
            raise InputError("needs files")

    @property
    def femtobarns(self) -> float | None:
        return _femtobarns(self.cross_section or "")


@dataclass(frozen=True)
class SignalSettings(SampleSettings):
    mass: Positive = None


@dataclass(frozen=True)
class EventSettings:
    data: Files = ()
    signal: Files = ()
    background: Files = ()
    labelled: Files = ()
    label: Text = None
    signal_label: Annotated[str | float | None, _TEXT | number("a number")] = None
    signal_mass: Text = None
    inject: Annotated[int, whole(0, 10**9)] = 0
    inject_mass: Positive = None
    weight: Text = None
    data_weight: Text = None
    select: Names = ()
    objects: Names = ()
    missing: Text = None
    mass: Text = None
    variations: Variations = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.labelled and (self.label or self.signal_label is not None):
            raise InputError("label and signal_label describe labelled, which is not given")
        if self.data_weight and not self.data:
            raise InputError("data_weight describes data, which is not given")
        if self.variations and self.labelled:
            raise InputError("variations describe signal, and do not go with labelled")
        if not (self.mass or self.objects):
            raise InputError("needs mass, a column or an expression, or else objects")
        names = [*self.objects, *filter(None, [self.missing])]
        if len(set(names)) < len(names) or (self.missing and not self.objects):
            raise InputError("objects must differ from each other, and go with missing")


@dataclass(frozen=True)
class FeatureSettings:
    columns: Names = ()
    drop: Names = ()
    unscaled: Names = ()
    method: Annotated[str, one_of(METHODS)] = "masked"
    use: Annotated[str | int, one_of(["best", "all"]) | whole(1, 10_000)] = "all"


@dataclass(frozen=True)
class ClassifierSettings:
    folds: Annotated[int, whole(2, 20)] = 5
    width: Annotated[int | None, whole(1, 4096)] = None
    depth: Annotated[int, whole(1, 16)] = 4
    steps: Annotated[int | None, whole(1, 10**8)] = None


@dataclass(frozen=True)
class CutSettings:
    efficiency: Annotated[str | float | tuple[float, ...], _AUTO | _SHARE | _SHARES] = "auto"
    categories: Annotated[int, whole(1, MOST_CATEGORIES)] = 4
    decorrelate: Annotated[bool, _FLAG] = True

    @property
    def given(self) -> tuple[float, ...]:
        """The shares that the user asks for, if any."""
        return () if self.efficiency == "auto" else tuple(np.array(self.efficiency, float).flat)


@dataclass(frozen=True)
class HistogramSettings:
    range: Span = None
    bins: Annotated[str | int | tuple[float, ...], _AUTO | _BINS | _EDGES] = "auto"
    blind: Span = None
    unit: Annotated[str, _TEXT] = ""

    def __post_init__(self) -> None:
        if isinstance(self.bins, tuple) != (self.range is None):
            raise InputError("needs either range = [low, high] or edges in bins")
        if self.blind and not (self.blind[0] < self.span[1] and self.blind[1] > self.span[0]):
            raise InputError("blind lies outside the range, {:g} to {:g}".format(*self.span))

    @property
    def span(self) -> Range:
        low, *_, high = self.range or self.edges()
        return float(low), float(high)

    def edges(self, width: float | None = None) -> FloatArray:
        """Automatic ones resolve a peak of this `width`, and end where the blinded window does."""
        if self.range is None:
            return np.array(self.bins, float)
        if isinstance(self.bins, int):
            return tidy(np.linspace(*self.range, self.bins + 1))
        edges = fine_edges(*self.range, width, _MOST_AUTOMATIC_BINS)
        ends = np.union1d(self.range, np.clip(self.blind or (), *self.range))
        gaps = np.abs(edges[:, None] - ends).min(axis=1)
        return np.union1d(ends, edges[gaps > np.gradient(edges) / 2])

    @property
    def blinded(self) -> Range | None:
        """The blinded window and the bins that it touches, with its low end but not its high."""
        if self.blind is None:
            return None
        edges = self.edges()
        bins = np.flatnonzero(Spectrum(edges, np.zeros(len(edges) - 1)).blind(*self.blind).blinded)
        low, high = edges[bins[0]], edges[bins[-1] + 1]
        # The last bin holds its high edge, and the window may reach beyond the bins.
        low = min(low, self.blind[0]) if low == edges[0] else low
        high = np.nextafter(max(high, self.blind[1]), np.inf) if high == edges[-1] else high
        return float(low), float(high)


@dataclass(frozen=True)
class SearchSettings:
    width: Annotated[tuple[Any, ...], _by_category(_WIDTH).or_several()] = ()
    sigma: Annotated[tuple[Any, ...], _by_category(_POSITIVE).or_several()] = ()
    low_tail: Tail = ()
    high_tail: Tail = ()
    natural_width: Annotated[Any, _by_category(_POSITIVE)] = None
    gamma: Annotated[Any, _by_category(_POSITIVE)] = None
    phase: Annotated[Any, _by_category(number("an angle in radians"))] = None
    shape: Annotated[str, one_of(["line", "simulated"])] = "line"
    ranges: Spans = ()
    background: Annotated[str | Model, _TEXT | _MODEL] = "gp"
    template: Annotated[bool, _FLAG] = False
    control: Annotated[str | bool, _AUTO | _FLAG] = "auto"
    known: Names = ()
    veto: Spans = ()
    toys: Annotated[int, whole(10, 10**9)] = 10_000

    def __post_init__(self) -> None:
        if self.shape == "simulated" and self.lines:
            raise InputError(f'shape = "simulated" takes no {", ".join(self.lines)}')

    @property
    def lines(self) -> dict[str, Any]:
        """The options of a line shape that are given."""
        given = {each.name: getattr(self, each.name) for each in fields(Lines)}
        return {name: value for name, value in given.items() if value not in (None, ())}

    def with_simulated_shapes(self) -> "SearchSettings":
        """The same background, under the signal samples' own shapes."""
        cleared: dict[str, Any] = dict.fromkeys([*self.lines, "ranges"], ())
        return replace(self, shape="simulated", **cleared)


@dataclass(frozen=True)
class MeasureSettings:
    peaks: Names = ()
    free: Names = ()

    def __post_init__(self) -> None:
        if self.free and not self.peaks:
            raise InputError("free describes peaks, which is not given")


@dataclass(frozen=True)
class ValidationSettings:
    toys: Annotated[int, whole(20, 10**6)] = 200


@dataclass(frozen=True)
class LimitSettings:
    level: Annotated[float, number("between 0.5 and 1", lambda v: 0.5 < v < 1)] = 0.95
    luminosity: Positive = None
    luminosity_error: Relative = 0.0
    efficiency_error: Relative = 0.0
    mass_scale_error: Relative = 0.0
    resolution_error: Relative = 0.0


@dataclass(frozen=True)
class Settings:
    events: EventSettings
    histogram: HistogramSettings
    signal: dict[str, SignalSettings] = field(default_factory=dict)
    background: dict[str, SampleSettings] = field(default_factory=dict)
    features: FeatureSettings = field(default_factory=FeatureSettings)
    classifier: ClassifierSettings = field(default_factory=ClassifierSettings)
    cut: CutSettings = field(default_factory=CutSettings)
    search: SearchSettings = field(default_factory=SearchSettings)
    validate: ValidationSettings = field(default_factory=ValidationSettings)
    limits: LimitSettings = field(default_factory=LimitSettings)
    measure: MeasureSettings = field(default_factory=MeasureSettings)
    plots: PlotStyle = field(default_factory=PlotStyle)
    define: Definitions = field(default_factory=dict)
    skip: Annotated[tuple[str, ...], one_of(OPTIONAL_STEPS).or_several()] = ()
    seed: Annotated[int, whole(0, 2**53)] = 0

    def __post_init__(self) -> None:
        if "rank" in self.skip and self.features.use != "all":
            raise InputError("[features] use picks among ranked features, but rank is skipped")
        self._check_roles()
        self._check_signals()
        self._check_backgrounds()
        self._check_search()
        if len({self.plots.luminosity, self.limits.luminosity} - {None}) > 1:
            raise InputError("[plots] luminosity differs from [limits] luminosity; give only that")

    def _check_roles(self) -> None:
        events = self.events
        for role in ("signal", "background"):
            if getattr(events, role) and getattr(self, role):
                raise InputError(f"give [events] {role} or tables [{role}.NAME], but not both")
        signal, background = events.signal or self.signal, events.background or self.background
        if events.labelled and (signal or background):
            raise InputError("[events] takes labelled, or signal and background, but not both")
        if not events.labelled and not (signal and (events.data or background)):
            raise InputError(
                "[events] needs files: signal with data or background, or else labelled"
            )

    def _check_search(self) -> None:
        events, search, (low, high) = self.events, self.search, self.histogram.span
        is_simulated = events.background or self.background or events.labelled
        if search.template and not (events.data and is_simulated):
            raise InputError("[search] template needs both data and a simulated background")
        if not search.template and any(each.variations for each in self.background.values()):
            raise InputError("a background's variations need [search] template = true")
        for key, ranges in (("veto", search.veto), ("ranges", search.ranges)):
            if any(end <= low or start >= high for start, end in ranges):
                raise InputError(f"[search] {key} must lie in the range, {low:g} to {high:g}")
        for start, end in search.ranges or [(low, high)]:
            if any(a <= max(start, low) and min(end, high) <= b for a, b in search.veto):
                raise InputError(f"[search] veto leaves nothing of {start:g} to {end:g}")

    def _check_signals(self) -> None:
        masses = [each.mass for each in self.signal.values()]
        if masses and self.events.signal_mass:
            raise InputError(
                "[events] signal_mass does not go with [signal.NAME]; give each a mass"
            )
        if len(masses) > 1 and (None in masses or len(set(masses)) < len(masses)):
            raise InputError("each of several [signal.NAME] needs a mass of its own")
        if self.events.inject_mass and not (self.events.signal_mass or any(masses)):
            raise InputError("[events] inject_mass picks a signal's mass, and none is given")

    def _check_backgrounds(self) -> None:
        lacking = [name for name, each in self.background.items() if not each.cross_section]
        for name in lacking:
            if len(lacking) < len(self.background) or self.background[name].sum_of_weights:
                raise InputError(f"[background.{name}] needs a cross_section to set its size")
        if self.background and not (lacking or self.events.data or self.limits.luminosity):
            raise InputError(
                "without data, [limits] luminosity must turn the backgrounds' cross-sections "
                "into events"
            )
