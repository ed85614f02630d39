"""The examples in the docstrings run, and `help` leads to every public function."""

import doctest
import importlib
import inspect
import re
from pathlib import Path

import pytest

import bumpscope as bs

SOURCE = Path(bs.__file__).parent
MODULES = [
    ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(SOURCE.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("name", MODULES)
def test_the_examples_of_a_module_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    failed, attempted = doctest.testmod(importlib.import_module(name), optionflags=flags)
    assert attempted
    assert not failed


def test_help_names_every_function():
    functions = {name for name in bs.__all__ if inspect.isfunction(getattr(bs, name))}
    assert functions - set(re.findall(r"`(\w+)`", bs.__doc__)) == set()


def test_the_version_is_the_same_everywhere():
    root = Path(__file__).parents[1]
    assert f"\nversion: {bs.__version__}\n" in (root / "CITATION.cff").read_text(encoding="utf-8")
    headings = re.findall(r"\n## (.*)", (root / "CHANGELOG.md").read_text(encoding="utf-8"))
    assert headings[0] == bs.__version__


@pytest.mark.parametrize("package", [bs, bs.features, bs.kernels], ids=lambda each: each.__name__)
def test_every_public_function_has_an_example(package):
    public = (getattr(package, name) for name in package.__all__)
    functions = [each for each in public if inspect.isfunction(each)]
    assert [each.__name__ for each in functions if ">>> " not in each.__doc__] == []


def quoted(text):
    """The words that are set as code."""
    return set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", text))))


def undescribed(public):
    """Its parameters or fields that its docstring, a base's or its package's does not explain."""
    is_class = isinstance(public, type)
    owners = public.__mro__ if is_class else [public]
    texts = [each.__doc__ or "" for each in owners if each.__module__.startswith("bumpscope")]
    if not (is_class and issubclass(public, bs.Result)):
        packages = (each for each in (bs, bs.features) if each.__name__ in public.__module__)
        texts += [each.__doc__.partition("These arguments")[2] for each in packages]
    given = inspect.signature(public).parameters.values()
    names = {
        each.name for each in given if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }
    return names - quoted(" ".join(texts))


@pytest.mark.parametrize("package", [bs, bs.features, bs.kernels], ids=lambda each: each.__name__)
def test_every_parameter_and_field_is_described(package):
    public = [getattr(package, name) for name in package.__all__]
    checked = [each for each in public if callable(each) and each is not bs.InputError]
    assert {each.__name__: undescribed(each) for each in checked if undescribed(each)} == {}
