"""Results as versioned JSON."""

import json
import math
from os import PathLike
from pathlib import Path
from typing import Any, get_args, get_origin

import cattrs
import numpy as np

import bumpscope
from bumpscope.errors import InputError
from bumpscope.io.atomic import atomic_path
from bumpscope.result import Result
from bumpscope.spectrum import Spectrum

FORMAT_VERSION = 1

_converter = cattrs.Converter()
_converter.register_unstructure_hook(Spectrum, Spectrum.to_dict)
_converter.register_structure_hook(Spectrum, lambda fields, _: Spectrum(**fields))
_converter.register_structure_hook_func(
    lambda hint: get_origin(hint) is np.ndarray,
    lambda items, hint: np.array(items, dtype=get_args(get_args(hint)[1])[0]),
)


def to_dict(result: Result) -> dict[str, Any]:
    header = {"kind": type(result).__name__, "format_version": FORMAT_VERSION}
    return header | _plain(_converter.unstructure(result))


def save(result: Result, path: str | PathLike[str]) -> None:
    with atomic_path(path) as scratch:
        scratch.write_text(json.dumps(to_dict(result)), encoding="utf-8")


def load(path: str | PathLike[str]) -> Result:
    """Read a result that `save` wrote."""
    try:
        fields = json.loads(Path(path).read_bytes())
        kind, version = fields["kind"], fields["format_version"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a saved bumpscope result") from error
    if version != FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}; upgrade bumpscope to read it")
    result_type = getattr(bumpscope, kind, None) or getattr(bumpscope.features, kind, None)
    if not (isinstance(result_type, type) and issubclass(result_type, Result)):
        raise InputError(f"{path} holds an unknown kind of result, {kind!r}")
    return _converter.structure(fields, result_type)


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become the strings that `float` reads."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value
