"""The FILE argument and the options that turn it into events.

    @result_command("rank")
    @event_input()
    def command(events: "Events") -> "Result":
        from bumpscope.features import rank

        return rank(events.columns, events.labels, events.weights)

`events.columns` is a dict of NumPy arrays, `events.labels` is 1 for signal and 0 for background,
and `events.weights` is None or an array. What the reader decided is printed on stderr, and kept
for the report. `event_input(labelled=False)` leaves out the options for classes.
"""

from __future__ import annotations

from typing import Any

import click

import bumpscope as bs
from bumpscope.cli.options.output import remark
from bumpscope.cli.options.parameters import (
    SOURCE,
    Arguments,
    Decorator,
    converting,
    decimal_option,
    names_option,
    numbers_option,
    select_option,
    sources_option,
    weight_option,
)

_CLASSES = {
    "label": click.option(
        "--label",
        metavar="COLUMN",
        help="The column, or a cut, that gives the class. By default, a column called label.",
    ),
    "signal_label": click.option(
        "--signal-label", metavar="VALUE", help="The signal's label, unless it is 1, s or signal."
    ),
    "signal_file": sources_option("--signal-file", help="Signal events, in place of FILE."),
    "background_file": sources_option("--background-file", help="Background events, likewise."),
}
COLUMN_OPTIONS = {
    "weight": weight_option,
    "columns": names_option(
        "--columns",
        help="Names, patterns or expressions to read, as 'met,jet*_pt,Muon_pt[0],ht=sum(Jet_pt)'.",
    ),
    "drop": names_option("--drop", help="Names or patterns to leave out."),
    "select": select_option,
    "placeholders": numbers_option(
        "--placeholder", "placeholders", help="A number that stands for a missing value."
    ),
    "decimal": decimal_option,
}


def event_input(labelled: bool = True) -> Decorator:
    """Pass the command `events`, as `read_events` gives them."""
    options = (_CLASSES if labelled else {}) | COLUMN_OPTIONS

    def read(files: tuple[str, ...], **arguments: Any) -> Arguments:
        settings = {name: arguments.pop(name) for name in options}
        if labelled:
            settings["label"] = settings["label"] or True
            settings["signal"] = settings.pop("signal_file") or None
            settings["background"] = settings.pop("background_file") or None
        elif settings["weight"] is None:  # Without classes, the reader weights only if asked.
            settings["weight"] = True
        events = bs.read_events(files or None, **settings)
        for note in events.notes:
            remark(note)
        return arguments | {"events": events}

    files = click.argument("files", type=SOURCE, nargs=-1, metavar="FILE...")
    return converting(files, *options.values())(read)
