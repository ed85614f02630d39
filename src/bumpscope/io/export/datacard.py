"""The model of one signal as a Combine datacard, with its shapes in a ROOT file."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import uproot

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.data.masks import Mask
from bumpscope.errors import InputError
from bumpscope.hypotheses.signal_input import Shares
from bumpscope.inference.portable import Portable, portable
from bumpscope.inference.systematics import Systematics
from bumpscope.io.atomic import atomic_path
from bumpscope.io.export.interpolation import check_interpolation
from bumpscope.io.export.layout import parts, with_own_names
from bumpscope.io.export.result import Export
from bumpscope.io.sources import PathName, Source
from bumpscope.io.spectra.formats.root import open_root

_RULE = "-" * 40
# With the nuisances at the ends of Combine's range, ±7, a product of greater factors overflows.
# Only bins that are all but empty have them.
_GREATEST_EXPONENTS = 100
# Combine holds templates in single precision, and cannot take one that is 0 there.
_FEWEST_EVENTS = 1e-30


@dataclass
class _Process:
    """A column of the card: its nominal shape, each nuisance's entry, and their (up, down)."""

    channel: str
    name: str
    events: FloatArray
    entries: dict[str, str] = field(default_factory=dict)
    shapes: dict[str, FloatArray] = field(default_factory=dict)

    def vary(self, name: str, rates: FloatArray, changes: FloatArray) -> None:
        up, down = rates
        self.entries[name] = f"{up:.8g}" if np.isclose(up * down, 1) else f"{down:.8g}/{up:.8g}"
        if changes.any():
            self.entries[name] = "1"
            self.shapes[name] = rates[:, None] * (self.events + changes).clip(_FEWEST_EVENTS)


def export_combine(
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
    """Write the likelihood that `limits` uses for this signal: a card, and its .shapes.root.

    Combine's `r` is the yield in units of the result's `unit`. The background's constraints are
    its prior, so the data count once.

    >>> import bumpscope as bs
    >>> data = bs.demo_spectrum().restrict(600, 1400)
    >>> exported = bs.export_combine("card.txt", data, bs.Gaussian(900, 0.04))
    """
    card, shapes = Path(path), shapes_path(path)
    model = portable(spectrum, signal, background, systematics, shares, known, veto)
    if model.signal.nominal.min() < 0:
        raise InputError(
            "a datacard's templates cannot be negative, and this signal has a dip; "
            "export it for pyhf"
        )
    check_interpolation(model)
    (model, modes), data, processes = with_own_names(model, card), {}, []
    for channel, name, bins in parts(model):
        data[name] = model.data[bins]
        signal = _Process(name, "signal", model.signal.nominal[0, bins])
        background = _background(model, modes, name, bins)
        for process, sample in ((signal, model.signal), (background, model.background)):
            for effect in model.effects(sample, channel, bins):
                process.vary(*effect)
        added = [signal, *(_Process(name, n, e[bins]) for n, e in model.spurious.items())]
        processes += [*(each for each in added if each.events.sum() > _FEWEST_EVENTS), background]
    with atomic_path(card) as text, atomic_path(shapes) as root:
        text.write_text(_card(model, data, processes, shapes.name), encoding="utf-8")
        with uproot.recreate(root) as file:
            for name, events in _histograms(data, processes).items():
                file[name] = events, np.arange(len(events) + 1.0)
    return Export.of("Combine", (card, shapes), model)


def shapes_path(card: PathName) -> Path:
    """The ROOT file that belongs to a card. Only one that this card wrote may be there already."""
    if not re.fullmatch(r"[\w.+-]+", name := Path(card).name, re.ASCII) or name.endswith(".root"):
        raise InputError(
            f"a datacard needs a plain name such as card.txt, to name its ROOT file; got {name!r}"
        )
    shapes = Path(card).with_suffix(".shapes.root")  # text2workspace.py writes card.root.
    if shapes.exists() and not _wrote(Path(card), shapes):
        raise InputError(
            f"the shapes of {card} would replace {shapes}; give the card another name, "
            "or move that file"
        )
    return shapes


def _wrote(card: Path, shapes: Path) -> bool:
    if not (card.is_file() and f"shapes * * {shapes.name} ".encode() in card.read_bytes()):
        return False
    with suppress(InputError), open_root(Source(shapes)) as file:
        return all(name.startswith("channel_") for name in file)
    return False


def _background(model: Portable, names: list[str], channel: str, bins: IntArray) -> _Process:
    """A card's constraints are centred on 0, so its nominal background is the prior's mean."""
    modes, fitted = model.modes, model.background.nominal[0, bins].clip(_FEWEST_EVENTS)
    exponents = modes.exponents[:, bins]
    if not modes.is_linear[bins[0]]:
        exponents = exponents / max(np.abs(exponents).sum() / _GREATEST_EXPONENTS, 1)
        factors = {n: f"{each:.8g}" for n, each in zip(names, np.exp(exponents[:, 0]), strict=True)}
        return _Process(channel, "background", fitted * np.exp(modes.centres @ exponents), factors)
    process = _Process(channel, "background", fitted * (1 + modes.centres @ exponents))
    # The templates lie one fitted error away, and the card's entry scales that to the prior's.
    for name, exponent, spread in zip(names, exponents, modes.spreads, strict=True):
        process.entries[name] = f"{1 / spread:.8g}"
        process.shapes[name] = process.events + np.outer([1, -1], fitted * exponent * spread)
    return process


def _histograms(data: dict[str, FloatArray], processes: list[_Process]) -> dict[str, FloatArray]:
    named = {f"{channel}/data_obs": events for channel, events in data.items()}
    for each in processes:
        named[stem := f"{each.channel}/{each.name}"] = each.events
        for name, (up, down) in each.shapes.items():
            named |= {f"{stem}_{name}Down": down, f"{stem}_{name}Up": up}
    return named


def _card(
    model: Portable, data: dict[str, FloatArray], processes: list[_Process], root_name: str
) -> str:
    numbers = {name: n for n, name in enumerate(["signal", "background", *model.spurious])}
    table = [
        ["bin", "", *(each.channel for each in processes)],
        ["process", "", *(each.name for each in processes)],
        ["process", "", *(str(numbers[each.name]) for each in processes)],
        ["rate", "", *("-1" for _ in processes)],
    ]
    for name in dict.fromkeys(name for each in processes for name in each.entries):
        shaped = [name in each.shapes for each in processes if name in each.entries]
        kind = "lnN" if not any(shaped) else "shape" if all(shaped) else "shape?"
        table.append([name, kind, *(each.entries.get(name, "-") for each in processes)])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    rows = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
    spurious = [each for each in processes if each.name in model.spurious]
    fit = f"chi2/ndf = {model.goodness.chi2:.1f}/{model.goodness.ndf:.1f}"
    warning = f"# The model failed: it does not describe the data ({fit}). Quote no result from it."
    lines = [
        *([warning] if model.goodness.failed else []),
        f"# r = 1 is a yield of {model.unit:.15g} events; run with --rMax {model.highest:g}",
        "imax *",
        "jmax *",
        "kmax *",
        _RULE,
        f"shapes * * {root_name} $CHANNEL/$PROCESS $CHANNEL/$PROCESS_$SYSTEMATIC",
        _RULE,
        " ".join(["bin", *data]),
        " ".join(["observation", *(f"{events.sum():.10g}" for events in data.values())]),
        _RULE,
        *rows[:4],
        _RULE,
        *rows[4:],
        *(f"{p.name} rateParam {p.channel} {p.name} 0 [-7,7]" for p in spurious),
        *(f"{name} param 0 1" for name in model.spurious),
        # Without this, Combine drops a template's change of normalisation where that is below
        # 0.1%, which freezes a well-measured background. The threshold -1 adds no parameter.
        "* autoMCStats -1 0 2",
    ]
    return "\n".join(lines) + "\n"
