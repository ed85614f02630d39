"""The outcome of a survey."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import bdtrc, log_ndtr

from bumpscope.errors import InputError
from bumpscope.names import listing
from bumpscope.result import Result
from bumpscope.scan.search_result import Search
from bumpscope.summary import Summary, Table, describe_events
from bumpscope.surveys.trials import over_all
from bumpscope.toys.significance import Significance

_ROWS = 50
_THREE_SIGMA = 0.00135


def has_failed(found: Search) -> bool:
    return bool(found.goodness and found.goodness.failed)


def ranked(searches: Mapping[str, Search]) -> list[str]:
    """The most significant first, and after all others those whose model has failed."""

    def place(name: str) -> tuple[bool, float, float, str]:
        found = searches[name]
        return has_failed(found), found.significance.log_p, -found.local_z, name

    return sorted(searches, key=place)


@dataclass(frozen=True, repr=False, eq=False)
class Survey(Result):
    """The `searches` by name, and their `names` from the most significant down.

    `global_p` is the probability that the backgrounds alone give, in any of the spectra, an excess
    as significant as the first one's. Each search's own `global_p` covers its spectrum alone. A
    spectrum whose model has `failed` claims nothing and comes last. `skipped` gives the reason for
    each one that could not be searched.
    """

    names: tuple[str, ...]
    global_p: float
    global_p_error: float
    global_z: float
    significance: Significance
    searches: dict[str, Search]
    skipped: dict[str, str]
    seed: int
    notes: tuple[str, ...]

    @classmethod
    def of(
        cls,
        searches: Mapping[str, Search],
        skipped: Mapping[str, str],
        seed: int,
        notes: Sequence[str] = (),
    ) -> Survey:
        searches = {name: _below_local(found) for name, found in searches.items()}
        names = ranked(searches)
        return cls(
            **_over_all(searches[names[0]], len(names)).figures,
            names=tuple(names),
            searches={name: searches[name] for name in names},
            skipped=dict(sorted(skipped.items())),
            seed=seed,
            notes=tuple(notes),
        )

    @property
    def failed(self) -> list[str]:
        """The spectra that their model does not describe."""
        return [name for name in self.names if has_failed(self.searches[name])]

    @property
    def sound(self) -> tuple[str, ...]:
        """The `names` without those that have `failed`."""
        return self.names[: len(self.names) - len(self.failed)]

    def over_all(self, name: str) -> Significance:
        """Of that spectrum's greatest excess, allowing for all the spectra."""
        if name not in self.searches:
            reason = self.skipped.get(name, f"the spectra are {listing(self.names, 8)}")
            raise InputError(f"{name!r} was not searched: {reason}")
        return _over_all(self.searches[name], len(self.names))

    def summary(self) -> Summary:
        sound, toys = self.sound, [each.significance for each in self.searches.values()]
        facts = {
            "spectra searched": f"{len(self.names):,}",
            "significance over all spectra": self.significance.describe_z(),
            "p over all spectra": self.significance.describe_p(),
        }
        notes = list(self.notes)
        for level in (0.1, 0.01):
            count = sum(self.searches[name].global_p < level for name in sound)
            expected = describe_events(level * len(sound))
            facts[f"spectra with p < {level}"] = f"{count:,}, where chance gives {expected}"
            if bdtrc(count - 1, len(sound), level) < _THREE_SIGMA:
                notes.append(
                    "More spectra have a small p-value than chance gives for independent ones. "
                    "They may share a signal or a fluctuation, or have features that are too faint "
                    "for the model, which make p-values too small."
                )
        facts["toys"] = f"{sum(each.toys + each.tail_toys for each in toys):,} (seed {self.seed})"
        if len(sound) > _ROWS:
            notes.append(f"The table has the first {_ROWS} spectra; a saved result has them all.")
        for name in sound[:1]:
            notes += [f"{name}: {note}" for note in self.searches[name].summary().notes]
        failures = [(name, str(self.searches[name].goodness)) for name in self.failed]
        tables = [
            self._ranking(sound[:_ROWS]),
            Table("Spectra whose model failed", ("spectrum", "goodness of fit"), failures),
            Table("Spectra not searched", ("spectrum", "reason"), list(self.skipped.items())),
        ]
        tables = [table for table in tables if table.rows]
        return Summary("Survey of spectra", self._verdict(), facts, tables, notes)

    def _verdict(self) -> str:
        sentences = [self._leader()] if self.sound else []
        if failed := len(self.failed):
            sentences.append(
                f"The model failed on {_spectra(failed)}, from which no discovery can be quoted; "
                "a signal of another shape could be the cause."
            )
        if self.skipped:
            sentences.append(f"{_spectra(len(self.skipped))} could not be searched.")
        return " ".join(sentences)

    def _leader(self) -> str:
        found, among = self.searches[name := self.names[0]], _spectra(len(self.names))
        where = f"in {name} at {_mass(found)}"
        own = f"{found.local_z:.1f}σ local, {found.significance.describe_z()} in its spectrum"
        sizes = f"{own}, {self.significance.describe_z()} over the {among}"
        if self.global_p < _THREE_SIGMA:
            verdict = f"There is a significant excess {where}: {sizes}."
            if others := sum(self.over_all(each).p < _THREE_SIGMA for each in self.sound[1:]):
                verdict += f" Another {_spectra(others)} reached 3σ as well."
        elif found.significance.is_unresolved:
            verdict = f"The excess {where} exceeds every toy: {sizes}. More toys would tell more."
        elif self.global_p < 0.05:
            verdict = f"There is an excess {where}, but it is below 3σ over all: {sizes}."
        else:
            verdict = (
                f"There is no significant excess in the {among}. The greatest is {where}, {own}; "
                f"the backgrounds alone give as much {self.global_p:.0%} of the time."
            )
        return verdict

    def _ranking(self, names: Sequence[str]) -> Table:
        header = ["", "spectrum", "range", "mass", "width", "local", "p in its spectrum"]
        header += ["over all", "p of the fit", "explained nearly as well by"]
        rows = [
            [
                str(place),
                name,
                _range(found := self.searches[name]),
                _mass(found),
                f"{found.width:.2%}",
                f"{found.local_z:.1f}σ",
                found.significance.describe_p(),
                self.over_all(name).describe_z(),
                f"{found.goodness.p_value:.2g}" if found.goodness else "",
                found.rival,
            ]
            for place, name in enumerate(names, 1)
        ]
        shown = None if any(row[-1] for row in rows) else -1
        return Table("Ranking", header[:shown], [row[:shown] for row in rows])


def _over_all(found: Search, spectra: int) -> Significance:
    """A failed model has p = 1, and is still a trial: it could have passed, and been first."""
    own = found.significance
    if has_failed(found):
        own = replace(own, p=1.0, log_p=0.0, error=0.0, is_bound=False)
    return over_all(own, spectra)


def _below_local(found: Search) -> Search:
    """Trials can only lower a significance, whatever bound the far tail gives."""
    if found.global_z <= max(found.local_z, 0):
        return found
    own = found.significance.with_log_p(float(log_ndtr(-found.local_z)), error=0.0, is_bound=False)
    return replace(found, **replace(own, z=found.local_z).figures)


def _range(found: Search) -> str:
    """The masses that were scanned."""
    edges = np.concatenate([fit.spectrum.edges for fit in found.backgrounds])
    spans = found.ranges or [(edges.min(), edges.max())]
    return ", ".join(f"{float(f'{low:.4g}'):g} to {float(f'{high:.4g}'):g}" for low, high in spans)


def _mass(found: Search) -> str:
    return f"{float(f'{found.mass:.5g}'):,.10g} {found.background.spectrum.unit}".strip()


def _spectra(count: int) -> str:
    return f"{count:,} spectr{'um' if count == 1 else 'a'}"
