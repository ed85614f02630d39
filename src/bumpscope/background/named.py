"""Models and line shapes as text, such as `dijet:5,sqrt_s=13600` or `voigt:91.2,0.015,0.027`."""

from __future__ import annotations

import ast
import inspect
import re
from typing import Any

import bumpscope
from bumpscope.background.model import Background
from bumpscope.data.masks import Mask
from bumpscope.errors import InputError, check_choice
from bumpscope.signals import Signal

MODELS = {
    "gp": "GaussianProcess",
    "loggp": "LogGP",
    "dijet": "Dijet",
    "exp-polynomial": "ExpPolynomial",
    "bernstein": "Bernstein",
    "series": "Series",
    "sliding-window": "SlidingWindow",
    "function": "Function",
}
SHAPES = {"gaussian": "Gaussian", "crystal-ball": "CrystalBall", "voigt": "Voigt"}
_MAX_LENGTH = 10_000
_SPELLINGS = {re.sub("-", "", name): name for name in MODELS | SHAPES}
_SPELLINGS["gaussianprocess"] = "gp"
_SETTING = re.compile(r"([^\W\d][\w-]*)\s*=(?!=)\s*(.*)", re.S)
_NUMBERS = re.compile(r"[-+.\deE\s]*\d[-+.\deE\s]*(,.*)?")
_RUN = re.compile(r"([\d.e-]+)x(\d{1,5})")


def names_a_model(text: str) -> bool:
    return _name(text) in MODELS


def model_from_text(text: str, mask: Mask = None) -> Background:
    """`name`, or `name:settings` with the constructor's arguments in order or as `key=value`.

    `0.1x11` is eleven times 0.1, and `0.1x11+0.5x4` goes on with four more. After a function's
    formula, `b=2` starts b at 2 and `b=(0,5)` bounds it.
    """
    check_choice("a model", name := _name(text), MODELS)
    model = getattr(bumpscope, MODELS[name])
    if name != "function":
        return _built(model, text, **({"mask": mask} if mask else {}))
    ordered, named = _settings(text)
    if len(ordered) != 1:
        raise InputError("give one formula, as in 'function:a*exp(-m/b)'")
    bounds = {key: value for key, value in named if isinstance(value, tuple | list)}
    start = {key: value for key, value in named if not isinstance(value, tuple | list)}
    return model(ordered[0], start, bounds, mask)


def names_a_shape(text: str) -> bool:
    return _name(text) in SHAPES or bool(_NUMBERS.fullmatch(text[:_MAX_LENGTH]))


def shape_from_text(text: str) -> Signal:
    """As for a model. Without a name, it is a Gaussian's `mass,width`."""
    text = text if ":" in text or _name(text) in SHAPES else f"gaussian:{text}"
    check_choice("a line shape", name := _name(text), SHAPES)
    return _built(getattr(bumpscope, SHAPES[name]), text)


def _built(kind: Any, text: str, **more: Any) -> Any:
    signature, (ordered, named) = inspect.signature(kind), _settings(text)
    try:
        given = signature.bind(*map(_value, ordered), **dict(named), **more)
        return kind(*given.args, **given.kwargs)
    except TypeError:
        known = ", ".join(signature.parameters)
        raise InputError(
            f"{_name(text)} takes {known}, each at most once; got {text[:80]!r}"
        ) from None


def _settings(text: str) -> tuple[list[str], list[tuple[str, Any]]]:
    """Those given in order, as text, and those given by name."""
    if len(text) > _MAX_LENGTH:
        raise InputError(f"a model is text of at most {_MAX_LENGTH:,} characters")
    ordered, named = [], []
    for item in _items(text.partition(":")[2]):
        if match := _SETTING.fullmatch(item):
            named.append((match[1].replace("-", "_"), _value(match[2])))
        else:
            ordered.append(item)
    return ordered, named


def _name(text: str) -> str:
    typed = text.partition(":")[0].strip()
    return _SPELLINGS.get(re.sub("[-_]", "", typed.lower()), typed)


def _items(settings: str) -> list[str]:
    """A comma inside brackets parts nothing."""
    items, depth = [""], 0
    for character in settings:
        depth += (character in "([") - (character in ")]")
        if character == "," and depth == 0:
            items.append("")
        else:
            items[-1] += character
    return [item.strip() for item in items if item.strip()]


def _value(text: str) -> Any:
    """A number, a list, runs of a number, a word, or a model (in brackets if it has commas)."""
    if names_a_model(inner := text.removeprefix("(").removesuffix(")")):
        return model_from_text(inner)
    try:
        runs = [_RUN.fullmatch(run) for run in text.split("+")]
        if all(runs):
            return [float(run[1]) for run in runs if run for _ in range(int(run[2]))]
        return ast.literal_eval(text)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return text
