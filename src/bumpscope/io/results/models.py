"""A tuned model as plain values: each channel's fit, its frozen form and its known resonances."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from numbers import Real
from typing import Any

import cattrs
import numpy as np

import bumpscope
from bumpscope import kernels
from bumpscope.background.continuum import Continuum
from bumpscope.background.fit import Fit
from bumpscope.background.gp.known import Feature
from bumpscope.background.model import Background, Model
from bumpscope.errors import InputError
from bumpscope.kernels.base import Composite, Product, Sum
from bumpscope.likelihood.basis import Basis
from bumpscope.signals import Signal, Template
from bumpscope.spectrum import Spectrum, as_spectrum


def register(converter: cattrs.Converter) -> None:
    def written(model: Model) -> dict[str, Any]:
        pairs = zip(model.continua, model.declared, strict=True)
        channels = [
            {
                "fit": converter.unstructure(each.fit),
                "form": _plain(each.form),
                "known": _plain(known),
            }
            for each, known in pairs
        ]
        return {"channels": dict(zip(model.names, channels, strict=True))}

    def read(saved: dict[str, Any], _: object) -> Model:
        channels = {}
        for name, each in saved["channels"].items():
            fit, form = converter.structure(each["fit"], Fit), _built(each["form"])
            if not isinstance(form, Background):
                raise TypeError("a form is a background")
            continuum = Continuum.of(fit, form, Basis.fixed(fit.expected))
            channels[name] = Model((continuum,), declared=(_built(each["known"]),))
        return Model.joined(channels)

    converter.register_unstructure_hook(Model, written)
    converter.register_structure_hook(Model, read)


def _settings_type(name: str) -> Any:
    """Only settings of our own are built, and none of those runs what it is given."""
    inner = {
        each.__name__: each for each in (Composite, Product, Sum, Feature, Spectrum, tuple, dict)
    }
    found = getattr(kernels if name in dir(kernels) else bumpscope, name, None)
    is_public = isinstance(found, type) and issubclass(found, Background | kernels.Kernel | Signal)
    return found if is_public else inner.get(name)


def _plain(value: Any) -> Any:
    name, arguments = type(value).__name__, None
    if value is None or isinstance(value, Real | str | np.ndarray):
        return value
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, tuple):
        return {"type": "tuple", "items": list(map(_plain, value))}
    if isinstance(value, Fit):
        return value.expected
    if isinstance(value, Mapping):
        name, arguments = "dict", dict(value)
    elif hasattr(value, "axes"):
        name, arguments = "Spectrum", as_spectrum(value).to_dict()
    elif isinstance(value, Template):
        events = value.shares if value.edges is None else (value.shares, value.edges)
        arguments = {
            "events_per_bin": events,
            "mass": value.mass,
            "signed": value.edges is not None,
        }
    elif is_dataclass(value) and _settings_type(name) is type(value):
        arguments = {each.name: getattr(value, each.name) for each in fields(value) if each.init}
    if arguments is None:
        raise InputError(
            f"a model that holds Python code cannot be saved, and this one holds {value!r:.60}; "
            "give a function as text, and a shape of your own as a Template"
        )
    return {"type": name, "arguments": {key: _plain(each) for key, each in arguments.items()}}


def _built(saved: Any) -> Any:
    match saved:
        case {"type": "tuple", "items": items}:
            return tuple(map(_built, items))
        case {"type": name, "arguments": arguments}:
            return _settings_type(name)(**{key: _built(each) for key, each in arguments.items()})
        case list():
            return list(map(_built, saved))
    return saved
