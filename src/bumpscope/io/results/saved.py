"""Results as versioned JSON."""

import json
import math
from pathlib import Path
from typing import Any, TypeVar, cast, get_args, get_origin

import cattrs
import numpy as np

import bumpscope
from bumpscope.background.model import Model
from bumpscope.errors import InputError, blaming, first_line
from bumpscope.io.atomic import atomic_path
from bumpscope.io.results import models
from bumpscope.io.results.provenance import Provenance, record
from bumpscope.io.sources import PathName
from bumpscope.result import Result
from bumpscope.spectrum import Spectrum

# A later version only adds fields, each with a default that is true of the results before it.
FORMAT_VERSION = 3
MAX_SAVED_BYTES = 2**30

Kind = TypeVar("Kind", bound=Result)


def _array(items: Any, hint: Any) -> np.ndarray:
    if not isinstance(items, list):
        raise TypeError("expected a list")
    scalar = get_args(get_args(hint)[1])[0] if get_args(hint) else None
    array = np.array(items, dtype=scalar if scalar in np.sctypeDict.values() else None)
    array.flags.writeable = False
    return array


_converter = cattrs.Converter()
_converter.register_unstructure_hook(Spectrum, Spectrum.to_dict)
_converter.register_structure_hook(Spectrum, lambda fields, _: Spectrum(**fields).clipped())
_converter.register_structure_hook_func(lambda hint: np.ndarray in (hint, get_origin(hint)), _array)
models.register(_converter)


def to_dict(result: Result) -> dict[str, Any]:
    header = {"kind": type(result).__name__, "format_version": FORMAT_VERSION}
    return header | _plain(_converter.unstructure(result))


def from_dict(fields: dict[str, Any], result_type: type[Kind]) -> Kind:
    """The inverse of `to_dict`."""
    return _converter.structure(fields, result_type)


def save(result: Result, path: PathName) -> None:
    provenance = _converter.unstructure(result.provenance or record())
    content = json.dumps(to_dict(result) | {"provenance": provenance})
    with atomic_path(path) as scratch:
        scratch.write_text(content, encoding="utf-8")


def load(path: PathName) -> Result:
    """Read a result that `save`, `--save` or `--json` wrote. The file is data, and never runs.

    >>> import bumpscope as bs
    >>> fit = bs.Dijet(3).fit(bs.demo_spectrum(0).restrict(600, 1400))
    >>> fit.save("fit.json")
    >>> bs.load("fit.json") == fit
    True
    """
    fields = _read(Path(path))
    kind, version = fields["kind"], fields["format_version"]
    if not 1 <= version <= FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}; upgrade bumpscope to read it")
    if (result_type := _result_type(kind)) is None:
        raise InputError(f"{path} holds an unknown kind of result, {kind[:60]!r}")
    try:
        result = from_dict(fields, result_type)
        repr(result)  # Fields of the right types may still contradict each other.
        if fields.get("provenance") is None:
            return result
        return result.with_provenance(_converter.structure(fields["provenance"], Provenance))
    except cattrs.BaseValidationError as error:
        raise InputError(f"{path} is damaged: {cattrs.transform_error(error)[0][:200]}") from error
    except Exception as error:
        raise InputError(f"{path} is damaged: {first_line(error)}") from error


def saved_model(path: PathName) -> Model | None:
    """The tuned model in that file, or None if it holds anything else."""
    try:
        is_model = Path(path).suffix.lower() == ".json" and _read(Path(path))["kind"] == "Model"
    except InputError:
        return None
    return cast(Model, load(path)) if is_model else None


def _read(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"there is no file {path}")
    if path.stat().st_size > MAX_SAVED_BYTES:
        raise InputError(f"{path} is larger than the {MAX_SAVED_BYTES // 2**30} GB of any result")
    with blaming(f"{path} is not a saved result", ValueError, RecursionError):
        fields = json.loads(path.read_bytes())
    match fields:
        case {"kind": str(), "format_version": int()}:
            return fields
    raise InputError(f"{path} is not a saved result: it has no kind and format version")


def _result_type(kind: str) -> type[Result] | None:
    """A public result, which loads on use, or any other that is already defined."""
    for package in (bumpscope, bumpscope.features):
        public = getattr(package, kind) if kind in getattr(package, "__all__", ()) else None
        if isinstance(public, type) and issubclass(public, Result) and public is not Result:
            return public
    defined = Result.__subclasses__()
    for each in defined:
        defined += each.__subclasses__()
    return next((each for each in defined if each.__name__ == kind), None)


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become the strings that `float` reads."""
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind in "biuf" and np.isfinite(value).all():
            return value.tolist()
        value = value.tolist()
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        if {*map(type, value)} == {float} and math.isfinite(sum(value)):
            return list(value)
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value
