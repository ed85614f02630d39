"""The result of a ranking, and several side by side."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.features.inputs.sample import describe_events
from bumpscope.features.metrics.distributions import Overtraining, Shapes
from bumpscope.features.metrics.reach import Reach, Yields
from bumpscope.features.metrics.screening import leak_warning
from bumpscope.features.models.network import Network
from bumpscope.result import Drawing, Result
from bumpscope.summary import Summary, Table, with_error

_FIRM = 0.9
_FEW_EVENTS = 200


@dataclass(frozen=True, repr=False, eq=False)
class Ranking(Result):
    """Features from best to worst. Entry k-1 of each array is for the best k, on test events.

    `plateau` is the fewest features that do as well as any number; `best` names them, and `reach`
    and `overtraining` describe their classifier. `significance` is None without `yields`.
    `still_rising` says that the plateau needs the last fifth of the features.
    `entropy_reduction` is what each feature adds to knowledge of the label, in nats.
    `stability` is the share of resampled validation sets in which a feature keeps its place,
    given those before it, and `rivals` names who would take it. `leaks` give the label away.
    """

    method: str
    order: tuple[str, ...]
    auc: FloatArray
    auc_error: FloatArray
    significance: FloatArray | None
    significance_error: FloatArray | None
    reach: Reach | None
    entropy_reduction: FloatArray
    plateau: int
    still_rising: bool
    adds_nothing: tuple[str, ...]
    stability: FloatArray
    rivals: dict[str, str]
    idle: dict[str, str]
    leaks: tuple[str, ...]
    overtraining: Overtraining
    distributions: dict[str, Shapes]
    yields: Yields | None
    keep: tuple[str, ...]
    network: Network | None
    placeholders: tuple[float, ...]
    events: dict[str, int]
    seed: int

    @property
    def best(self) -> tuple[str, ...]:
        """The smallest set of features that reaches the plateau."""
        return self.order[: self.plateau]

    def verdict(self) -> str:
        if self.order[0] in self.adds_nothing:
            return "No feature tells these signal and background events apart: the AUC is near 0.5."
        figures = f"AUC {self.describe_auc(self.plateau)}"
        if self.reach is not None:
            figures += f", significance {with_error(self.reach.z, self.reach.error)}"
        warning = leak_warning(self.leaks)
        if len(self.order) == 1:
            return f"{warning}{self.order[0]} reaches {figures}."
        trend = (
            "The curve still rises at its end, so further features may help."
            if self.still_rising
            else "The rest add little or nothing."
        )
        verb = "reaches" if self.plateau == 1 else "reach"
        return f"{warning}{self.plateau} of {len(self.order)} features {verb} {figures}. {trend}"

    def describe_auc(self, k: int) -> str:
        return with_error(self.auc[k - 1], self.auc_error[k - 1])

    def summary(self) -> Summary:
        firm = next((k for k, share in enumerate(self.stability) if share < _FIRM), len(self.order))
        facts = {
            "Smallest set": ", ".join(self.best),
            "Stable order": f"the first {firm}, in at least {_FIRM:.0%} of resamples"
            if firm
            else f"no: {self.rivals[self.order[0]]} could as well be first",
        }
        if self.yields is not None and self.reach is not None:
            facts["Expected events"] = (
                f"{self.yields.signal:,.4g} signal and {self.yields.background:,.6g} background"
                + (f" ± {100 * self.yields.uncertainty:.3g}%" if self.yields.uncertainty else "")
                + f"; {self.reach.signal:,.4g} and {self.reach.background:,.4g} pass the best cut"
            )
        facts |= {
            "Overtraining": self.overtraining.describe(),
            "Classifier": "boosted trees" if self.network is None else self.network.describe(),
            "Events": describe_events(self.events),
            "Seed": str(self.seed),
        }
        title = f"Feature ranking ({self.method})"
        notes = self.overtraining.notes()
        if self.events["test"] < _FEW_EVENTS:
            notes.append("With so few test events, the errors are themselves rough.")
        return Summary(title, self.verdict(), facts, [self._table()], notes)

    def figures(self) -> dict[str, list[str]]:
        """The figures of merit for each k, as text."""
        figures = {"AUC": list(map(with_error, self.auc, self.auc_error))}
        if self.significance is not None and self.significance_error is not None:
            shown = map(with_error, self.significance, self.significance_error)
            figures["Significance"] = list(shown)
        return figures

    def _table(self) -> Table:
        places = range(len(self.order))
        columns = {"k": [str(index + 1) for index in places], "Feature": list(self.order)}
        columns |= self.figures()
        columns["Nats"] = [f"{nats:z.5f}" for nats in self.entropy_reduction]
        columns["Stability"] = [
            "" if name in self.idle or name in self.keep else f"{share:.0%}"
            for name, share in zip(self.order, self.stability, strict=True)
        ]
        columns["Remark"] = [self._remark(index) for index in places]
        return Table(
            "The best k features", list(columns), list(zip(*columns.values(), strict=True))
        )

    def _remark(self, index: int) -> str:
        name = self.order[index]
        remarks = {
            "gives the label away": name in self.leaks,
            "kept": name in self.keep,
            "plateau": index + 1 == self.plateau and name not in self.adds_nothing,
            "adds nothing": name in self.adds_nothing,
            self.idle.get(name, ""): name in self.idle,
            f"close to {self.rivals.get(name)}": self.stability[index] < _FIRM
            and name not in self.adds_nothing,
        }
        return "; ".join(remark for remark, applies in remarks.items() if applies)

    def plots(self) -> Mapping[str, Drawing]:
        from bumpscope.plot.classes import draw_scores, draw_shapes

        plots = _curves({self.method: self})
        plots["scores"] = partial(draw_scores, self.overtraining)
        for place, (name, shapes) in enumerate(self.distributions.items(), 1):
            plots[f"feature_{place}"] = partial(draw_shapes, shapes, name)
        return plots


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    """Rankings by name, drawn on the same axes."""

    rankings: dict[str, Ranking]

    def summary(self) -> Summary:
        longest = max(len(ranking.order) for ranking in self.rankings.values())
        header, columns = ["k"], [[str(k) for k in range(1, longest + 1)]]
        for label, ranking in self.rankings.items():
            figures = ranking.figures()
            header += [label, *figures]
            columns += [list(ranking.order), *figures.values()]
        rows = list(zip_longest(*columns, fillvalue=""))
        verdict = " ".join(f"{label}: {each.verdict()}" for label, each in self.rankings.items())
        return Summary("Feature rankings", verdict, tables=[Table("The best k", header, rows)])

    def plots(self) -> Mapping[str, Drawing]:
        first = next(iter(self.rankings.values()))
        return dict(first.plots()) | _curves(self.rankings)


def compare(*rankings: Ranking, **named: Ranking) -> Comparison:
    """Set rankings side by side, each under its method or under its keyword."""
    labelled = {ranking.method: ranking for ranking in rankings} | named
    if not labelled or len(labelled) < len(rankings) + len(named):
        raise InputError("give rankings by different methods, or name each: compare(a=..., b=...)")
    return Comparison(labelled)


def _curves(rankings: Mapping[str, Ranking]) -> dict[str, Drawing]:
    from bumpscope.plot.ranking import draw_curves

    plots: dict[str, Drawing] = {"auc": partial(draw_curves, rankings, "auc")}
    if all(ranking.significance is not None for ranking in rankings.values()):
        plots["significance"] = partial(draw_curves, rankings, "significance")
    return plots
