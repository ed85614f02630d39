"""From a TOML file or a dict to `Settings`, or to one line that names the first mistake."""

import json
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import fields
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import cattrs
from cattrs.gen import make_dict_structure_fn, override

from bumpscope.errors import InputError
from bumpscope.pipeline.settings.tables import Settings, VariationSettings
from bumpscope.style import PlotStyle

MAX_BYTES = 2**20

_converter = cattrs.Converter(forbid_extra_keys=True)


def _by_rule(value: Any, hint: Any) -> Any:
    rule = get_args(hint)[1]
    if not rule.accepts(value):
        shown = "a table" if isinstance(value, Mapping) else json.dumps(value, default=str)[:80]
        raise InputError(f"must be {rule.words}; got {shown}")
    if isinstance(value, list | tuple):
        return tuple(value)
    return (value,) if rule.several else value


def _variations(value: Any, _: Any) -> list[VariationSettings]:
    """One or several, of which a bare name is a file."""
    listed = value if isinstance(value, list | tuple) else [value]
    tables = [{"files": each} if isinstance(each, str) else each for each in listed]
    return [_converter.structure(each, VariationSettings) for each in tables]


_converter.register_structure_hook_func(lambda hint: get_origin(hint) is Annotated, _by_rule)
_converter.register_structure_hook_func(lambda hint: hint == list[VariationSettings], _variations)
# A style checks its own values, which must reach it as they were typed.
_as_typed: dict[str, Any] = {
    each.name: override(struct_hook=lambda value, _: value) for each in fields(PlotStyle)
}
_converter.register_structure_hook(
    PlotStyle, make_dict_structure_fn(PlotStyle, _converter, **_as_typed)
)


def read_settings(path: Path) -> Settings:
    """The file is data: nothing in it runs."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"an analysis is a TOML file of at most {MAX_BYTES // 2**20} MB")
    try:
        given = tomllib.loads(path.read_text("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not TOML: {str(error)[:200]}") from error
    return settings_of(given)


def settings_of(given: Mapping[str, Any]) -> Settings:
    try:
        return _converter.structure({"events": {}, "histogram": {}, **given}, Settings)
    except cattrs.BaseValidationError as error:
        raise InputError(_first_mistake(error, given, [])) from None


def _first_mistake(error: BaseException, given: Any, keys: list[str]) -> str:
    """`error` arose in the value `given`, to which `keys` lead."""
    table = f"[{'.'.join(keys)}]" if keys else "the top level"
    if isinstance(error, cattrs.ForbiddenExtraKeysError):
        known = [each.name for each in fields(error.cl)]
        return f"{table} {_unknown(min(map(str, error.extra_fields)), known)}"
    if not isinstance(error, InputError) and not isinstance(given, Mapping | list | tuple):
        return f"{table} must be a table of keys"
    if isinstance(error, cattrs.ClassValidationError | cattrs.IterableValidationError):
        placed, loose = error.group_exceptions()
        if loose:
            # An unknown key comes first, since it may be a required one misspelt.
            return _first_mistake(loose[0], given, keys) if keys else _at_top(loose[0], given)
        inner, note = placed[0]
        key = getattr(note, "name", None) or vars(note)["index"]
        if isinstance(inner, KeyError):
            return f"{table} needs {key}"
        value = given.get(key, {}) if isinstance(given, Mapping) else given
        if isinstance(inner, InputError):
            return f"{table} {key} {inner}" if keys else f"{key} {inner}"
        return _first_mistake(inner, value, [*keys, repr(key)[1:-1][:80]])
    return f"{table} {error if isinstance(error, InputError) else 'must be a table of keys'}"


def _at_top(error: BaseException, given: Any) -> str:
    return str(error) if isinstance(error, InputError) else _first_mistake(error, given, [])


def _unknown(name: str, known: Collection[str]) -> str:
    near = get_close_matches(name, list(known), 1)
    hint = f"did you mean {near[0]}?" if near else f"it takes {', '.join(known)}"
    return f"has no key {name[:80]!r}; {hint}"
