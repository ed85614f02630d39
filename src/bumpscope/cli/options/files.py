"""The files that the running command reads and writes, so that no output replaces an input.

An option of type `SOURCE` or `INPUT` names an input, and one of type `OUTPUT` an output. A command
that learns of other inputs later, as from a settings file, passes them to `declare_inputs`. It
passes any other file that it writes to `check_output` first, or takes a name from `unused`.
"""

import hashlib
import json
import os
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import Any

import click

from bumpscope.cli.options.parameters import INPUT, OUTPUT, SOURCE
from bumpscope.errors import InputError


def declare_inputs(*names: str | os.PathLike[str]) -> None:
    """Record files that the running command reads, and refuse if an output would replace one."""
    from bumpscope.io.sources import find_sources

    for name in names:
        with suppress(InputError):  # Whoever reads it has the better message.
            for path in (source.path for source in find_sources(name)):
                folder = path.parent if path.name == "submission.yaml" else path
                kept("inputs").extend(sorted(folder.iterdir()) if folder.is_dir() else [path])
    for output in kept("outputs"):
        _refuse_if_input(output)


def check_output(path: str | os.PathLike[str]) -> None:
    """Refuse a file that cannot be written, is an input, or is already another output."""
    target = Path(path).resolve()
    _refuse_if_input(Path(path))
    if any(target == other.resolve() for other in kept("outputs")):
        raise InputError(f"two outputs are both named {path}")
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write {path}: it is not a regular file")
    if not target.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {target.parent}")
    if not all(os.access(each, os.W_OK) for each in (target, target.parent) if each.exists()):
        raise InputError(f"cannot write {path}: it is read-only")
    kept("outputs").append(Path(path))


def unused(path: Path) -> Path:
    """For a file that the user did not name: this name, or with the first number that is free."""
    taken = {each.resolve() for each in kept("outputs")}
    names = chain([path], (path.with_stem(f"{path.stem}-{number}") for number in count(2)))
    return next(name for name in names if not (os.path.lexists(name) or name.resolve() in taken))


def kept(name: str) -> list[Any]:
    """The running command's list of that name, such as "inputs", "outputs" or "remarks"."""
    return click.get_current_context().meta.setdefault(f"bumpscope.kept.{name}", [])


def checksums() -> dict[str, str]:
    """The SHA-256 of each input. That of a file with blinded data would tell of them.

    So while blind, the spectra count as they were read, and other files as they are.
    """
    from bumpscope.io.results.provenance import checksums_of
    from bumpscope.io.sources import find_sources

    given = click.get_current_context().params
    if not given.get("blind"):
        return checksums_of(kept("inputs"))
    read = [each.to_dict() for each in kept("channels") + kept("other spectra")]
    digest = hashlib.sha256(json.dumps(read).encode()).hexdigest()
    others = [given["theory"]] if given.get("theory") else given.get("result", ())
    paths = [source.path for name in others for source in find_sources(name)]
    return {"the spectra, as read while blind": digest} | checksums_of(paths)


def declare_named_files() -> None:
    """Those on the command line, with the arguments first."""
    context = click.get_current_context()
    for parameter in sorted(context.command.params, key=lambda e: isinstance(e, click.Option)):
        given = context.params.get(parameter.name or "")
        for name in filter(None, given if isinstance(given, tuple) else [given]):
            if parameter.type is OUTPUT:
                check_output(name)
            elif parameter.type in (SOURCE, INPUT):
                declare_inputs(name)


def _refuse_if_input(output: Path) -> None:
    if output.exists() and any(output.samefile(path) for path in kept("inputs") + kept("shards")):
        raise InputError(f"{output} is an input of this command; name another file to write")
