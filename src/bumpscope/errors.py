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


@contextmanager
def blaming(what: str, *errors: type[Exception]) -> Iterator[None]:
    """Give these errors of a library as bad input, after saying `what` is wrong."""
    try:
        yield
    except InputError:
        raise
    except errors as error:
        cause = f"it lacks the field {error}" if type(error) is KeyError else first_line(error)
        raise InputError(f"{what}: {cause}") from error


def first_line(error: BaseException) -> str:
    """Enough of a library's message to stand in one of ours."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200]
