"""The FILE argument and the options that turn it into spectra.

    @result_command("fit")
    @spectrum_input()
    def command(spectrum: "Spectrum") -> "Result": ...

    @result_command("search", plots=True)
    @spectrum_input(several=True)
    def command(spectra: "list[Spectrum]") -> "Result": ...

With `several`, each FILE, or each --column of one FILE, is a channel. `channel_names()` names them.
For another spectrum that must match the data's bins, such as a fixed background or a template,
declare the option with `type=SOURCE` and call `read_alike(value)`. The value may be a file, or a
column of the data's own file, and takes reading options of its own, as `fit.csv,values=density`.
"""

from __future__ import annotations

import functools
from contextlib import suppress
from typing import Any

import click

import bumpscope as bs
from bumpscope.cli.options.files import kept
from bumpscope.cli.options.output import remark
from bumpscope.cli.options.parameters import (
    SOURCE,
    Arguments,
    Decorator,
    blind_option,
    converting,
    count_or_edges,
    decimal_option,
    select_option,
    texts_option,
    weight_option,
)
from bumpscope.errors import InputError

READING_OPTIONS = {
    "column": texts_option(
        "--column",
        metavar="NAME",
        help="Which of a file's spectra to read, or which column of events to histogram.",
    ),
    "mass_range": click.option(
        "--range", "mass_range", type=(float, float), metavar="LOW HIGH", help="The masses to keep."
    ),
    "rebin": click.option(
        "--rebin", type=count_or_edges, metavar="N|EDGES", help="Merge every N bins, or into these."
    ),
    "blind": blind_option,
    "values": click.option(
        "--values",
        type=click.Choice(["counts", "density"]),
        help="What FILE's values are, if that is in doubt. Other inputs take NAME,values=density.",
    ),
    "gaps": click.option(
        "--gaps",
        type=click.Choice(["empty", "blind"]),
        help="How to take bins that the file lacks.",
    ),
    "poisson": click.option("--poisson", is_flag=True, help="Take the values as Poisson counts."),
    "decimal": decimal_option,
    "histogram": click.option(
        "--histogram",
        type=lambda text: text if text == "auto" else count_or_edges(text),
        metavar="auto|N|EDGES",
        help="The files list events: fill N equal bins, or these edges, from all of them.  "
        "[default: auto, as fine as the signal needs]",
    ),
    "select": select_option,
    "weight": weight_option,
}


def spectrum_input(several: bool = False, required: bool = True) -> Decorator:
    """Pass the command `spectrum`, or with `several` the list `spectra`.

    If FILE is not `required` and is left out, that list is empty.
    """

    def read(files: tuple[str, ...], **arguments: Any) -> Arguments:
        settings = {name: arguments.pop(name) for name in READING_OPTIONS}
        spectra = kept("channels")[:] = _read(**settings) if files else []
        if not several and len(spectra) > 1:
            raise InputError(f"this command takes one spectrum; got {len(spectra)}")
        return arguments | ({"spectra": spectra} if several else {"spectrum": spectra[0]})

    metavar = "FILE..." if several else "FILE"
    metavar = metavar if required else f"[{metavar}]"
    files = click.argument("files", type=SOURCE, nargs=-1, required=required, metavar=metavar)
    return converting(files, *READING_OPTIONS.values())(read)


def channel_names() -> list[str]:
    """A distinct, short name for each of the running command's spectra."""
    channels = _channels()
    stems = [sources[0].path.stem for sources, _ in channels]
    parts = [sources[0].part or "" for sources, _ in channels]
    paths = [" ".join(filter(None, [str(sources[0]), column])) for sources, column in channels]
    for names in (stems, parts, [column or "" for _, column in channels], paths):
        if all(names) and len(set(names)) == len(names):
            return names
    return [f"channel {number}" for number in range(1, len(channels) + 1)]


def read_alike(
    name: str, channel: int = 0, whole: bool = False, signed: bool = False
) -> bs.Spectrum:
    """A file, or a column of that channel's file, in the running command's range and binning.

    `whole` leaves the range and binning as the file has them, as a signal's template needs,
    which may be `signed`.
    No result carries what the reader decided about it, so that is remarked here.
    """
    from bumpscope.background.continuum import check_not_unblinded
    from bumpscope.io.sources import advising_own_options

    if not name.strip():  # It would name the data themselves.
        raise InputError("an option that names a file or a column is empty")
    with advising_own_options(name):
        spectrum = _read_alike(name, channel, whole, signed)
    for data in kept("channels"):
        check_not_unblinded(spectrum, data, name)
    kept("other spectra").append(spectrum)
    for note in spectrum.notes:
        remark(f"{name}: {note}")
    return spectrum


def _read_alike(name: str, channel: int, whole: bool, signed: bool) -> bs.Spectrum:
    from bumpscope.io.sources import Source, find_source, split_options

    given = click.get_current_context().params
    read = functools.partial(bs.read_spectrum, role="signed template" if signed else "template")
    if not whole:
        data = kept("channels")[channel] if given["files"] else None
        like = {"range": given["mass_range"], "rebin": given["rebin"], "data": data}
        read = functools.partial(bs.read_spectrum, role="background", **like)
    try:
        source = find_source(name)
    except InputError:
        if not given["files"] or given["histogram"] is not None:
            raise
        own = _channels()[channel][0][0]
        # A column shares how its file is written, but not what the data's values are.
        column, options = split_options(name)
        shared = {key: own.options.get(key, given.get(key)) for key in ("gaps", "decimal", "unit")}
        options = {key: value for key, value in shared.items() if value} | options
        # After the colon stands either the table that holds both, or the data's own name.
        with suppress(InputError):
            return read(Source(own.path, None, options), column)
        return read(Source(own.path, own.part, options), column)
    return read(source)


def _channels() -> list[tuple[list[Any], str | None]]:
    """The files and the column of each of the running command's spectra."""
    from bumpscope.io.sources import find_sources

    given = click.get_current_context().params
    sources, columns = find_sources(given["files"]), given["column"]
    groups = [[source] for source in sources] if given["histogram"] is None else [sources]
    if len(groups) == 1 or len(columns) <= 1:
        return [(group, column) for group in groups for column in columns or [None]]
    if len(groups) != len(columns):
        raise InputError(f"give one --column, or one for each of the {len(groups)} files")
    return list(zip(groups, columns, strict=True))


def _read(column: Any, mass_range: Any, histogram: Any, **settings: Any) -> list[bs.Spectrum]:
    from bumpscope.io.spectra.reading import lists_events

    given, channels = click.get_current_context().params, _channels()
    # Files of events are parts of one sample, not channels.
    may_be_parts = histogram is None and len(channels) > len(column) > 0
    if may_be_parts and any(lists_events(each, settings["decimal"]) for (each,), _ in channels):
        histogram = given["histogram"] = "auto"
    settings |= {"range": mass_range, "bins": histogram, "width": _narrowest(given.get("width"))}
    return [bs.read_spectrum(sources, name, **settings) for sources, name in _channels()]


def _narrowest(widths: Any) -> float | None:
    """Of the command's --width, unless any is other than a plain sigma / mass."""
    try:
        least = min(map(float, widths if isinstance(widths, tuple) else [widths]))
    except (TypeError, ValueError):
        return None
    return least if 0 < least <= 0.5 else None
