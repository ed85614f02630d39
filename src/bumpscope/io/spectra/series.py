"""A spectrum as a file gives it, before anything is decided, and the choice among several."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.errors import InputError
from bumpscope.names import listing, words


class NotASpectrumError(InputError):
    """The file seems to list events instead."""


@dataclass(frozen=True)
class RawSeries:
    """Values against mass, in the file's order.

    `low` or `high` is None where the file gives only the other, and both where it gives `centres`.
    `title` describes the values, `axis` the mass. `blank` marks the bins that have no value, and
    `faults` says by row why one cannot be read, which matters only if it is used. A format may fix
    the mass `per` which it gives events, and the `capacity` of a bin. `flow` lies beyond the ends.
    No fit uses the bins marked as `vetoed`.
    """

    values: FloatArray
    low: FloatArray | None = None
    high: FloatArray | None = None
    centres: FloatArray | None = None
    variances: FloatArray | None = None
    blank: BoolArray | None = None
    title: str = ""
    axis: str = ""
    notes: tuple[str, ...] = ()
    faults: Mapping[int, str] = field(default_factory=dict)
    per: float | None = None
    capacity: float = np.inf
    flow: tuple[float, float] = (0, 0)
    vetoed: BoolArray | None = None


@dataclass(frozen=True)
class Entry:
    """One of the spectra in a file, read on demand. Slashes in `name` part tables or folders."""

    name: str
    load: Callable[[], RawSeries]
    alias: str = ""
    default: bool = False
    #: False for an object that is no spectrum, which only its own name picks.
    listed: bool = True

    @classmethod
    def refused(cls, name: str, error: InputError, alias: str = "", listed: bool = True) -> "Entry":
        def load() -> RawSeries:
            raise error

        return cls(name, load, alias, listed=listed)


def pick(entries: Sequence[Entry], *keys: str | int | None) -> tuple[Entry, tuple[str, ...]]:
    """The one entry that the keys select, and a note if that took a decision."""
    given = [str(key) for key in keys if key is not None]
    others, entries = ([e for e in entries if e.listed == listed] for listed in (False, True))
    endings = tuple(f"/{key.strip('/')}" for key in given)
    if not any(f"/{each.name}".endswith(endings) for each in entries):
        for other in others:
            if f"/{other.name}".endswith(endings) or not entries:
                return other, ()
    if not entries:
        raise InputError("it holds no one-dimensional spectrum")
    several = len(entries) > 1
    for key in given:
        if not (matching := _matching(entries, key)):
            raise InputError(f"it has no {key!r}; choose one of {_names(entries)}")
        entries = matching
    if len(entries) > 1 and len(defaults := [each for each in entries if each.default]) == 1:
        entries = defaults
    if len(entries) > 1:
        raise InputError(
            f"it holds {len(entries)} spectra{f' that match {given[-1]!r}' if given else ''}; "
            f"choose one with --column: {_names(entries)}"
        )
    (entry,) = entries
    decided = several and entry.name != "/".join(given)
    return entry, (f"Read {entry.name!r}; --column chooses another.",) if decided else ()


def told_apart(groups: Sequence[tuple[Sequence[Entry], Sequence[str]]]) -> list[Entry]:
    """Data, fit and signal may share a name, and differ only in the qualifiers of their group."""
    repeats = Counter(entry.name for entries, _ in groups for entry in entries)
    shared = Counter(each for _, qualifiers in groups for each in set(qualifiers))
    named = []
    for number, (entries, qualifiers) in enumerate(groups, 1):
        own = ", ".join(each for each in qualifiers if shared[each] < len(groups)) or number
        named += [
            replace(e, name=f"{e.name} ({own})") if repeats[e.name] > 1 else e for e in entries
        ]
    return named


def combined_variances(errors: Sequence[tuple[str, FloatArray]]) -> FloatArray | None:
    """The variances that labelled errors give. A systematic error is not a bin's own scatter.

    An error is NaN in the bins that lack it. Each bin takes the best kind of error that it has.
    """

    def labelled(*stems: str) -> list[int]:
        return [
            at
            for at, (label, _) in enumerate(errors)
            if any(word.startswith(stems) for word in words(label))
        ]

    systematic, statistical = labelled("sys", "lumi"), labelled("stat", "poisson")
    pure = [at for at in statistical if at not in systematic]
    others = [at for at in range(len(errors)) if at not in systematic]
    variances = None
    for chosen in filter(None, (others, statistical, pure)):
        sizes = np.array([errors[at][1] for at in chosen])
        sums = np.nansum(sizes**2, axis=0)
        variances = sums if variances is None else np.where(np.isnan(sizes).all(0), variances, sums)
    return variances


def graph_series(x: FloatArray, y: FloatArray, errors: Iterable[FloatArray]) -> RawSeries:
    """`errors` go left, right, down and up. Those in x, if there are any, give the bins' edges."""
    below, above, down, up = map(np.abs, errors)
    low, high = (x - below, x + above) if (below + above).all() else (None, None)
    return RawSeries(y, low, high, x, ((down + up) / 2) ** 2)


def _matching(entries: Sequence[Entry], key: str) -> list[Entry]:
    """By the strictest rule that matches any: the name, its parts, the number, whole words."""
    folded, phrase = key.lower().strip("/"), " ".join(words(key))
    rules: list[Callable[[int, Entry], bool]] = [
        lambda _, entry: key == entry.name,
        lambda _, entry: f"/{key}/" in f"/{entry.name}/",
        lambda _, entry: f"/{folded}/" in f"/{entry.name}/{entry.alias}/".lower(),
        lambda number, _: key == str(number),
        lambda _, entry: not key.isdigit() and f" {phrase} " in f" {' '.join(words(entry.name))} ",
        lambda _, entry: not key.isdigit() and f" {phrase} " in f" {' '.join(words(entry.alias))} ",
    ]
    for rule in rules:
        if found := [entry for number, entry in enumerate(entries, 1) if rule(number, entry)]:
            return found
    return []


def _names(entries: Sequence[Entry]) -> str:
    return listing(entry.name for entry in entries)
