"""The search of many spectra, with one p-value over all of them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any, TypeAlias

import cloudpickle
import numpy as np

from bumpscope.data.masks import Mask
from bumpscope.errors import InputError, first_line
from bumpscope.hypotheses.signal_input import Shares
from bumpscope.inputs import Backgrounds, Histogram, Histograms, Item, Known, Signals, Widths
from bumpscope.io.results.saved import from_dict
from bumpscope.io.sources import Sources
from bumpscope.io.spectra.bins import Range
from bumpscope.scan.search import search
from bumpscope.scan.search_result import Search
from bumpscope.surveys.events import Categories
from bumpscope.surveys.filling import fill_spectra, step_for
from bumpscope.surveys.inputs import Collection, collected
from bumpscope.surveys.result import Survey, has_failed, ranked
from bumpscope.surveys.sequential import sequential_p
from bumpscope.surveys.settings import by_name, check_one_unit
from bumpscope.toys.engine import checked_count, run_grid
from bumpscope.toys.seeds import Seed, named_seed, seed_of

#: One setting for all spectra, or a dict whose keys are their names or patterns.
BySpectrum: TypeAlias = Item | Mapping[str, Item]

# So many of the most significant spectra get every toy, whatever their p-values.
_LEADERS = 3
# Searching this many bins takes about as long as starting a process.
_BINS_PER_PROCESS = 1500


def survey(
    spectra: Mapping[str, Histograms] | Iterable[Histograms] | Histogram | Sources | Collection,
    width: BySpectrum[Widths] = None,
    *,
    signal: BySpectrum[Signals] = None,
    background: BySpectrum[Backgrounds] = None,
    known: BySpectrum[Known] = None,
    veto: BySpectrum[Mask] = None,
    mass_range: BySpectrum[Mask] = None,
    shares: BySpectrum[Shares] = None,
    range: Range | None = None,
    objects: Sequence[str] | None = None,
    categories: Categories = (),
    select: str | None = None,
    weight: str | None = None,
    bin_width: float | None = None,
    whole_range: bool = False,
    toys: int = 10_000,
    rng: Seed = None,
    executor: Executor | None = None,
) -> Survey:
    """`search` each spectrum, rank them, and give the greatest excess a p-value over all of them.

    `spectra` is a dict by name, a list, a `hist` with a category axis, or the names of files, as
    "many.root:sr/*". Only the bins inside `range`, which is (low, high), are kept.

    With `objects` it is a table or files of events: the mass of every two, three and four of the
    objects is then filled in each of `categories`, which are cuts, for the events that pass
    `select`. Bins are `bin_width` × mass wide, by default half the narrowest `width`, or 1%. They
    start above the peak that cuts on pT make, or below a resonance such as the Z, unless you give
    a `range` or ask for the `whole_range`.

    `width`, `signal`, `background`, `known`, `veto`, `mass_range` and `shares` are those of
    `search`. Each may be a dict by name, whose keys may hold wildcards. The leading spectra get
    `toys` toys, and the others only as many as it takes to see that they do not lead. Without an
    `executor`, the spectra are spread over this machine's cores. A spectrum that cannot be searched
    is listed in `skipped`, with the reason.

    `weight` is each event's, as in `histogram_events`.

    >>> import bumpscope as bs
    >>> spectra = {"quiet": bs.demo_spectrum(0, rng=1), "loud": bs.demo_spectrum(600, rng=2)}
    >>> bs.survey(spectra, 0.04, range=(600, 1400), toys=200, rng=0).names[0]
    'loud'
    """
    seed, toys = seed_of(rng), checked_count("toys", toys)
    events: dict[str, Any] = {"categories": categories, "select": select, "weight": weight}
    events |= {"bin_width": bin_width, "whole_range": whole_range}
    given = gathered(spectra, objects, (width, signal), events, range=range)
    settings = by_name(
        given,
        width=width,
        signal=signal,
        background=background,
        known=known,
        veto=veto,
        mass_range=mass_range,
        shares=shares,
    )
    jobs = {
        name: settings[name] | {"spectrum": each, "toys": toys, "rng": named_seed(seed, name)}
        for name, each in given.spectra.items()
    }
    searches: dict[str, Search] = {}
    skipped = dict(given.skipped)
    waiting = {name: job | {"calibration": sequential_p} for name, job in jobs.items()}
    while waiting:
        for name, outcome in _outcomes(waiting, seed, executor).items():
            if isinstance(outcome, str):
                skipped[name] = outcome
                searches.pop(name, None)
            else:
                searches[name] = outcome
        # Fresh toys, so that a spectrum gains nothing from the luck that made it a leader.
        waiting = {
            name: jobs[name]
            for name in ranked(searches)[:_LEADERS]
            if searches[name].significance.toys < toys and not has_failed(searches[name])
        }
    if not searches:
        for name, reason in skipped.items():
            raise InputError(f"no spectrum can be searched, of {len(skipped):,}; {name}: {reason}")
        raise InputError("expected at least one spectrum to survey; got none")
    return Survey.of(searches, skipped, seed, given.notes)


def gathered(
    given: Any,
    objects: Sequence[str] | None,
    signals: Any,
    events: dict[str, Any],
    range: Range | None = None,
    decimal: str | None = None,
    **reading: Any,
) -> Collection:
    """The spectra, read as `reading` says, or filled as `events` says in bins to suit `signals`."""
    if objects is not None:
        for name in (name for name in reading if reading[name]):
            raise InputError(f"--{name} applies to spectra; for events, give --bin-width")
        step = step_for(signals) if (step := events.pop("bin_width")) is None else step
        return fill_spectra(given, objects, step=step, range=range, decimal=decimal, **events)
    if any(events.values()):
        raise InputError(
            "categories, select, weight, bin_width and whole_range apply to events; "
            "name their objects too"
        )
    found = collected(given, range, decimal=decimal, **reading)
    if range is not None or np.ndim(reading.get("rebin", 0)):
        check_one_unit(found, found.spectra, "range" if range else "list of edges")
    return found


def _searched(pickled: bytes, _: np.random.Generator, count: int) -> dict[str, Any] | str:
    """One spectrum's search as plain data, or the reason why there is none."""
    try:
        return search(**cloudpickle.loads(pickled)).to_dict()
    except InputError as error:
        return str(error)
    except Exception as error:  # Hours of other searches must not be lost to it.
        return f"the search stopped with {type(error).__name__}: {first_line(error)}"


def _outcomes(
    jobs: Mapping[str, dict[str, Any]], seed: int, executor: Executor | None
) -> dict[str, Search | str]:
    """A job is the keywords of `search`. Through cloudpickle, a lambda reaches any process."""
    names, works = list(jobs), [partial(_searched, cloudpickle.dumps(job)) for job in jobs.values()]
    worth = sum(len(each) for job in jobs.values() for each in job["spectrum"]) // _BINS_PER_PROCESS
    done = run_grid(works, 1, block=1, rng=seed, executor=executor, unit="spectra", processes=worth)
    return {
        names[index]: each if isinstance(each, str) else from_dict(each, Search)
        for index, each in done
    }
