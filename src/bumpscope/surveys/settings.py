"""The settings of each spectrum's search, from those of a survey."""

from collections.abc import Mapping
from typing import Any

from bumpscope.background.masks import windows
from bumpscope.errors import InputError
from bumpscope.names import listing
from bumpscope.surveys.inputs import Collection, matches

# A dict of these must cover every spectrum, since the default would quietly be another search.
_REQUIRED = ("width", "signal", "background")


def by_name(given: Collection, **settings: Any) -> dict[str, dict[str, Any]]:
    """A setting is one for all spectra, or a dict whose keys are names or patterns."""
    own: dict[str, dict[str, Any]] = {name: {} for name in given.spectra}
    for what, setting in settings.items():
        values = _spread(given, what, setting) if isinstance(setting, Mapping) else None
        for name in own:
            own[name][what] = setting if values is None else values.get(name)
    # A veto that misses some spectra is harmless. One that misses all is a mistake.
    asked, used = set(), set()
    for name, channels in given.spectra.items():
        ranges = [(low, high) for low, high in windows(own[name]["veto"], "veto").tolist()]
        own[name]["veto"] = [r for r in ranges if any(c.overlapping(*r).any() for c in channels)]
        asked.update(ranges)
        used.update(own[name]["veto"])
    for low, high in sorted(asked - used):
        raise InputError(f"the veto from {low:g} to {high:g} covers no bin of its spectra")
    return own


def _spread(given: Collection, what: str, setting: Mapping[Any, Any]) -> dict[str, Any]:
    """A spectrum's own name goes before any pattern, and an earlier pattern before a later one."""
    names = dict.fromkeys([*given.spectra, *given.skipped])
    values = {str(key): value for key, value in setting.items()}
    for key in [key for key in values if key not in names]:
        if not (matching := [name for name in names if matches(name, key)]):
            raise InputError(
                f"the {what} is given for {key!r}, and the spectra are {listing(names, 8)}"
            )
        values = dict.fromkeys(matching, values[key]) | values
    if what in _REQUIRED and (lacking := [name for name in given.spectra if name not in values]):
        raise InputError(
            f"the {what} is not given for {listing(lacking, 8)}; the key '*' stands for all others"
        )
    return values
