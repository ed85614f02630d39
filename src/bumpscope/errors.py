"""The errors that a user can put right."""

import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input. The message is one line: what was expected, what arrived and what to do."""


class WorkerError(RuntimeError):
    """The processes or the cluster that ran the toys were lost."""


class MissingExtraError(ImportError):
    """A feature needs an optional part of the package."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of an optional library, so that its absence names the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"this needs the extra '{extra}' ({error.name} is missing): "
            f'run {sys.executable} -m pip install "bumpscope[{extra}]", '
            f'or in a clone pip install ".[{extra}]"'
        ) from error


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Refuse a setting that is not one of its allowed words."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}; got {value!r}")
