"""The model of one signal as a Combine datacard, with its shapes in a ROOT file."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import uproot

from bumpscope.arrays import FloatArray
from bumpscope.data.masks import Mask
from bumpscope.errors import InputError
from bumpscope.hypotheses.signal_input import Shares
from bumpscope.inference.systematics import Systematics
from bumpscope.inputs import Backgrounds, Histograms, Known, Shape
from bumpscope.io.atomic import atomic_path
from bumpscope.io.export.layout import Process, laid_out
from bumpscope.io.export.portable import Modes, Portable, portable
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
class _Column:
    """Of the card: its nominal shape, each nuisance's entry, and their shapes (up, down)."""

    channel: str
    name: str
    events: FloatArray
    free: str
    entries: dict[str, str] = field(default_factory=dict)
    shapes: dict[str, FloatArray] = field(default_factory=dict)


def export_combine(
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
    """Write the likelihood that `limits` uses for this signal: a card, and its .shapes.root.

    Combine's `r` is the yield in units of the result's `unit`. The background's constraints are
    its prior, so the data count once.

    `signal`, `background` and the other keywords are those of `extract`.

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
    modes, channels = laid_out(model, card, has_shape_factors=False)
    data = {name: events for name, events, _ in channels}
    processes = [
        _column(name, each, model.modes, modes)
        for name, _, own in channels
        for each in own
        if each.name == "background" or each.events.sum() > _FEWEST_EVENTS
    ]
    with atomic_path(card) as text, atomic_path(shapes) as root:
        text.write_text(_card(model, data, processes, shapes.name), encoding="utf-8")
        with uproot.recreate(root) as file:
            for name, events in _histograms(data, processes).items():
                file[name] = events, np.arange(len(events) + 1.0)
    return replace(model.export, target="Combine", files=(str(card), str(shapes)))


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


def _column(channel: str, process: Process, modes: Modes, names: list[str]) -> _Column:
    """A card's constraints are centred on 0, so its nominal background is the prior's mean."""
    fitted, exponents = process.events.clip(_FEWEST_EVENTS), process.exponents
    column = _Column(channel, process.name, fitted, process.free)
    if exponents is not None and process.is_linear:
        column.events = fitted * (1 + modes.centres @ exponents)
        # The templates lie one fitted error away, and the card's entry scales that to the prior's.
        for name, exponent, spread in zip(names, exponents, modes.spreads, strict=True):
            column.entries[name] = f"{1 / spread:.8g}"
            column.shapes[name] = column.events + np.outer([1, -1], fitted * exponent * spread)
    elif exponents is not None:
        exponents = exponents[:, 0] / max(np.abs(exponents).sum() / _GREATEST_EXPONENTS, 1)
        process = process.scaled(shift := np.exp(modes.centres @ exponents))
        column.events = fitted * shift
        column.entries = {n: f"{e:.8g}" for n, e in zip(names, np.exp(exponents), strict=True)}
    for name, (rates, changes) in process.effects.items():
        up, down = rates
        column.entries[name] = f"{up:.8g}" if np.isclose(up * down, 1) else f"{down:.8g}/{up:.8g}"
        if changes.any():
            column.entries[name] = "1"
            column.shapes[name] = rates[:, None] * (column.events + changes).clip(_FEWEST_EVENTS)
    return column


def _histograms(data: dict[str, FloatArray], processes: list[_Column]) -> dict[str, FloatArray]:
    named = {f"{channel}/data_obs": events for channel, events in data.items()}
    for each in processes:
        named[stem := f"{each.channel}/{each.name}"] = each.events
        for name, (up, down) in each.shapes.items():
            named |= {f"{stem}_{name}Down": down, f"{stem}_{name}Up": up}
    return named


def _card(
    model: Portable, data: dict[str, FloatArray], processes: list[_Column], root_name: str
) -> str:
    names = list(dict.fromkeys(["signal", "background", "peaks", *(p.name for p in processes)]))
    table = [
        ["bin", "", *(each.channel for each in processes)],
        ["process", "", *(each.name for each in processes)],
        ["process", "", *(str(names.index(each.name)) for each in processes)],
        ["rate", "", *("-1" for _ in processes)],
    ]
    for name in dict.fromkeys(name for each in processes for name in each.entries):
        shaped = [name in each.shapes for each in processes if name in each.entries]
        kind = "lnN" if not any(shaped) else "shape" if all(shaped) else "shape?"
        table.append([name, kind, *(each.entries.get(name, "-") for each in processes)])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    rows = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
    spurious = [each for each in processes if each.name in names[3:]]
    lines = [
        f"# r = 1 is a yield of {model.export.unit:.15g} events; run with --rMax {model.highest:g}",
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
        *(f"{name} param 0 1" for name in names[3:]),
        *(f"{p.free} rateParam {p.channel} {p.name} 1 [0,10]" for p in processes if p.free),
        # Without this, Combine drops a template's change of normalisation where that is below
        # 0.1%, which freezes a well-measured background. The threshold -1 adds no parameter.
        "* autoMCStats -1 0 2",
    ]
    if (goodness := model.export.goodness) and goodness.failed:
        fit = f"it does not describe the data (chi2/ndf = {goodness.chi2:.1f}/{goodness.ndf:.1f})"
        lines.insert(0, f"# The model failed: {fit}. Quote no result from it.")
    return "\n".join(lines) + "\n"
