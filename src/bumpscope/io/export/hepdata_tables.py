"""Spectra and results as HEPData tables."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import gammaincinv, ndtr

from bumpscope.arrays import FloatArray, runs
from bumpscope.background.fit import Fit
from bumpscope.background.goodness import Goodness
from bumpscope.errors import InputError
from bumpscope.inference.extraction_result import Extraction
from bumpscope.inference.limits_result import Limits
from bumpscope.spectrum import Spectrum, as_spectrum
from bumpscope.summary import span

Variable = dict[str, Any]
#: The name, description and observable of a table, its independent and its dependent variables.
HEPTable = tuple[str, str, str, list[Variable], list[Variable]]


def tables_of(item: Any, blind: FloatArray) -> Iterator[HEPTable]:
    """Of a spectrum, a fit, or a search, an extraction or limits with its channels' fits."""
    if hasattr(item, "axes"):
        yield _spectrum(as_spectrum(item), None, blind)
        return
    if not isinstance(item, Fit) and not hasattr(item, "backgrounds"):
        raise InputError(
            "HEPData takes a spectrum, or the result of fit, search, extract or limits; "
            f"got {type(item).__name__}"
        )
    goodness, warning = goodness_of_item(item), ""
    if goodness and goodness.failed:
        if isinstance(item, Limits):
            raise InputError(
                f"the model failed: it does not describe the data ({goodness}), so its limits "
                "cannot be published; set them again with another background, signal or range"
            )
        warning = " The model failed: it does not describe the data."
    for fit in [item] if isinstance(item, Fit) else item.backgrounds:
        yield _spectrum(fit.spectrum, fit, blind, warning)
    if isinstance(item, Limits):
        yield _limits(item)
    if isinstance(item, Extraction) and not warning:
        yield _yield(item)


def goodness_of_item(item: Any) -> Goodness | None:
    if isinstance(item, Fit):
        return Goodness.of(item.chi2_with_peaks, item.ndf)
    return getattr(item, "goodness", None)


def _spectrum(
    spectrum: Spectrum, fit: Fit | None, blind: FloatArray, warning: str = ""
) -> HEPTable:
    for low, high in blind:
        # Hiding the counts would not do, since the fit and the limits depend on them too.
        if (spectrum.overlapping(low, high) & ~spectrum.blinded).any():
            raise InputError(
                f"a result to export has seen the data from {low:g} to {high:g}; "
                "make it again with that range blinded"
            )
    values, weights = spectrum.sums, spectrum.weights
    errors: list[Any]
    if spectrum.has_variances:
        # A bin whose errors are all 0 is invalid, so an empty one has that of one entry.
        errors = [
            _symmetric("stat", e)
            for e in np.sqrt(spectrum.variances() + np.where(values == 0, weights**2, 0))
        ]
    else:
        low = np.where(values > 0, gammaincinv(values.clip(1e-300), ndtr(-1)), 0)
        high = gammaincinv(values + 1, ndtr(1))
        errors = list(map(_asymmetric, ["stat"] * len(values), low - values, high - values))
    data = [
        _cell(np.nan if hidden else value, error)
        for value, error, hidden in zip(values, errors, spectrum.blinded, strict=True)
    ]
    columns = [_variable("Events", "", data, {"Process": "Data"})]
    description = "Observed events in each bin."
    if fit is not None:
        columns += _model(fit)
        description = f"Observed events in each bin, and the background ({fit.model})."
        if fit.peaks:
            description += " The fitted peaks add to that background."
    if vetoes := [span(each, spectrum.unit) for each in spectrum.edges[runs(spectrum.vetoed)]]:
        description += f" The bins from {' and from '.join(vetoes)} are vetoed: no fit uses them."
    bins = [{"low": float(low), "high": float(high)} for low, high in spectrum.axes[0]]
    axis = _variable(spectrum.label, spectrum.unit, bins)
    return "Spectrum", description + warning, "N", [axis], columns


def _model(fit: Fit) -> Iterator[Variable]:
    """The background, its template, and each peak."""
    errors = {"fit": fit.errors}
    if fit.template_variances is not None:
        errors["template stat"] = np.sqrt(fit.template_variances)
    cells = [
        _cell(value, *(_symmetric(name, each[at]) for name, each in errors.items() if each[at]))
        for at, value in enumerate(fit.expected)
    ]
    yield _variable("Events", "", cells, {"Process": "Background"})
    if fit.template is not None:
        yield _variable("Events", "", _cells(fit.template), {"Process": "Template, before the fit"})
    for peak in fit.peaks:
        name = f"{peak.kind.capitalize()} at {peak.mass:.5g} {fit.spectrum.unit}".strip()
        yield _variable("Events", "", _cells(peak.effect), {"Process": name})


def _yield(found: Extraction) -> HEPTable:
    """Its error is the interval. The impacts are part of that, so each has a column instead."""
    per_fb, columns = found.events_per_fb, []
    name = "Cross-section times acceptance" if per_fb == found.luminosity else "Cross-section"
    for quantity, unit, scale in [("Yield", "events", 1), (name, "fb", per_fb)]:
        if scale:
            best, low, high = np.array([found.events, found.low, found.high]) / scale
            cell = _cell(best, _asymmetric(found.interval_name, low - best, high - best))
            columns.append(_variable(quantity, unit, [cell]))
    for source, sides in found.impacts.items():
        for side, change in zip(("down", "up"), sides, strict=True):
            which = {"Source": source, "Variation": side}
            columns.append(_variable("Impact on the yield", "events", [_cell(change)], which))
    axis = _variable("Signal mass", found.background.spectrum.unit, [_cell(found.mass)])
    return "Yield", f"The fitted signal, {found.signal}.", "SIG" if per_fb else "N", [axis], columns


def _limits(limits: Limits) -> HEPTable:
    observed, expected, unit = limits.quoted()
    spectrum, level = limits.backgrounds[0].spectrum, f"{100 * limits.level:g}%"
    quantity = "yield" if unit == "events" else "cross-section"
    if unit != "events" and not limits.has_efficiency:
        quantity += " times acceptance"
    shared, columns = {"CL": level}, []
    if limits.luminosity:
        shared["LUMINOSITY"] = f"{limits.luminosity:g} fb^-1"
    kinds = [(quantity, unit, observed, expected)]
    if limits.theory is not None:
        kinds.append(("signal strength", "", limits.observed_strength, limits.expected_strength))
    for kind, own, seen, quantiles in kinds:
        bands = [
            _cell(
                row[2],
                _asymmetric("1 s.d.", row[1] - row[2], row[3] - row[2]),
                _asymmetric("2 s.d.", row[0] - row[2], row[4] - row[2]),
            )
            for row in quantiles
        ]
        for which, cells in (("Observed", _cells(seen)), ("Expected", bands)):
            columns.append(
                _variable(f"Upper limit on the {kind}", own, cells, {"Limit": which, **shared})
            )
    if limits.theory is not None:
        columns.append(_variable(f"Predicted {quantity}", unit, _cells(limits.predicted)))
    if limits.local_p is not None and not np.isnan(limits.local_p).all():
        columns.append(_variable("Local p-value", "", _cells(limits.local_p)))
    name = (limits.width_name or "σ / m").replace("/ m", "/ mass").replace("σ", "sigma")
    name, own = f"Signal width ({name.replace('Γ', 'Gamma')})", "" if "/" in name else spectrum.unit
    axes = [
        _variable("Signal mass", spectrum.unit, _cells(limits.masses)),
        _variable(name, own, _cells(limits.labels)),
    ]
    description = f"{level} CLs upper limits on the signal's {quantity}, observed and expected."
    return "Limits", description, "N" if unit == "events" else "SIG", axes, columns


def _variable(
    name: str, unit: str, values: list[Any], qualifiers: dict[str, str] | None = None
) -> Variable:
    variable = {"header": {"name": name} | ({"units": unit} if unit else {}), "values": values}
    listed = [{"name": key, "value": value} for key, value in (qualifiers or {}).items()]
    return variable | ({"qualifiers": listed} if listed else {})


def _cells(values: FloatArray) -> list[dict[str, Any]]:
    return [_cell(value) for value in values]


def _cell(value: float, *errors: dict[str, Any] | None) -> dict[str, Any]:
    if not np.isfinite(value):
        return {"value": "-"}
    given = [error for error in errors if error]
    return {"value": float(value)} | ({"errors": given} if given else {})


def _symmetric(label: str, error: float) -> dict[str, Any]:
    return {"label": label, "symerror": float(error)}


def _asymmetric(label: str, minus: float, plus: float) -> dict[str, Any] | None:
    """None for a band of no width, as at the lowest counts."""
    sides = {"minus": float(minus), "plus": float(plus)}
    return {"label": label, "asymerror": sides} if minus or plus else None
