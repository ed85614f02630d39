"""Checking a table of TOML values against a dataclass whose fields say what they accept."""

import json
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from difflib import get_close_matches
from typing import Any, TypeVar

from bumpscope.errors import InputError

Section = TypeVar("Section")


@dataclass(frozen=True)
class Kind:
    """The values that a key accepts, in words and as a test."""

    words: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Kind") -> "Kind":
        return Kind(
            f"{self.words}, or {other.words}", lambda v: self.accepts(v) or other.accepts(v)
        )


def number(words: str, test: Callable[[float], bool] = math.isfinite) -> Kind:
    return Kind(words, lambda v: isinstance(v, int | float) and not isinstance(v, bool) and test(v))


def whole(least: int, most: int) -> Kind:
    words = f"a whole number from {least} to {most:,}"
    return number(words, lambda v: isinstance(v, int) and least <= v <= most)


def one_of(choices: Collection[str]) -> Kind:
    words = " or ".join(map(json.dumps, choices))
    return Kind(words, lambda v: isinstance(v, str) and v in choices)


def list_of(kind: Kind, words: str, test: Callable[[Any], bool] = lambda _: True) -> Kind:
    return Kind(
        words, lambda v: isinstance(v, list | tuple) and all(map(kind.accepts, v)) and test(v)
    )


FLAG = Kind("true or false", lambda v: isinstance(v, bool))
TEXT = Kind("text in quotes", lambda v: isinstance(v, str) and bool(v.strip()))


def key(kind: Kind, default: Any = MISSING, listed: bool = False) -> Any:
    """A field. With `listed`, one value stands for a list of one."""
    return field(default=default, metadata={"kind": kind, "listed": listed})


def checked(section: type[Section], given: Any, where: str = "") -> Section:
    """Fields that are dataclasses are tables of their own. Lists become tuples."""
    assert is_dataclass(section)
    if not isinstance(given, Mapping):
        raise InputError(f"{where} must be a table of keys; got {_shown(given)}")
    known = {each.name: each for each in fields(section)}
    for name in given:
        if name not in known:
            raise InputError(_unknown(str(name), known, where))
    values: dict[str, Any] = {}
    for name, each in known.items():
        place, kind = f"{where} {name}".strip(), each.metadata.get("kind")
        if kind is None:
            assert isinstance(each.type, type)
            values[name] = checked(each.type, given.get(name, {}), f"[{name}]")
        elif name in given:
            if not kind.accepts(value := given[name]):
                raise InputError(f"{place} must be {kind.words}; got {_shown(value)}")
            if isinstance(value, list | tuple):
                value = tuple(value)
            elif each.metadata["listed"]:
                value = (value,)
            values[name] = value
        elif each.default is MISSING:
            raise InputError(f"{place} is missing; give {kind.words}")
    return section(**values)


def _unknown(name: str, known: Collection[str], where: str) -> str:
    near = get_close_matches(name, list(known), 1)
    hint = f"did you mean {near[0]}?" if near else f"it takes {', '.join(known)}"
    return f"{where or 'the top level'} has no key {name[:80]!r}; {hint}"


def _shown(value: Any) -> str:
    """As TOML spells it, near enough."""
    return "a table" if isinstance(value, Mapping) else json.dumps(value, default=str)[:80]
