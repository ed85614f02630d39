"""The settings of each spectrum's search, from those of a survey."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from bumpscope.background.gaussian_process import GaussianProcess
from bumpscope.data.masks import windows
from bumpscope.errors import InputError
from bumpscope.names import electronvolts, label_and_unit, listing, matching
from bumpscope.signals.lines import LineShape
from bumpscope.signals.recipe import Lines
from bumpscope.surveys.inputs import Collection

# A dict of these must cover every spectrum, since the default would quietly be another search.
_REQUIRED = ("width", "signal", "background")


def by_name(given: Collection, **settings: Any) -> dict[str, dict[str, Any]]:
    """A setting is one for all spectra, or a dict whose keys are names or patterns."""
    own: dict[str, dict[str, Any]] = {name: {} for name in given.spectra}
    for what, setting in settings.items():
        values = setting if isinstance(setting, Mapping) else {"*": setting}
        values = {str(key): value for key, value in values.items()}
        for key, names in _shared_out(given, what, list(values)).items():
            if _may_hold_masses(what, values[key]):
                check_one_unit(given, names, what)
            for name in names:
                own[name][what] = values[key]
    # A veto that misses some spectra is harmless. One that misses all is a mistake.
    asked, used = set(), set()
    for name, channels in given.spectra.items():
        if own[name].get("mass_range") is None:
            own[name]["mass_range"] = given.scans.get(name)
        ranges = [(low, high) for low, high in windows(own[name].get("veto"), "veto").tolist()]
        own[name]["veto"] = [r for r in ranges if any(c.overlapping(*r).any() for c in channels)]
        asked.update(ranges)
        used.update(own[name]["veto"])
    for low, high in sorted(asked - used):
        raise InputError(f"the veto from {low:g} to {high:g} covers no bin of its spectra")
    return own


def check_one_unit(given: Collection, names: Iterable[str], what: str) -> None:
    """A mass is a bare number, so it cannot serve spectra that state different units."""
    by_size = {}
    for name in names:
        for unit in (each.unit or label_and_unit(each.label)[1] for each in given.spectra[name]):
            by_size[electronvolts(unit)] = f"{name!r} is in {unit}"
    if len(stated := [text for size, text in by_size.items() if size]) > 1:
        raise InputError(
            f"one {what} cannot serve spectra in different units: {' and '.join(stated)}; "
            "convert them with spectrum.in_unit('GeV'), or by naming a file as FILE,unit=GeV"
        )


def _shared_out(given: Collection, what: str, keys: list[str]) -> dict[str, list[str]]:
    """The spectra of each key. A name goes before any pattern, and an earlier pattern first."""
    names = dict.fromkeys([*given.spectra, *given.skipped])
    left = [name for name in given.spectra if name not in keys]
    found = {key: [key] for key in keys if key in given.spectra}
    for key in (key for key in keys if key not in names):
        if key != "*" and not matching(key, names):
            raise InputError(
                f"the {what} is given for {key!r}, and the spectra are {listing(names, 8)}"
            )
        found[key] = matching(key, left)
        left = sorted({*left} - {*found[key]})
    if what in _REQUIRED and left:
        raise InputError(
            f"the {what} is not given for {listing(left, 8)}; the key '*' stands for all others"
        )
    return found


def _may_hold_masses(what: str, value: Any) -> bool:
    """Shares of the mass, a signal's line shape, which slides, and the default model hold none."""
    if isinstance(value, Lines):
        return value.sigma is not None or _may_hold_masses(what, list(vars(value).values()))
    if isinstance(value, list | tuple | np.ndarray) and what != "background":
        return any(_may_hold_masses(what, each) for each in value)
    if what in ("width", "signal", "shares"):
        return not isinstance(value, Real | LineShape | None)
    return not (value is None or _is_plain(value))


def _is_plain(model: Any) -> bool:
    return isinstance(model, GaussianProcess) and model.sample is None and model.mask is None
