"""The statistical method behind a result, as a paragraph for its report."""

from collections.abc import Iterator, Sequence

import numpy as np

from bumpscope.arrays import runs
from bumpscope.background.fit import FAILED_P, Component, Fit
from bumpscope.inference.extraction_result import Extraction
from bumpscope.inference.limits_result import Limits
from bumpscope.measurement.result import Measurement
from bumpscope.result import Result
from bumpscope.scan.search_result import Search
from bumpscope.spectrum import Spectrum
from bumpscope.summary import span
from bumpscope.surveys.result import Survey
from bumpscope.surveys.trials import ASSURED_P

_PAGES: dict[type, str] = {Measurement: "measure", Survey: "survey"}
_FREED = (
    "To measure a signal or set a limit, any mode of the background that has a prior, and that the "
    "data can measure, is left nearly free, so that the prior does not bias the result."
)
_GOODNESS = (
    "The goodness of fit is Pearson's χ² with the signal in the model and sparse bins merged. "
    f"Below p = {FAILED_P:.5f} the model has failed, and nothing is claimed."
)
_LEFT_OUT = {
    "vetoed": "they enter no fit, scan or limit",
    "blinded": "their data were discarded, and the background there is predicted",
}
# How each kind of sample enters the fit, and what the Gaussian process then describes.
_SAMPLES = {
    "": ("", "the background's density"),
    "template": ("background is a template times a smooth correction", "that correction"),
    "control region": (
        "data and a control region are fitted together, with a free mean in each bin of the latter",
        "the two regions' ratio",
    ),
}
_WAYS = {
    "toys": "counting them",
    "importance sampling": "importance sampling",
    "union bound": "adding up a bound for each mass and width",
}


def describe_method(result: Result) -> str:
    """Of a search, a survey, a yield, limits or measured peaks, or a result that holds some."""
    if not (sentences := list(_sentences(result))):
        return ""
    page = _PAGES.get(type(result), "method")
    return " ".join([*sentences, f"The manual's page docs/{page}.md gives the details."])


def _sentences(result: Result) -> Iterator[str]:
    if isinstance(result, Survey):
        yield f"The first spectrum, {result.names[0]}, was searched as follows."
        yield from _sentences(result.searches[result.names[0]])
        yield _survey(result)
        return
    if isinstance(result, Measurement):
        yield from _measured_model(result)
        yield _measurement(result)
        yield _GOODNESS
        return
    parts = result, getattr(result, "search", None), getattr(result, "limits", None)
    if fitted := [each for each in parts if isinstance(each, Search | Extraction | Limits)]:
        yield from _model(fitted[0])
        for each in fitted:
            yield from _search(each) if isinstance(each, Search) else _inference(each)
        if measured := getattr(result, "measurement", None):
            yield _measurement(measured)
        if fitted[0].goodness:
            yield _GOODNESS


def _is_process(fits: Sequence[Fit]) -> bool:
    return all(fit.is_process for fit in fits)


def _model(result: Search | Extraction | Limits) -> Iterator[str]:
    fits = result.backgrounds
    yield from _data([fit.spectrum for fit in fits])
    if len(fits) > 1:
        yield f"The {len(fits)} channels have a background each, and one signal."
        if not isinstance(result, Limits):
            shares = ", ".join(f"{each:.1%}" for each in result.shares)
            yield f"At the signal's mass their shares of it are {shares}."
    names = [fit.model for fit in fits]
    if isinstance(result, Limits):
        names = list(result.models)
    elif isinstance(result, Extraction) and len(result.models) > 1:
        names = [each.model for each in result.models]
    yield f"The background is given by: {'; '.join(dict.fromkeys(names))}."
    if _is_process(fits):
        yield from _process(fits)
    for sample in dict.fromkeys(_sample(fit) for fit in fits if np.any(fit.template_variances)):
        yield f"The {sample}'s statistical errors count in the fit and in any pseudo-experiments."
    yield from _known([each for fit in fits for each in fit.components], fits[0].spectrum.unit)


def _known(components: Sequence[Component], unit: str) -> Iterator[str]:
    if masses := [f"{each.mass:.4g}" for each in components if each.is_known]:
        where = f"{', '.join(dict.fromkeys(masses))} {unit}".strip()
        yield (
            f"Known resonances, fitted at {where}, are part of the background, with or without a "
            "signal. Their yields are free, and their masses, widths and tails may move from the "
            "declared ones."
        )


def _data(spectra: Sequence[Spectrum]) -> Iterator[str]:
    yield "The likelihood is a product of Poisson probabilities, one for each bin."
    if any(each.has_variances for each in spectra):
        yield "Weighted events are counted as effective entries."
    for mark, consequence in _LEFT_OUT.items():
        ranges = (span(ends, s.unit) for s in spectra for ends in s.edges[runs(getattr(s, mark))])
        if where := " and from ".join(dict.fromkeys(ranges)):
            yield f"The bins from {where} are {mark}: {consequence}."


def _sample(fit: Fit) -> str:
    return "control region" if fit.has_control else "" if fit.template is None else "template"


def _process(fits: Sequence[Fit]) -> Iterator[str]:
    samples = dict.fromkeys(map(_sample, fits))
    for sample in filter(None, samples):
        yield f"{'In some channels the' if len(samples) > 1 else 'The'} {_SAMPLES[sample][0]}."
    subject = ", or else of ".join(_SAMPLES[each][1] for each in samples)
    yield (
        f"The logarithm of {subject} is a Gaussian process, plus any allowed features, such as "
        "turn-ons, kinks and steps, that the data need. These, the process's length and any peaks "
        "are chosen by their Bayesian evidence, without regard to the signal that is tested."
    )


def _search(found: Search) -> Iterator[str]:
    shape = "a Gaussian signal" if found.signal == "Gaussian" else f"the shape {found.signal}"
    ranges = " and ".join(span(each, found.background.spectrum.unit) for each in found.ranges)
    widths = f", for each of {count} widths or shapes" if (count := len(found.curves())) > 1 else ""
    yield f"The search fits {shape} at each mass{ranges and f' from {ranges}'}{widths}."
    if found.joint_signal.min() < 0 < found.joint_signal.max():
        yield "The signal has a dip, and its yield is the sum of the events gained and lost."
    yield (
        "The local significance comes from the ratio of the likelihoods with and without the "
        "signal, each maximised over the background's parameters."
    )
    if _is_process(found.backgrounds):
        yield (
            "The greatest significance is then lowered for the chance that another form of "
            "background explains the excess."
        )
    yield (
        "The global p-value is the probability that background-only pseudo-experiments, each "
        "fitted and scanned again, reach that significance anywhere. It was found by "
        f"{_WAYS[found.significance.method]}."
    )


def _survey(survey: Survey) -> str:
    return (
        f"Each of the {len(survey.names):,} spectra was searched in this way, and its toys stopped "
        "early where its p-value was plainly large. The p-value over all spectra is their number "
        "times the smallest p-value (Bonferroni), which holds whatever events they share; above "
        f"{ASSURED_P:g} it is the value for independent spectra (Šidák)."
    )


def _measured_model(found: Measurement) -> Iterator[str]:
    yield from _data(found.spectra)
    yield f"The background is given by: {'; '.join(found.models)}. {_FREED}"
    known = [each for channel in found.known for each in channel]
    yield from _known(known, found.spectra[0].unit)


def _measurement(found: Measurement) -> str:
    shapes = " and ".join(dict.fromkeys(each.shape for each in found.peaks))
    free = dict.fromkeys(name.replace("_", " ") for _, name in found.names)
    errors = "include the systematics" if found.peaks[0].pulls else "are statistical"
    return (
        f"Peaks of the shape {shapes} are fitted together with the background, with these "
        f"parameters free: {', '.join(free)}. Each interval ends where the profile of -2 ln L has "
        f"risen by 1, and the correlations come from its curvature. The errors {errors}."
    )


def _inference(result: Extraction | Limits) -> Iterator[str]:
    if _is_process(result.backgrounds):
        yield _FREED
    if isinstance(result, Extraction):
        systematics = bool(result.pulls)
        yield f"The yield of {result.signal} and its interval come from the profile likelihood."
    else:
        systematics = bool(result.systematics)
        yield f"The first of the {len(result.signals):,} signals is {result.signals[0]}."
        ways = ["exact sums over the Poisson counts"] if result.exact.any() else []
        ways = ways if result.exact.all() else ["asymptotic formulae", *ways]
        yield (
            f"The limits are CLs limits at {100 * result.level:g}% confidence, computed by "
            f"{', and by '.join(ways)}. Expected limits are those of the background alone."
        )
    if systematics:
        yield "Each systematic uncertainty is a constrained parameter of the fit."
