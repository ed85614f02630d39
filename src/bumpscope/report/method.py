"""The statistical method behind a result, as a paragraph for its report."""

from collections.abc import Iterator, Sequence

from bumpscope.background.fit import FAILED_P, Fit
from bumpscope.inference.extraction_result import Extraction
from bumpscope.inference.limits_result import Limits
from bumpscope.result import Result
from bumpscope.scan.search_result import Search

_WAYS = {
    "toys": "counting them",
    "importance sampling": "importance sampling",
    "union bound": "adding up a bound for each mass and width",
}


def describe_method(result: Result) -> str:
    """Of a search, a yield or limits, or of a result that holds some. Empty for any other."""
    parts = result, getattr(result, "search", None), getattr(result, "limits", None)
    known = [each for each in parts if isinstance(each, Search | Extraction | Limits)]
    if not known:
        return ""
    sentences = list(_model(known[0]))
    for each in known:
        sentences += _search(each) if isinstance(each, Search) else _measurement(each)
    if known[0].goodness:
        sentences.append(
            "The goodness of fit is Pearson's χ² with the signal in the model and sparse bins "
            f"merged. Below p = {FAILED_P:.5f} the model has failed, and nothing is claimed."
        )
    return " ".join([*sentences, "The manual's page docs/method.md gives the details."])


def _is_process(fits: Sequence[Fit]) -> bool:
    """A Gaussian process that was saved without `whole_chi2` came from an earlier method."""
    return all(f.model.startswith("Gaussian process") and f.whole_chi2 is not None for f in fits)


def _model(result: Search | Extraction | Limits) -> Iterator[str]:
    fits = result.backgrounds
    yield "The likelihood is a product of Poisson probabilities, one for each bin."
    if any(fit.spectrum.has_variances for fit in fits):
        yield "Weighted events are counted as effective entries."
    names = {fit.model: None for fit in fits}
    if isinstance(result, Limits):
        names = dict.fromkeys(result.models)
    elif isinstance(result, Extraction) and len(result.models) > 1:
        names = {each.model: None for each in result.models}
    if _is_process(fits) and list(names) == ["Gaussian process"]:
        yield (
            "The logarithm of the background's density is a Gaussian process, plus any turn-ons, "
            "thresholds, kinks, steps or cut-offs that the data need. These features, the "
            "process's length and any peaks on top of the background are chosen by their Bayesian "
            "evidence, without regard to the signal that is tested."
        )
    else:
        yield f"The background is given by: {'; '.join(names)}."


def _search(found: Search) -> Iterator[str]:
    yield (
        "The search fits a Gaussian signal at each mass and width. The local significance comes "
        "from the ratio of the likelihoods with and without the signal, each maximised over the "
        "background's parameters."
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


def _measurement(result: Extraction | Limits) -> Iterator[str]:
    if _is_process(result.backgrounds):
        yield (
            "For yields and limits, every mode of the background that the data can measure is "
            "left nearly free, so that the prior does not bias the result."
        )
    if isinstance(result, Extraction):
        systematics = bool(result.pulls)
        yield "The yield and its interval come from the profile likelihood."
    else:
        systematics = bool(result.systematics)
        ways = [
            *["asymptotic formulae"] * (not result.exact.all()),
            *["exact sums over the Poisson counts"] * bool(result.exact.any()),
        ]
        yield (
            f"The limits are CLs limits at {100 * result.level:g}% confidence, computed by "
            f"{', and by '.join(ways)}. Expected limits are those of the background alone."
        )
    if systematics:
        yield "Each systematic uncertainty is a constrained parameter of the fit."
