"""What the option decorators are made of."""

import re
from collections.abc import Callable, Iterable
from functools import partial, wraps
from pathlib import Path
from typing import Any

import click

Arguments = dict[str, Any]
Command = Callable[..., Any]
Decorator = Callable[[Command], Command]


def count_or_edges(text: str | int | list[float]) -> int | list[float]:
    if not isinstance(text, str):  # As `merge` takes it from a shard.
        return text
    try:
        return [float(edge) for edge in text.split(",")] if "," in text else int(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is no whole number, nor edges such as 1,2,4") from None


#: The name of an input, which may hold wildcards and end in `:part`.
SOURCE = click.Path(readable=False)
INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)

output_option = partial(click.option, "--output", "-o", type=OUTPUT, required=True)
sizes_option = partial(click.option, type=(float, float), metavar="LEAST MOST")
bins_option = partial(sizes_option, "--bins", type=(int, int))

# The kinds of option that may be repeated.
numbers_option = partial(click.option, type=float, multiple=True)
texts_option = partial(click.option, multiple=True)
sources_option = partial(texts_option, type=SOURCE, metavar="FILE")
ranges_option = partial(click.option, type=(float, float), multiple=True, metavar="LOW HIGH")
names_option = partial(texts_option, metavar="A,B", callback=lambda _, __, v: comma_separated(v))

decimal_option = click.option(
    "--decimal",
    type=click.Choice([".", ","]),
    help="The decimal mark of a text table whose numbers leave it in doubt.",
)
blind_option = ranges_option("--blind", help="Discard the data in this range as it is read.")
select_option = click.option(
    "--select", metavar="CUT", help="Keep the events that pass, as 'pt > 30 and abs(eta) < 2.4'."
)
weight_option = click.option(
    "--weight",
    metavar="COLUMN",
    help="Each event's weight, a column or an expression. By default, a column called weight.",
)


def choice_option(flag: str, *choices: str, help: str) -> Decorator:
    """The first choice is the default."""
    return click.option(flag, type=click.Choice(choices), default=choices[0], help=help)


def with_parameters(function: Command, parameters: Iterable[Decorator]) -> Command:
    """Add options so that help lists them in the order given."""
    for parameter in reversed(list(parameters)):
        function = parameter(function)
    return function


def converting(*parameters: Decorator) -> Callable[[Callable[..., Arguments]], Decorator]:
    """Make a group of options of a function that turns all of a command's arguments into others."""

    def add_to(convert: Callable[..., Arguments], command: Command) -> Command:
        run = wraps(command)(lambda **arguments: command(**convert(**arguments)))
        return with_parameters(run, parameters)

    return lambda convert: partial(add_to, convert)


def comma_separated(values: Iterable[str]) -> tuple[str, ...]:
    """The items of repeated lists. A comma inside brackets or backticks parts nothing."""
    items = []
    for value in values:
        depth, item = 0, ""
        for token in re.findall(r"`[^`]*`|.", f"{value},", re.S):
            depth += (token in "([") - (token in ")]")
            if token == "," and depth <= 0:
                items.append(item.strip())
                item = ""
            else:
                item += token
        items.append(item.strip(" ,"))
    return tuple(filter(None, items))
