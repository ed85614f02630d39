"""The names, channels and processes that a model has in pyhf and in Combine alike."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.background.gaussian_process import GaussianProcess
from bumpscope.errors import InputError
from bumpscope.inference.interpolation import Sample
from bumpscope.io.export.portable import Portable
from bumpscope.io.sources import PathName


@dataclass(frozen=True, eq=False)
class Process:
    """Its `effects` are each systematic's rates (2,) and changes (2, bins), up and down.

    Any modes multiply it by exp(α · `exponents`), or to first order if it `is_linear`. It may have
    a `free` factor for each bin, by this name.
    """

    name: str
    events: FloatArray
    effects: dict[str, tuple[FloatArray, FloatArray]] = field(default_factory=dict)
    exponents: FloatArray | None = None
    is_linear: bool = False
    free: str = ""

    def scaled(self, factors: FloatArray) -> Process:
        effects = {name: (rates, each * factors) for name, (rates, each) in self.effects.items()}
        return replace(self, events=self.events * factors, effects=effects)


#: A name, the data, and the processes. Any but "signal", "background" and "peaks" is spurious.
Channel = tuple[str, FloatArray, list[Process]]


def laid_out(
    model: Portable, path: PathName, has_shape_factors: bool
) -> tuple[list[str], list[Channel]]:
    """The names of the modes, and the channels that are written.

    In joined models, nuisances of one name are one, and no two files share a background. So all
    but the systematics carry a tag of this file and its data.

    Templates add up, and would drive a bin negative whose background may change much. Such a bin
    is a channel of its own, in which the modes are factors. Each bin with a control region is a
    channel too, in a program that has no free factor for each bin of a shape.
    """
    for name in model.names:
        if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) or name in ("mu", "r"):
            raise InputError(
                "to be exported, a variation needs a name of letters, digits and underscores, and "
                f"not mu or r, which are the signal strength; got {name!r}"
            )
    tag = hashlib.sha256(Path(path).name.encode() + model.data.tobytes()).hexdigest()[:8]
    channels: list[Channel] = []
    for number, used in enumerate(model.channels):
        stem, form = f"channel_{number + 1}", model.branch.tuned.continua[number].form
        control = isinstance(form, GaussianProcess) and form.control is not None
        is_joined = model.modes.is_linear[used] & (has_shape_factors or not control)
        parts = [(stem, used[is_joined])] if is_joined.any() else []
        parts += [(f"{stem}_bin_{at - used[0]:05}", np.array([at])) for at in used[~is_joined]]
        for name, bins in parts:
            signal = _process("signal", model.signal, model.names, number, bins)
            background = _process("background", model.background, model.names, number, bins)
            exponents, is_linear = model.modes.exponents[:, bins], model.modes.is_linear[bins[0]]
            processes = [signal, replace(background, exponents=exponents, is_linear=is_linear)]
            processes += [Process(f"{n}_{tag}", each[bins]) for n, each in model.spurious.items()]
            channel = name, model.data[bins], processes
            channels += _with_control(model, number, bins, channel, tag) if control else [channel]
    return [f"{name}_{tag}" for name in model.modes.names], channels


def _process(name: str, sample: Sample, names: list[str], channel: int, bins: IntArray) -> Process:
    effects, none = {}, np.zeros((2, *sample.nominal.shape))
    for column, source in enumerate(names, 1):
        rates = sample.rates[:, 0, column, channel]
        if (changes := sample.changes.get(column, none)[:, 0, bins]).any() or any(rates != 1):
            effects[source] = rates, changes
    return Process(name, sample.nominal[0, bins], effects)


def _with_control(
    model: Portable, number: int, bins: IntArray, profiled: Channel, tag: str
) -> Iterator[Channel]:
    """The two regions of a likelihood from which the control region's means were `profiled` out.

    Where the control region's sparse bins lean on a smooth fit, a third channel has those entries.
    """
    (name, data, (signal, background, *spurious)), tuned = profiled, model.branch.tuned
    continuum, own = tuned.continua[number], bins - tuned.bins[number].start
    control, free = continuum.control, f"mean_{name}_{tag}"
    assert control is not None
    assert background.exponents is not None
    assert isinstance(continuum.form, GaussianProcess)
    weights, kept = control.plain.weights[own], control.kept[own]
    entries = 1 / (model.branch.likelihood.inverse_weights[bins] * weights)
    whole = background.scaled(kept * entries)
    events = np.maximum(whole.events - control.padding[own] / weights, whole.events / 1000)
    peaks = sum((each.expected[bins] for each in (*tuned.known, *model.branch.peaks)), 0 * kept)
    share = 1 / (1 + kept * peaks.clip(0) / control.plain.truth[own])
    exponents = (
        background.exponents * whole.events / events / (1 + (control.factors[own] - 1) * share)
    )
    whole = replace(whole, events=events, exponents=exponents)
    signal = signal.scaled(entries)
    processes = [signal, replace(whole.scaled(share), free=free)]
    processes += [replace(whole.scaled(1 - share), name="peaks")] if peaks.any() else []
    processes += [each.scaled(kept * entries) for each in spurious]
    yield name, data * entries * kept / (1 + control.rho[own]), processes

    spectrum, region = continuum.fit.spectrum, control.region
    sample = continuum.form.sample_for(spectrum)
    leakage = continuum.form.leakage_in(spectrum)
    counted = np.array([sample.values(), region.events, leakage]) * sample.usable / sample.weights
    total = [region.events, region.events, region.leakage] / (region.events * region.dispersions)
    for suffix, part in (("control", counted), ("smoothed_control", total - counted)):
        # Errors that were widened for the data's scatter are so in every region.
        seen, means, leaked = (part * spectrum.weights)[:, own].clip(0) / weights
        if means.max() > 1e-6:
            continued = Process("background", means.clip(1e-9), free=free)
            yield f"{name}_{suffix}", seen, [signal.scaled(leaked * weights), continued]
