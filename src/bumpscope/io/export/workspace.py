"""The model of one signal as a pyhf workspace."""

from __future__ import annotations

import json
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.data.masks import Mask
from bumpscope.errors import needs_extra
from bumpscope.hypotheses.signal_input import Shares
from bumpscope.inference.systematics import Systematics
from bumpscope.inputs import Backgrounds, Histograms, Known, Shape
from bumpscope.io.atomic import atomic_path
from bumpscope.io.export.layout import Channel, Process, laid_out
from bumpscope.io.export.portable import Portable, portable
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
    spectrum: Histograms,
    signal: Shape,
    *,
    background: Backgrounds = None,
    known: Known = None,
    veto: Mask = None,
    systematics: Systematics | None = None,
    shares: Shares = None,
) -> Export:
    """Write the likelihood that `limits` uses for this signal, as a JSON workspace.

    The parameter `mu` is the yield in units of the result's `unit`, which the measurement's name
    also gives. The background's constraints are its prior, so the data count once.

    `signal`, `background` and the other keywords are those of `extract`.

    >>> import bumpscope as bs
    >>> data = bs.demo_spectrum().restrict(600, 1400)
    >>> exported = bs.export_pyhf("workspace.json", data, bs.Gaussian(900, 0.04))
    """
    model = portable(spectrum, signal, background, systematics, shares, known, veto)
    content = workspace(model, *laid_out(model, path, has_shape_factors=True))
    with (
        needs_extra("export"),
        warnings.catch_warnings(action="ignore", category=DeprecationWarning),
    ):
        import pyhf

        pyhf.schema.validate(content, "workspace.json")
    with atomic_path(path) as scratch:
        scratch.write_text(json.dumps(content), encoding="utf-8")
    noisy = ["at these counts, run pyhf with its jax backend: numerical gradients are noisy"]
    notes = *model.export.notes, *(noisy if model.data.max() > _NOISY else [])
    return replace(model.export, target="pyhf", files=(str(path),), notes=notes)


def workspace(model: Portable, names: list[str], channels: list[Channel]) -> dict[str, Any]:
    """`names` are those of the modes.

    A mode with large factors has its fit moved from 0 to beyond 1, where pyhf's factors are exact
    powers. It stays there, as the polynomial below could be negative.
    """
    modes, processes = model.modes, [each for *_, own in channels for each in own]
    factors = [p.exponents for p in processes if p.exponents is not None and not p.is_linear]
    steepest = np.abs(np.hstack([0 * modes.exponents, *factors])).max(axis=1)
    room = np.minimum(modes.reaches, np.maximum(_FURTHEST / steepest.clip(_MILD), 1))
    fitted = np.where(steepest > _MILD, 1 + room, 0)
    parameters: list[dict[str, Any]] = [{"name": "mu", "bounds": [[0, model.highest]]}]
    for name, at, centre, reach in zip(names, fitted, modes.centres, modes.reaches, strict=True):
        bounds = [[max(at - reach, 1) if at else -reach, at + reach]]
        parameters.append({"name": name, "inits": [at], "auxdata": [at + centre], "bounds": bounds})
    # A workspace has no place for comments but its names.
    warning = "FAILED_MODEL_" if model.export.goodness and model.export.goodness.failed else ""
    measurement = {
        "name": f"{warning}yield_in_units_of_{model.export.unit:.15g}_events",
        "config": {"poi": "mu", "parameters": parameters},
    }
    return {
        "channels": [
            {"name": name, "samples": [_sample(each, names, fitted) for each in own]}
            for name, _, own in channels
        ],
        "observations": [{"name": name, "data": data.tolist()} for name, data, _ in channels],
        "measurements": [measurement],
        "version": "1.0.0",
    }


def _sample(process: Process, names: list[str], fitted: FloatArray) -> dict[str, Any]:
    modifiers: list[dict[str, Any]] = []
    if process.name == "signal":
        modifiers = [{"name": "mu", "type": "normfactor", "data": None}]
    elif process.exponents is None and not process.free:
        modifiers = [_shape(process.name, process.events, -process.events)]
        process = process.scaled(np.zeros(1))
    elif process.exponents is not None and process.is_linear:
        changes = process.exponents * process.events
        process = replace(process, events=process.events - fitted @ changes)
        modifiers = list(map(_shape, names, process.events + changes, process.events - changes))
    elif process.exponents is not None:
        exponents = process.exponents[:, 0].clip(-_GREATEST, _GREATEST)
        process = process.scaled(np.exp(-fitted @ exponents))
        modifiers = list(map(_factor, names, np.exp(exponents), np.exp(-exponents)))
    for name, (rates, changes) in process.effects.items():
        modifiers += [_factor(name, *rates)] if any(rates != 1) else []
        modifiers += [_shape(name, *(process.events + changes))] if changes.any() else []
    if process.free:
        modifiers.append({"name": process.free, "type": "shapefactor", "data": None})
    return {"name": process.name, "data": process.events.tolist(), "modifiers": modifiers}


def _factor(name: str, up: float, down: float) -> dict[str, Any]:
    return {"name": name, "type": "normsys", "data": {"hi": up, "lo": down}}


def _shape(name: str, up: FloatArray, down: FloatArray) -> dict[str, Any]:
    data = {"hi_data": up.tolist(), "lo_data": down.tolist()}
    return {"name": name, "type": "histosys", "data": data}
