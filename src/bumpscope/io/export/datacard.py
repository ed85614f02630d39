"""The model of one signal as a Combine datacard, with its shapes in a ROOT file."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.inference.portable import Portable, portable
from bumpscope.inference.systematics import Systematics
from bumpscope.io.atomic import atomic_path
from bumpscope.io.export.result import Export
from bumpscope.io.sources import PathName

_RULE = "-" * 40


@dataclass
class _Process:
    """A column of the card: its nominal shape, each nuisance's entry, and their (down, up)."""

    channel: int
    name: str
    events: FloatArray
    entries: dict[str, float] = field(default_factory=dict)
    shapes: dict[str, FloatArray] = field(default_factory=dict)


def export_combine(
    path: PathName,
    spectrum: Any,
    signal: Any,
    *,
    background: Any = None,
    systematics: Systematics | None = None,
    shares: Sequence[float] | None = None,
) -> Export:
    """Write the likelihood that `limits` uses for this signal: a card, and a .root file beside it.

    Combine's `r` is the yield in units of the result's `unit`. The background's constraints are
    its prior, so the data count once.
    """
    import uproot

    card, shapes = Path(path), shapes_path(path)
    model = portable(spectrum, signal, background, systematics, shares)
    processes = _processes(model)
    with atomic_path(card) as text, atomic_path(shapes) as root:
        text.write_text(_card(model, processes, shapes.name), encoding="utf-8")
        with uproot.recreate(root) as file:
            for name, events in _histograms(model, processes).items():
                file[name] = events, np.arange(len(events) + 1.0)
    files, notes = (str(card), str(shapes)), tuple(model.notes)
    return Export("Combine", files, model.unit, model.observed, model.expected, notes)


def shapes_path(card: PathName) -> Path:
    """The ROOT file that belongs to a card."""
    if not re.fullmatch(r"[\w.+-]+", name := Path(card).name, re.ASCII) or name.endswith(".root"):
        raise InputError(
            f"a datacard needs a plain name such as card.txt, to name its ROOT file; got {name!r}"
        )
    return Path(card).with_suffix(".root")


def _processes(model: Portable) -> list[_Process]:
    modes, processes = model.modes, []
    # A card's constraints are centred on 0, so its nominal background is the prior's mean.
    prior = model.background * np.exp(modes.centres @ modes.exponents)
    for channel, bins in enumerate(model.channels):
        signal = _Process(channel, "signal", model.signal[bins])
        for each in model.variations:
            if channel in each.channels:
                signal.entries[each.name] = each.factor
                if each.shapes is not None:
                    signal.shapes[each.name] = each.shapes[:, bins]
        background = _Process(channel, "background", prior[bins])
        # The templates lie one fitted error away, and the card's entry scales that to the prior's.
        for name, exponent, spread in zip(modes.names, modes.exponents, modes.spreads, strict=True):
            background.entries[name] = 1 / spread
            background.shapes[name] = prior[bins] * np.exp(
                np.outer([-1, 1], exponent[bins] * spread)
            )
        others = [_Process(channel, n, e[bins]) for n, e in (model.peaks | model.spurious).items()]
        processes += [each for each in (signal, background, *others) if each.events.sum() > 0]
    return processes


def _histograms(model: Portable, processes: list[_Process]) -> dict[str, FloatArray]:
    named = {f"{_bin(c)}/data_obs": model.data[bins] for c, bins in enumerate(model.channels)}
    for each in processes:
        named[stem := f"{_bin(each.channel)}/{each.name}"] = each.events
        for name, (down, up) in each.shapes.items():
            named |= {f"{stem}_{name}Down": down, f"{stem}_{name}Up": up}
    return named


def _card(model: Portable, processes: list[_Process], root_name: str) -> str:
    numbers = {
        name: n for n, name in enumerate(["signal", "background", *model.peaks, *model.spurious])
    }
    table = [
        ["bin", "", *(_bin(each.channel) for each in processes)],
        ["process", "", *(each.name for each in processes)],
        ["process", "", *(str(numbers[each.name]) for each in processes)],
        ["rate", "", *("-1" for _ in processes)],
    ]
    kinds = {each.name: "lnN" if each.shapes is None else "shape" for each in model.variations}
    for name, kind in (kinds | dict.fromkeys(model.modes.names, "shapeN")).items():
        entries = (f"{p.entries[name]:.8g}" if name in p.entries else "-" for p in processes)
        table.append([name, kind, *entries])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    rows = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
    factors = []
    for each in processes:
        if each.name in model.peaks | model.spurious:
            start = "1 [-2,4]" if each.name in model.peaks else "0 [-7,7]"
            factors.append(f"{each.name} rateParam {_bin(each.channel)} {each.name} {start}")
    channels = range(len(model.channels))
    lines = [
        f"# r = 1 is a yield of {model.unit:.15g} events; run with --rMax {model.highest:g}",
        "imax *",
        "jmax *",
        "kmax *",
        _RULE,
        f"shapes * * {root_name} $CHANNEL/$PROCESS $CHANNEL/$PROCESS_$SYSTEMATIC",
        _RULE,
        " ".join(["bin", *map(_bin, channels)]),
        " ".join(["observation", *("-1" for _ in channels)]),
        _RULE,
        *rows[:4],
        _RULE,
        *rows[4:],
        *factors,
        *(f"{name} param 0 1" for name in model.spurious),
    ]
    return "\n".join(lines) + "\n"


def _bin(channel: int) -> str:
    return f"channel_{channel + 1}"
