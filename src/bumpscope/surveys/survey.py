"""The search of many spectra, with one p-value over all of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

import cloudpickle
import numpy as np

from bumpscope.background.channels import Spectra
from bumpscope.errors import InputError
from bumpscope.io.results.saved import from_dict
from bumpscope.io.sources import first_line
from bumpscope.scan.search import search
from bumpscope.scan.search_result import Search
from bumpscope.surveys.events import Categories
from bumpscope.surveys.filling import fill_spectra, step_for
from bumpscope.surveys.inputs import Collection, collected
from bumpscope.surveys.result import Survey, has_failed, ranked
from bumpscope.surveys.sequential import sequential_p
from bumpscope.surveys.settings import by_name
from bumpscope.toys.engine import checked_count, run_grid
from bumpscope.toys.seeds import Seed, named_seed, seed_of
from bumpscope.toys.significance import global_p

# So many of the most significant spectra get every toy, whatever their p-values.
_LEADERS = 3
# Searching this many bins takes about as long as starting a process.
_BINS_PER_PROCESS = 1500


def survey(
    spectra: Any,
    width: Any = None,
    *,
    signal: Any = None,
    background: Any = None,
    known: Any = None,
    veto: Any = None,
    mass_range: Any = None,
    shares: Any = None,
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

    `spectra` is a dict by name, a list, or the names of files, as "many.root:sr/*". With `objects`
    it is a table or files of events: the mass of every two, three and four of the objects is then
    filled in each of `categories`, which are cuts, for the events that pass `select`. Bins are
    `bin_width` × mass wide, by default half the narrowest `width`, or 1%. They start above the
    peak that cuts on pT make, unless you ask for the `whole_range`.

    `width`, `signal`, `background`, `known`, `veto`, `mass_range` and `shares` are those of
    `search`. Each may be a dict by name, whose keys may hold wildcards. The leading spectra get
    `toys` toys, and the others only as many as it takes to see that they do not lead. Without an
    `executor`, the spectra are spread over this machine's cores. A spectrum that cannot be searched
    is listed in `skipped`, with the reason.
    """
    seed, toys = seed_of(rng), checked_count("toys", toys)
    if objects is not None:
        step = step_for(width, signal) if bin_width is None else bin_width
        spectra = fill_spectra(
            spectra, objects, categories, step, whole_range, select=select, weight=weight
        )
    elif categories or select or weight or bin_width or whole_range:
        raise InputError(
            "categories, select, weight, bin_width and whole_range apply to events; "
            "name their objects too"
        )
    given = collected(spectra)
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
        name: _Job(each, settings[name] | {"toys": toys, "rng": named_seed(seed, name)})
        for name, each in given.spectra.items()
    }
    searches: dict[str, Search] = {}
    skipped, waiting = dict(given.skipped), jobs
    while waiting:
        for name, outcome in _outcomes(waiting, seed, executor).items():
            if isinstance(outcome, str):
                skipped[name] = outcome
                searches.pop(name, None)
            else:
                searches[name] = outcome
        # Fresh toys, so that a spectrum gains nothing from the luck that made it a leader.
        waiting = {
            name: replace(jobs[name], is_leader=True)
            for name in ranked(searches)[:_LEADERS]
            if searches[name].significance.toys < toys and not has_failed(searches[name])
        }
    if not searches:
        raise _nothing_searched(replace(given, skipped=skipped))
    return Survey.of(searches, skipped, seed, given.notes)


@dataclass(frozen=True)
class _Job:
    """One spectrum's search. It gives the result as plain data, or the reason why there is none."""

    spectra: Spectra
    settings: Mapping[str, Any]
    is_leader: bool = False

    def __call__(self, _: np.random.Generator, count: int) -> dict[str, Any] | str:
        calibration: Any = global_p if self.is_leader else sequential_p
        try:
            return search(self.spectra, calibration=calibration, **self.settings).to_dict()
        except InputError as error:
            return str(error)
        except Exception as error:  # Hours of other searches must not be lost to it.
            return f"the search stopped with {type(error).__name__}: {first_line(error)}"

    def __reduce__(self) -> tuple[Any, ...]:
        """So that a lambda among the settings reaches any kind of process."""
        return _unpickled, (cloudpickle.dumps(vars(self)),)


def _unpickled(fields: bytes) -> _Job:
    return _Job(**cloudpickle.loads(fields))


def _outcomes(
    jobs: Mapping[str, _Job], seed: int, executor: Executor | None
) -> dict[str, Search | str]:
    names, works = list(jobs), list(jobs.values())
    worth = sum(len(each) for job in works for each in job.spectra) // _BINS_PER_PROCESS
    done = run_grid(works, 1, block=1, rng=seed, executor=executor, unit="spectra", processes=worth)
    return {
        names[index]: each if isinstance(each, str) else from_dict(each, Search)
        for index, each in done
    }


def _nothing_searched(given: Collection) -> InputError:
    if not given.skipped:
        return InputError("expected at least one spectrum to survey; got none")
    name, reason = next(iter(given.skipped.items()))
    return InputError(f"no spectrum can be searched, of {len(given.skipped):,}; {name}: {reason}")
