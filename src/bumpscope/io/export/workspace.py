"""The model of one signal as a pyhf workspace."""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.data.masks import Mask
from bumpscope.errors import needs_extra
from bumpscope.hypotheses.signal_input import Shares
from bumpscope.inference.interpolation import Sample
from bumpscope.inference.portable import Portable, portable
from bumpscope.inference.systematics import Systematics
from bumpscope.io.atomic import atomic_path
from bumpscope.io.export.interpolation import check_interpolation
from bumpscope.io.export.layout import parts, with_own_names
from bumpscope.io.export.result import Export
from bumpscope.io.sources import PathName

# For |α| < 1 pyhf takes a polynomial for a factor's power, which is poor beyond this exponent.
_MILD = 1.5
# A greater exponent would overflow, and so would a few modes that each move further than this.
_GREATEST, _FURTHEST = 150, 40
# Beyond this many entries in a bin, rounding moves the limits of pyhf's NumPy backend.
_NOISY = 2e5


def export_pyhf(
    path: PathName,
    spectrum: Any,
    signal: Any,
    *,
    background: Any = None,
    known: Any = None,
    veto: Mask = None,
    systematics: Systematics | None = None,
    shares: Shares = None,
) -> Export:
    """Write the likelihood that `limits` uses for this signal, as a JSON workspace.

    The parameter `mu` is the yield in units of the result's `unit`, which the measurement's name
    also gives. The background's constraints are its prior, so the data count once.

    >>> import bumpscope as bs
    >>> data = bs.demo_spectrum().restrict(600, 1400)
    >>> exported = bs.export_pyhf("workspace.json", data, bs.Gaussian(900, 0.04))
    """
    model = portable(spectrum, signal, background, systematics, shares, known, veto)
    check_interpolation(model)
    content = workspace(*with_own_names(model, path))
    with (
        needs_extra("export"),
        warnings.catch_warnings(action="ignore", category=DeprecationWarning),
    ):
        import pyhf

        pyhf.schema.validate(content, "workspace.json")
    with atomic_path(path) as scratch:
        scratch.write_text(json.dumps(content), encoding="utf-8")
    noisy = ["at these counts, run pyhf with its jax backend: numerical gradients are noisy"]
    return Export.of("pyhf", [path], model, *(noisy if model.data.max() > _NOISY else []))


def workspace(model: Portable, names: list[str]) -> dict[str, Any]:
    """`names` are those of the modes.

    A mode with large factors has its fit moved from 0 to beyond 1, where pyhf's factors are exact
    powers. It stays there, as the polynomial below could be negative.
    """
    modes, used = model.modes, np.concatenate(model.channels)
    is_linear = modes.is_linear
    steepest = np.abs(modes.exponents[:, used[~is_linear[used]]]).max(axis=1, initial=0)
    room = np.minimum(modes.reaches, np.maximum(_FURTHEST / steepest.clip(_MILD), 1))
    fitted = np.where(steepest > _MILD, 1 + room, 0)
    channels, observations = [], []
    for channel, name, bins in parts(model):
        channels.append({"name": name, "samples": _samples(model, names, channel, bins, fitted)})
        observations.append({"name": name, "data": model.data[bins].tolist()})
    parameters: list[dict[str, Any]] = [{"name": "mu", "bounds": [[0, model.highest]]}]
    for name, at, centre, reach in zip(names, fitted, modes.centres, modes.reaches, strict=True):
        bounds = [[max(at - reach, 1) if at else -reach, at + reach]]
        parameters.append({"name": name, "inits": [at], "auxdata": [at + centre], "bounds": bounds})
    # A workspace has no place for comments but its names.
    warning = "FAILED_MODEL_" if model.goodness.failed else ""
    measurement = {
        "name": f"{warning}yield_in_units_of_{model.unit:.15g}_events",
        "config": {"poi": "mu", "parameters": parameters},
    }
    return {
        "channels": channels,
        "observations": observations,
        "measurements": [measurement],
        "version": "1.0.0",
    }


def _samples(
    model: Portable, names: list[str], channel: int, bins: IntArray, fitted: FloatArray
) -> list[dict[str, Any]]:
    def systematics(sample: Sample, events: FloatArray, scale: Any = 1) -> Iterator[dict[str, Any]]:
        for name, rates, changes in model.effects(sample, channel, bins):
            yield from [_factor(name, *rates)] if any(rates != 1) else []
            yield from [_shape(name, *(events + scale * changes))] if changes.any() else []

    signal, background = model.signal.nominal[0, bins], model.background.nominal[0, bins]
    on_signal = [{"name": "mu", "type": "normfactor", "data": None}]
    on_signal += systematics(model.signal, signal)
    exponents, scale = model.modes.exponents[:, bins], 1
    if model.modes.is_linear[bins[0]]:
        changes = exponents * background
        background = background - fitted @ changes
        on_background = list(map(_shape, names, background + changes, background - changes))
    else:
        exponents = exponents.clip(-_GREATEST, _GREATEST)
        background = background * (scale := np.exp(-fitted @ exponents))
        on_background = list(map(_factor, names, *np.exp([exponents[:, 0], -exponents[:, 0]])))
    on_background += systematics(model.background, background, scale)
    samples = [("signal", signal, on_signal), ("background", background, on_background)]
    for name, events in model.spurious.items():
        samples.append((name, np.zeros(len(bins)), [_shape(name, events[bins], -events[bins])]))
    return [{"name": name, "data": data.tolist(), "modifiers": on} for name, data, on in samples]


def _factor(name: str, up: float, down: float) -> dict[str, Any]:
    return {"name": name, "type": "normsys", "data": {"hi": up, "lo": down}}


def _shape(name: str, up: FloatArray, down: FloatArray) -> dict[str, Any]:
    data = {"hi_data": up.tolist(), "lo_data": down.tolist()}
    return {"name": name, "type": "histosys", "data": data}
