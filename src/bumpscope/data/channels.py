"""Channels as a user gives them: one histogram, or a list or dict with one for each channel."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import product, repeat
from numbers import Real
from types import SimpleNamespace
from typing import Any

import numpy as np

from bumpscope.data.masks import windows
from bumpscope.errors import InputError
from bumpscope.spectrum import Spectrum, as_data, as_spectrum


class Spectra(tuple[Spectrum, ...]):
    """The checked spectra of one analysis, which remember the `names` of their channels."""

    names: Sequence[str]

    @classmethod
    def of(cls, spectra: Iterable[Spectrum], names: Iterable[str]) -> Spectra:
        channels = cls(spectra)
        channels.names = list(names)
        return channels

    def replaced(self, spectra: Iterable[Spectrum]) -> Spectra:
        """Other spectra under the same names."""
        return Spectra.of(spectra, self.names)


def as_spectra(given: Any, veto: Any = None) -> Spectra:
    """`veto` is a (low, high) range or a list of them, or a dict of those by channel."""
    by_name = {str(name): each for name, each in veto.items()} if isinstance(veto, Mapping) else {}
    ranges = [] if isinstance(veto, Mapping) else windows(veto, "veto").tolist()
    if isinstance(given, Spectra) and not (ranges or by_name):
        return given
    channels, checked = named(given), []
    if set(by_name) - set(channels):
        raise InputError(f"the channels are {list(channels)}; the vetoes are for {list(by_name)}")
    for name, histogram in channels.items():
        with naming(name):
            own = as_spectra(histogram, by_name[name])[0] if name in by_name else histogram
            checked.append(as_spectrum(own))
    for low, high in ranges:
        # A veto that misses one channel is harmless. One that misses all is a mistake.
        hit = [index for index, each in enumerate(checked) if each.overlapping(low, high).any()]
        for index in hit or [0]:
            checked[index] = checked[index].veto(low, high)
    return Spectra.of(as_data(checked), channels)


def named(histograms: Any) -> dict[str, Any]:
    """Each channel's histogram by its name. A lone histogram has none."""
    if isinstance(histograms, Spectra):
        return dict(zip(histograms.names, histograms, strict=True))
    if isinstance(histograms := by_category(histograms), Mapping):
        channels = {str(name): each for name, each in histograms.items()}
        if len(channels) < len(histograms):
            raise InputError(f"the channels' names must differ as text; got {list(histograms)}")
    elif _is_collection(histograms):
        channels = {f"channel {number}": each for number, each in enumerate(histograms, 1)}
    else:
        return {"": histograms}
    if not channels:
        raise InputError("expected at least one channel; got none")
    return channels


def by_category(given: Any) -> Any:
    """A UHI histogram of a mass and categories as a dict by category, and anything else as it is.

    With several axes of categories, the names are like "ee/tagged".
    """
    axes = given.axes if hasattr(given, "variances") and hasattr(given, "axes") else ()
    masses = [at for at, axis in enumerate(axes) if not axis.traits.discrete]
    if len(axes) < 2 or len(masses) != 1:
        return given
    # A ROOT file's axes, like hist's, give their categories by position.
    others = ([str(axis[at]) for at in range(len(axis))] for axis in axes if axis.traits.discrete)
    mass = axes[masses[0]]
    rows = (
        repeat(None) if each is None else np.moveaxis(each, masses[0], -1).reshape(-1, len(mass))
        for each in (given.values(), given.variances())
    )
    return {
        "/".join(names): SimpleNamespace(
            axes=[mass], kind=given.kind, values=lambda v=values: v, variances=lambda v=errors: v
        )
        for names, values, errors in zip(product(*others), *rows, strict=False)
    }


def in_order(histograms: Any, given: Any, what: str) -> Any:
    """A dict by channel as a list in the order of the channels, and anything else as it is."""
    if not isinstance(given, Mapping):
        return given
    names, by_name = list(named(histograms)), {str(name): each for name, each in given.items()}
    if names == [""]:
        raise InputError(f"a dict of {what}s needs a dict of channels; got one histogram")
    if sorted(names) != sorted(map(str, given)):
        raise InputError(f"the channels are {names}; the {what}s are {list(given)}")
    return [by_name[name] for name in names]


def by_channel(histograms: Any, others: Any, what: str) -> list[tuple[str, Any, Any]]:
    """(name, histogram, other) for each channel. `others` is a list, a dict, or one for all."""
    channels, others = named(histograms), in_order(histograms, others, what)
    is_listed = isinstance(others, list | tuple | np.ndarray) and list(channels) != [""]
    if is_listed and len(channels) == 1:  # Its events per bin need no list around them.
        is_listed = len(others) == 1 and not isinstance(others[0], Real)
    if not is_listed:
        others = [others] * len(channels)
    elif len(others) != len(channels):
        raise InputError(f"{len(channels)} channels need one {what} each; got {len(others)}")
    return list(zip(channels, channels.values(), others, strict=True))


@contextmanager
def naming(channel: str) -> Iterator[None]:
    """Put the channel's name before a message about bad input."""
    try:
        yield
    except InputError as error:
        if not channel:
            raise
        raise InputError(f"{channel}: {error}") from error


def _is_collection(histograms: Any) -> bool:
    """Rather than NumPy's tuple of values and edges."""
    if not isinstance(histograms, tuple):
        return isinstance(histograms, list)
    return all(
        hasattr(each, "axes")
        or (isinstance(each, tuple) and not any(isinstance(part, Real) for part in each))
        for each in histograms
    )
