"""The line shapes that an analysis file describes, and the bins and ranges that follow."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bumpscope.background.gaussian_process import GaussianProcess
from bumpscope.background.model import Background
from bumpscope.background.named import model_from_text, shape_from_text
from bumpscope.background.preparing import MAX_KNOWN
from bumpscope.errors import InputError
from bumpscope.io.sources import naming
from bumpscope.measurement.parameters import free_names, starting_values
from bumpscope.pipeline.events.samples import Range
from bumpscope.pipeline.settings.tables import MOST_CATEGORIES, SearchSettings, Settings
from bumpscope.signals import Signal
from bumpscope.signals.recipe import Lines

# A known peak reaches this many sigmas, or further while its tail holds this share of it.
_NEAREST, _FURTHEST, _TAIL = 4, 10, 0.002
_PROBED_MASSES = 9
# A line shape needs none to know its mass and width.
_NO_BINS = np.empty(0)


def lines_of(search: SearchSettings, categories: Sequence[int]) -> Lines:
    """For these categories, counted from 1, as channels. A table's last entry serves all others."""

    def by_channel(given: Any) -> Any:
        if isinstance(given, tuple):
            return [by_channel(each) for each in given]
        if isinstance(given, Mapping):
            values = [given[key] for key in sorted(given, key=int)]
            return [values[min(number, len(values)) - 1] for number in categories]
        return given

    return Lines(**{name: by_channel(given) for name, given in search.lines.items()})


def background_of(search: SearchSettings, category: int = 1) -> Background:
    """A saved model's last channel serves all further categories."""
    if isinstance(model := search.background, str):
        return model_from_text(model)
    return model.channels[min(category, len(model.channels)) - 1]


def check_shapes(settings: Settings) -> None:
    """Every model, shape and formula is built once, so that no mistake waits for the training."""
    search, (low, high) = settings.search, settings.histogram.span
    with naming("[search] background"):
        if not isinstance(background_of(search), GaussianProcess):
            if search.template or search.control is True:
                raise InputError("template and control go with the background gp")
        elif search.template and search.control is True:
            raise InputError("it takes a template or a control region, and not both")
        continua = getattr(search.background, "continua", ())
        if any(getattr(each.form, "control", None) is not None for each in continua):
            raise InputError(
                "this model has a control region, which a run's categories cannot share"
            )
    with naming("[search] known"):
        if len(list(map(shape_from_text, search.known))) > MAX_KNOWN:
            raise InputError(f"at most {MAX_KNOWN} resonances can be known")
    with naming("[measure] peaks"):
        peaks = list(map(shape_from_text, settings.measure.peaks))
        for mass, _ in map(_located, peaks):
            if not low < mass < high:
                raise InputError(f"{mass:g} lies outside the range, {low:g} to {high:g}")
    with naming("[measure]"):
        free_names(settings.measure.free or None, [starting_values(p, _NO_BINS) for p in peaks])
    with naming("[search]"):
        list(_scanned_widths(settings, default=0.01))


def narrowest_width(settings: Settings, simulated: float) -> float:
    """The least sigma / mass that the bins must resolve. `simulated` stands in for no width."""
    peaks = map(shape_from_text, (*settings.search.known, *settings.measure.peaks))
    return min([*_scanned_widths(settings, simulated), *(_located(each)[1] for each in peaks)])


def resonant_ranges(search: SearchSettings) -> tuple[Range, ...]:
    """The vetoes and the known peaks, whose events need not be like the continuum's."""
    return (*search.veto, *(_extent(shape_from_text(each)) for each in search.known))


def _scanned_widths(settings: Settings, default: float) -> Iterator[float]:
    categories = range(1, MOST_CATEGORIES + 1)
    lines = lines_of(settings.search, categories)
    if not lines.has_width:
        lines = replace(lines, width=min(default, 0.5))
    span = settings.histogram.span
    ranges = np.clip(settings.search.ranges or [span], *span)
    for family in lines.families(len(categories), lambda given, _: given):
        for mass in np.geomspace(ranges[:, 0], ranges[:, 1], _PROBED_MASSES).ravel().tolist():
            yield from (_located(each)[1] for each in family.at(mass))


def _located(shape: Signal) -> Range:
    return shape.locate(_NO_BINS)


def _extent(shape: Signal) -> Range:
    mass, width = _located(shape)
    edges = mass * (1 + width * np.arange(-_FURTHEST, _FURTHEST + 1))
    shares = shape.in_bins(edges)
    below = np.append(0, np.cumsum(shares)) / shares.sum()
    low, high = edges[below < _TAIL][-1], edges[below > 1 - _TAIL][0]
    return min(low, mass * (1 - _NEAREST * width)), max(high, mass * (1 + _NEAREST * width))
