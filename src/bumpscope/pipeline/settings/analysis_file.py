"""From a TOML file or a dict to `Settings`, or to one line that names the first mistake."""

import json
import tomllib
from collections.abc import Mapping
from dataclasses import is_dataclass
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from bumpscope.errors import InputError, blaming
from bumpscope.pipeline.settings.rules import Rule
from bumpscope.pipeline.settings.tables import Settings

MAX_BYTES = 2**20


def read_toml(path: Path) -> dict[str, Any]:
    """The file is data: nothing in it runs."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"an analysis is a TOML file of at most {MAX_BYTES // 2**20} MB")
    with blaming("it is not TOML", ValueError, RecursionError):
        return tomllib.loads(path.read_text("utf-8-sig"))


def settings_of(given: Mapping[str, Any]) -> Settings:
    return _built(Settings, {"events": {}, "histogram": {}, **given}, ())


def _built(hint: Any, given: Any, keys: tuple[str, ...]) -> Any:
    """The value of that type, for what is `given` under these `keys`."""
    if get_origin(hint) is Annotated:
        return _by_rule(get_args(hint)[1], given, keys)
    if get_origin(hint) is list:
        # One variation or several, of which a bare name is a file.
        listed = given if isinstance(given, list | tuple) else [given]
        tables = ({"files": e} if _is_file(e) else e for e in listed)
        return [_built(get_args(hint)[0], each, keys) for each in tables]
    if not (is_dataclass(hint) or get_origin(hint) is dict):
        return given  # Its table checks it.
    place = f"[{'.'.join(keys)}] " if keys else ""
    if not isinstance(given, Mapping):
        raise InputError(f"{place}must be a table of keys")
    if get_origin(hint) is dict:
        inner = get_args(hint)[1]
        return {n: _built(inner, each, (*keys, repr(n)[1:-1][:80])) for n, each in given.items()}
    hints = get_type_hints(hint, include_extras=True)
    if unknown := sorted(map(str, given.keys() - hints.keys())):
        near = get_close_matches(unknown[0], hints, 1)
        advice = f"did you mean {near[0]}?" if near else f"it takes {', '.join(hints)}"
        raise InputError(f"{place or 'the top level '}has no key {unknown[0][:80]!r}; {advice}")
    values = {name: _built(hints[name], each, (*keys, name)) for name, each in given.items()}
    try:
        return hint(**values)
    except InputError as error:
        raise InputError(f"{place}{error}") from None


def _is_file(given: object) -> bool:
    return isinstance(given, str | PathLike) or hasattr(given, "columns")


def _by_rule(rule: Rule, given: Any, keys: tuple[str, ...]) -> Any:
    if not rule.accepts(given):
        shown = "a table" if isinstance(given, Mapping) else json.dumps(given, default=str)[:80]
        table = f"[{'.'.join(keys[:-1])}] " if keys[:-1] else ""
        raise InputError(f"{table}{keys[-1]} must be {rule.words}; got {shown}")
    return rule.convert(given)
