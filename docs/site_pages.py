"""MkDocs hooks for the pages of the site that are no files in docs/, and for its menu."""

import dataclasses
import re
import typing
from pathlib import Path

import griffe
from mkdocs.structure.files import File

import bumpscope as bs

ROOT = Path(__file__).parents[1]
PACKAGES = bs, bs.features, bs.kernels


class Examples(griffe.Extension):
    """Markdown would take a docstring's example for a quotation."""

    def on_instance(self, *, obj, **_):
        if docstring := obj.docstring:
            example = r"(?ms)^>>> .*?(?=\n\n|\Z)"
            docstring.value = re.sub(example, r"```pycon\n\g<0>\n```", docstring.value)


def _from_root(name):
    """A page that lies beside docs/, with its links as seen from inside."""
    return (ROOT / name).read_text(encoding="utf-8").replace("](docs/", "](")


def _dataclasses_in(hint):
    """That type, or those in a tuple of them and the like."""
    for inner in typing.get_args(hint):
        yield from _dataclasses_in(inner)
    if dataclasses.is_dataclass(hint):
        yield hint


def _parts_of_results():
    """The types that have no public name, but that a result holds."""
    public = [getattr(package, name) for package in PACKAGES for name in package.__all__]
    found = [each for each in public if isinstance(each, type) and issubclass(each, bs.Result)]
    found.remove(bs.Model)  # Its fields are the workings of a fit, and no results.
    for kind in found:
        for hint in typing.get_type_hints(kind).values():
            found += set(_dataclasses_in(hint)) - {*found, bs.Model}
    return sorted((each for each in found if each not in public), key=lambda each: each.__name__)


def on_config(config):
    """The menu follows the README's table of pages."""
    manual = _from_root("README.md").partition("## The manual")[2]
    pages = [{title: page} for title, page in re.findall(r"\| \[(.+?)\]\((\S+\.md)\)", manual)]
    validation = sorted((ROOT / "docs" / "validation").glob("*.md"))
    config.nav = [
        {"Home": "index.md"},
        *pages,
        {"Every name": [*(f"api/{each.__name__}.md" for each in PACKAGES), "api/parts.md"]},
        {"Validation": [f"validation/{page.name}" for page in validation]},
    ]


def on_files(files, config):
    pages = {name: _from_root(name) for name in ("CHANGELOG.md", "CONTRIBUTING.md")}
    pages["index.md"] = _from_root("README.md")
    for package in PACKAGES:
        title, names = package.__name__, set(package.__all__) - {"features", "kernels"}
        parts = [
            f"# {title}",
            f"::: {title}\n    options: {{members: [], show_root_heading: false}}",
        ]
        parts += [f"::: {title}.{name}" for name in sorted(names, key=str.lower)]
        pages[f"api/{title}.md"] = "\n\n".join(parts)
    parts = [f"::: {each.__module__}.{each.__name__}" for each in _parts_of_results()]
    pages["api/parts.md"] = "\n\n".join(["# Parts of results", *parts])
    for name, content in pages.items():
        files.append(File.generated(config, name, content=content))


def on_page_markdown(markdown, **_):
    """The README, the changelog and the guide for contributors lie among the site's pages."""
    return markdown.replace("](../README.md", "](index.md").replace("](../C", "](C")
