"""A result as HTML: a self-contained page for a reviewer, or a fragment for a notebook."""

import base64
import hashlib
from collections.abc import Iterator
from functools import cache
from typing import Any

import jinja2

from bumpscope.io.results.provenance import record
from bumpscope.plot.canvas import MOST_NAMES
from bumpscope.plot.figure import render
from bumpscope.report.method import describe_method
from bumpscope.result import Drawing, Result
from bumpscope.style import PlotStyle
from bumpscope.summary import printable

# A plot of very many bins or points makes a slow SVG.
_LARGEST_SVG = 1_000_000


def as_page(result: Result, style: PlotStyle) -> str:
    plots = {
        name: _image(drawing, style.for_further_plots() if index else style)
        for index, (name, drawing) in enumerate(result.plots().items())
    }
    made = {"provenance": result.provenance or record(), "method": describe_method(result)}
    page = _templates().get_template("page.html")
    return page.render(summary=result.summary(), plots=plots, spectra=_checksums(result), **made)


def as_fragment(result: Result) -> str:
    main = list(result.plots().items())[:1]
    plots = {name: _image(drawing, result.plot_style()) for name, drawing in main}
    return _templates().get_template("notebook.html").render(summary=result.summary(), plots=plots)


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("bumpscope.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if hasattr(value, "__html__") else printable(str(value)),
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _image(drawing: Drawing, style: PlotStyle) -> str:
    """A data URL. As an image, an SVG cannot reach into the page."""
    kind, content = "svg+xml", render(drawing, "svg", style)
    if len(content) > _LARGEST_SVG:
        kind, content = "png", render(drawing, "png", style)
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _checksums(result: Result) -> dict[str, str]:
    """A result from files has their checksums already."""
    if result.provenance and result.provenance.inputs:
        return {}
    each = dict(_spectrum_checksums(result.to_dict()))
    if len(each) <= MOST_NAMES:
        return each
    together = hashlib.sha256("".join(sorted(each)).encode()).hexdigest()
    return {together: f"the sorted checksums of {len(each):,} spectra, joined"}


def _spectrum_checksums(value: Any) -> Iterator[tuple[str, str]]:
    """Of the bins as they were analysed, which a result made in Python has in place of a file."""
    if isinstance(value, dict) and {"edges", "values", "variances", "unit"} <= value.keys():
        numbers = repr([value[name] for name in ("edges", "values", "variances")])
        edges = value["edges"]
        bins = f"{len(edges) - 1} bins, {edges[0]:.8g} to {edges[-1]:.8g} {value['unit']}"
        yield hashlib.sha256(numbers.encode()).hexdigest(), bins
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            if isinstance(item, dict | list):
                yield from _spectrum_checksums(item)
