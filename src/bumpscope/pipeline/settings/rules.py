"""What a setting accepts, in words and as a test."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Rule:
    """`convert` gives a value that it accepts the form in which the settings hold it."""

    words: str
    accepts: Callable[[Any], bool]
    convert: Callable[[Any], Any] = lambda v: tuple(v) if isinstance(v, list) else v

    def __or__(self, other: Rule) -> Rule:
        return Rule(
            f"{self.words}, or {other.words}", lambda v: self.accepts(v) or other.accepts(v)
        )

    def listed(self, words: str, test: Callable[[Any], bool] = lambda _: True) -> Rule:
        return Rule(
            words, lambda v: isinstance(v, list | tuple) and all(map(self.accepts, v)) and test(v)
        )

    def or_several(self) -> Rule:
        """One value stands for a list of one."""
        either = self | self.listed("a list of such")
        return replace(either, convert=lambda v: tuple(v) if isinstance(v, list | tuple) else (v,))


def number(
    words: str, test: Callable[[float], bool] = lambda v: abs(v) < sys.float_info.max
) -> Rule:
    return Rule(words, lambda v: isinstance(v, int | float) and not isinstance(v, bool) and test(v))


def whole(least: int, most: int) -> Rule:
    words = f"a whole number from {least} to {most:,}"
    return number(words, lambda v: isinstance(v, int) and least <= v <= most)


def one_of(choices: Collection[str]) -> Rule:
    words = " or ".join(map(json.dumps, choices))
    return Rule(words, lambda v: isinstance(v, str) and v in choices)
