"""Whether each category gains from the events that fail the cuts, as its control region."""

from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.background.gaussian_process import GaussianProcess
from bumpscope.errors import InputError
from bumpscope.hypotheses.signal_input import scanned_signals
from bumpscope.inference.limits_result import Limits
from bumpscope.inference.upper_limits import limits
from bumpscope.pipeline.events.reading import Arrays
from bumpscope.pipeline.fits import Problem
from bumpscope.pipeline.selection import Selection
from bumpscope.pipeline.settings.shapes import background_of
from bumpscope.pipeline.settings.tables import SearchSettings
from bumpscope.pipeline.store import Store

# So many of the scanned signals stand for all.
_SIGNALS = 30
# A gain is judged blind, for a level ratio of the two regions. A real ratio costs about this much.
_LEAST_GAIN = 1.1


def with_controls(selection: Selection, given: SearchSettings, store: Store) -> Selection:
    """The selection, in which only the categories that should fit a control region keep theirs."""
    categories, gains = selection.categories, [None] * len(selection.categories)
    is_possible = isinstance(background_of(given), GaussianProcess) and not given.template
    is_wanted = selection.decorrelated if given.control == "auto" else given.control
    if selection.failing and is_possible and is_wanted:
        failing = Problem.merged(selection, given, selection.failing)
        alike = replace(selection, turn_on=None)  # The gains take both regions to have one shape.
        own = [Problem.categories(alike, given, n) for n in range(1, len(categories) + 1)]
        sizes = [((e.high - e.low) / categories[-1].low, e.signal_share) for e in categories]
        gains = store.step("control", expected_gains, failing, own, sizes)["gains"].tolist()
    used = (e is not None and (given.control is True or e > _LEAST_GAIN) for e in gains)
    chosen = (
        replace(each, control=each.control if is_used else None, control_gain=gain)
        for each, gain, is_used in zip(categories, gains, used, strict=True)
    )
    return replace(selection, categories=tuple(chosen))


def expected_gains(
    failing: Problem, categories: list[Problem], sizes: list[tuple[float, float]]
) -> Arrays:
    """For each category, the expected limit without a control region over that with one.

    No event that passes a cut is looked at. A category and its control region are each a smooth fit
    of the `failing` events, times their `sizes`. The gain is a mean over the scan.
    """
    (whole,) = failing.spectra

    @cache
    def smooth() -> FloatArray:
        """A kink may pass for a peak, so the fit keeps any that it finds."""
        return failing.model()["background"].fit(whole).total * whole.usable

    def gain(problem: Problem, size: tuple[float, float]) -> float:
        data, control = (whole.with_values(each * smooth(), whole.weights) for each in size)
        signals = scanned_signals([data], problem.signal(), (), problem.given.ranges or None)
        signals = signals[:: max(len(signals) // _SIGNALS, 1)]
        starts = failing.starts, [problem.starts[0] | {"control": control}]
        models = (replace(problem, starts=each).model()["background"] for each in starts)
        without, within = (_with_spurious(limits(data, signals, background=e)) for e in models)
        return float(np.exp(np.nanmean(np.log(without / within))))

    gains = np.zeros(len(categories))
    for index, pair in enumerate(zip(categories, sizes, strict=True)):
        with suppress(InputError):  # Too few events fail for a fit.
            gains[index] = gain(*pair)
    return {"gains": gains}


def _with_spurious(found: Limits) -> FloatArray:
    """The expected limits, with the signal that is fitted where there is none as a further error.

    A kink that is too faint for a category to find would otherwise cost nothing. One place is
    enough for a false alarm, so the greatest such signal counts, in units of its error.
    """
    expected = found.expected[:, 2]
    return expected * np.hypot(1, 1.96 * np.nanmax(np.abs(found.observed / expected - 1)))
