"""`bumpscope merge`."""

import itertools
import json
from pathlib import Path

import click

from bumpscope.cli.options.files import kept
from bumpscope.cli.options.toys import MERGING, is_setting
from bumpscope.errors import InputError


@click.command("merge", options_metavar="", context_settings={"ignore_unknown_options": True})
@click.argument("words", nargs=-1, required=True, metavar="SHARD... [OUTPUT OPTIONS]")
@click.pass_context
def command(context: click.Context, words: tuple[str, ...]) -> None:
    """Combine the files that --shard wrote into the result.

    Run it where the shards' input files are found under the same names. After the shards, give any
    of their command's options for output, such as --json, --save, --plot or --report.
    """
    from bumpscope.toys.shards import ShardSet

    paths = [Path(word) for word in itertools.takewhile(lambda w: not w.startswith("-"), words)]
    if not paths:
        raise InputError("name the shards first, and the options after them")
    shards = context.meta[MERGING] = ShardSet(paths)
    kept("shards").extend(paths)
    root = context.find_root()
    target = getattr(root.command, "commands", {}).get(shards.run.get("command"))
    if target is None or not any(parameter.name == "shard" for parameter in target.params):
        raise InputError(f"{paths[0]} names no command that runs in shards")
    # Only settings are taken from a file, so it cannot name an output or a scheduler.
    arguments, options = [], {}
    for parameter in filter(is_setting, target.params):
        if (value := json.loads(shards.run.get(f"the setting {parameter.name}", "null"))) is None:
            continue
        if isinstance(parameter, click.Argument):
            arguments += value if isinstance(value, list) else [value]
        else:
            options[parameter.name] = value
    line = [*words[len(paths) :], "--", *map(str, arguments)]
    with target.make_context(target.name, line, root, default_map=options) as replay:
        target.invoke(replay)
