"""The settings of an analysis: one dataclass for each table of its TOML file."""

import sys
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.features.ranking.rank import METHODS
from bumpscope.io.bins import tidy
from bumpscope.pipeline.schema import FLAG, TEXT, Kind, checked, key, list_of, number, one_of, whole
from bumpscope.spectrum import MAX_BINS

MAX_BYTES = 2**20
OPTIONAL_STEPS = ("construct", "rank", "validate", "limits")
_FEWEST_BINS = 10


def _rising(values: list[float]) -> bool:
    return all(low < high for low, high in pairwise(values))


_NAMES = TEXT | list_of(TEXT, "a list of such")
_POSITIVE = number("a number above 0", lambda v: 0 < v < sys.float_info.max)
_SPAN = list_of(_POSITIVE, "[low, high], both above 0", lambda v: len(v) == 2 and _rising(v))
_EDGES = list_of(
    _POSITIVE,
    f"a list of more than {_FEWEST_BINS} rising edges above 0",
    lambda v: _FEWEST_BINS < len(v) <= MAX_BINS + 1 and _rising(v),
)
_WIDTH = number("sigma / mass, above 0 and at most 0.5", lambda v: 0 < v <= 0.5)
_RELATIVE = number("a share from 0 to 1 (2% is 0.02)", lambda v: 0 <= v <= 1)
_DEFINITIONS = Kind(
    'a table of expressions in quotes, such as ht = "pt1 + pt2"',
    lambda v: isinstance(v, Mapping) and all(map(TEXT.accepts, [*v, *v.values()])),
)


@dataclass(frozen=True)
class EventSettings:
    data: tuple[str, ...] = key(_NAMES, (), listed=True)
    signal: tuple[str, ...] = key(_NAMES, (), listed=True)
    background: tuple[str, ...] = key(_NAMES, (), listed=True)
    labelled: tuple[str, ...] = key(_NAMES, (), listed=True)
    label: str | None = key(TEXT, None)
    signal_label: str | float | None = key(TEXT | number("a number"), None)
    signal_mass: str | None = key(TEXT, None)
    inject: int = key(whole(0, 10**9), 0)
    inject_mass: float | None = key(_POSITIVE, None)
    weight: str | None = key(TEXT, None)
    data_weight: str | None = key(TEXT, None)
    select: str | None = key(TEXT, None)
    objects: tuple[str, ...] = key(_NAMES, (), listed=True)
    missing: str | None = key(TEXT, None)
    mass: str | None = key(TEXT, None)

    def __post_init__(self) -> None:
        if self.labelled and (self.signal or self.background):
            raise InputError("[events] takes labelled, or signal and background, but not both")
        if not self.labelled and not (self.signal and (self.data or self.background)):
            raise InputError(
                "[events] needs files: signal with data or background, or else labelled"
            )
        if not self.labelled and (self.label or self.signal_label is not None):
            raise InputError(
                "[events] label and signal_label describe labelled, which is not given"
            )
        if self.data_weight and not self.data:
            raise InputError("[events] data_weight describes data, which is not given")
        if self.inject_mass and not self.signal_mass:
            raise InputError(
                "[events] inject_mass picks a value of signal_mass, which is not given"
            )
        if not (self.mass or self.objects):
            raise InputError("[events] needs mass, a column or an expression, or else objects")
        names = [*self.objects, *filter(None, [self.missing])]
        if len(set(names)) < len(names) or (self.missing and not self.objects):
            raise InputError("[events] objects must differ from each other, and go with missing")


@dataclass(frozen=True)
class FeatureSettings:
    columns: tuple[str, ...] = key(_NAMES, (), listed=True)
    drop: tuple[str, ...] = key(_NAMES, (), listed=True)
    unscaled: tuple[str, ...] = key(_NAMES, (), listed=True)
    method: str = key(one_of(METHODS), "masked")
    use: str | int = key(one_of(["best", "all"]) | whole(1, 10_000), "all")


@dataclass(frozen=True)
class ClassifierSettings:
    folds: int = key(whole(2, 20), 5)
    width: int | None = key(whole(1, 4096), None)
    depth: int = key(whole(1, 16), 4)
    steps: int | None = key(whole(1, 10**8), None)


@dataclass(frozen=True)
class CutSettings:
    efficiency: str | float = key(
        one_of(["auto"]) | number("a share from 0.0001 to 1", lambda v: 1e-4 <= v <= 1), "auto"
    )
    decorrelate: bool = key(FLAG, True)


@dataclass(frozen=True)
class HistogramSettings:
    range: tuple[float, float] | None = key(_SPAN, None)
    bins: int | tuple[float, ...] = key(whole(_FEWEST_BINS, MAX_BINS) | _EDGES, 60)
    blind: tuple[float, float] | None = key(_SPAN, None)
    unit: str = key(TEXT, "")

    def __post_init__(self) -> None:
        if isinstance(self.bins, int) == (self.range is None):
            raise InputError("[histogram] needs either range = [low, high] or edges in bins")
        low, high = self.edges[[0, -1]]
        if self.blind and not (self.blind[0] < high and self.blind[1] > low):
            raise InputError(f"[histogram] blind lies outside the range, {low:g} to {high:g}")

    @property
    def edges(self) -> FloatArray:
        if self.range is None:
            return np.array(self.bins, float)
        assert isinstance(self.bins, int)
        return tidy(np.linspace(*self.range, self.bins + 1))


@dataclass(frozen=True)
class SearchSettings:
    width: tuple[float, ...] = key(_WIDTH | list_of(_WIDTH, "a list of such"), (), listed=True)
    background: str = key(TEXT, "gp")
    toys: int = key(whole(10, 10**9), 10_000)


@dataclass(frozen=True)
class ValidationSettings:
    toys: int = key(whole(20, 10**6), 500)


@dataclass(frozen=True)
class LimitSettings:
    level: float = key(number("between 0.5 and 1", lambda v: 0.5 < v < 1), 0.95)
    luminosity: float | None = key(_POSITIVE, None)
    luminosity_error: float = key(_RELATIVE, 0.0)
    efficiency_error: float = key(_RELATIVE, 0.0)
    mass_scale_error: float = key(_RELATIVE, 0.0)
    resolution_error: float = key(_RELATIVE, 0.0)


@dataclass(frozen=True)
class Settings:
    events: EventSettings
    features: FeatureSettings
    classifier: ClassifierSettings
    cut: CutSettings
    histogram: HistogramSettings
    search: SearchSettings
    validate: ValidationSettings
    limits: LimitSettings
    define: Mapping[str, str] | None = key(_DEFINITIONS, None)
    skip: tuple[str, ...] = key(
        one_of(OPTIONAL_STEPS) | list_of(one_of(OPTIONAL_STEPS), "a list of such"), (), listed=True
    )
    seed: int = key(whole(0, 2**53), 0)

    def __post_init__(self) -> None:
        if "rank" in self.skip and self.features.use != "all":
            raise InputError("[features] use picks among ranked features, but rank is skipped")


def read_settings(path: Path) -> Settings:
    """The file is data: nothing in it runs."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"an analysis is a TOML file of at most {MAX_BYTES // 2**20} MB")
    try:
        given = tomllib.loads(path.read_text("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not TOML: {str(error)[:200]}") from error
    return checked(Settings, given)
