"""The result of a ranking, and several side by side."""

from dataclasses import dataclass, field
from itertools import zip_longest

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.errors import InputError
from bumpscope.features.inputs.bookkeeping import left_out_facts
from bumpscope.features.inputs.sample import split_facts
from bumpscope.features.metrics.distributions import Overtraining, Shapes
from bumpscope.features.metrics.reach import Reach, Yields
from bumpscope.features.metrics.screening import leak_warning
from bumpscope.features.models.network import Network
from bumpscope.result import Result
from bumpscope.summary import Summary, Table, describe_events, with_error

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
    `significance_is_bound` marks the significances that a lack of simulated events may hold down.
    `left_out` says why a column was not ranked, and `copies` counts the rows that repeat an event.

    `order` has the names, and `auc`, `auc_error` and `significance_error` are for the best k of
    them. `adds_nothing` names those that do not help, and `idle` says which are constant or copies.
    `distributions` has the shapes of the leading ones, and `events` the size of the training,
    validation and test parts. `method`, `keep`, `network` and `placeholders` are those of the call.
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
    significance_is_bound: BoolArray | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    copies: int | None = None

    @property
    def best(self) -> tuple[str, ...]:
        """The smallest set of features that reaches the plateau."""
        return self.order[: self.plateau]

    @property
    def is_bound(self) -> bool:
        """Whether `reach` is only a lower bound, as too few simulated events pass a tighter cut."""
        return bool(self.bounds()[self.plateau - 1])

    def verdict(self) -> str:
        warning = leak_warning(self.leaks, self.left_out)
        if self.order[0] in self.adds_nothing:
            return f"{warning}No feature tells signal from background: the AUC is close to 0.5."
        figures = f"an AUC of {self.describe_auc(self.plateau)}"
        if self.reach is not None:
            z = with_error(self.reach.z, self.reach.error)
            figures += f" and an expected significance of {'at least ' if self.is_bound else ''}{z}"
        if self.is_bound:
            trend = (
                " That is a lower bound: too few simulated events pass a tighter cut, "
                "which may do far better, and may gain from further features."
            )
        elif len(self.order) == 1:
            trend = ""
        elif self.still_rising:
            trend = " The AUC still rises with the last of them, so further features may help."
        else:
            trend = " The others add little or nothing."
        some = f"{self.plateau} of {len(self.order)} features" if self.order[1:] else self.order[0]
        return f"{warning}{some} {'reaches' if self.plateau == 1 else 'reach'} {figures}.{trend}"

    def describe_auc(self, k: int) -> str:
        return with_error(self.auc[k - 1], self.auc_error[k - 1])

    def summary(self) -> Summary:
        firm = next((k for k, share in enumerate(self.stability) if share < _FIRM), len(self.order))
        places = "the first place holds" if firm == 1 else f"the first {firm} places hold"
        facts = {
            "Features to use": ", ".join(self.best),
            "Order": f"{places} in at least {_FIRM:.0%} of resampled events"
            if firm
            else f"not certain: {self.rivals[self.order[0]]} could as well be first",
            **left_out_facts(self.left_out),
        }
        if self.yields is not None and self.reach is not None:
            known = f" ± {100 * self.yields.uncertainty:.3g}%" if self.yields.uncertainty else ""
            cut = "the tightest cut that can be judged" if self.is_bound else "the best cut"
            (s, b), (passing, left) = (
                map(describe_events, (e.signal, e.background)) for e in (self.yields, self.reach)
            )
            facts["Expected events"] = (
                f"{s} signal and {b}{known} background, of which {passing} and {left} pass {cut}"
            )
        facts |= {
            "Overtraining": self.overtraining.describe(),
            "Classifier": "boosted trees" if self.network is None else self.network.describe(),
            **split_facts(self.events, self.copies, self.seed),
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
            figures["Significance"] = [
                f"≥ {z}" if bound else z for z, bound in zip(shown, self.bounds(), strict=True)
            ]
        return figures

    def bounds(self) -> BoolArray:
        """Which significances are known to be only lower bounds."""
        known = self.significance_is_bound
        return np.zeros(len(self.order), bool) if known is None else known

    def _table(self) -> Table:
        places = range(len(self.order))
        columns = {"k": [str(index + 1) for index in places], "Feature": list(self.order)}
        columns |= self.figures()
        columns["Nats added"] = [f"{nats:z.5f}" for nats in self.entropy_reduction]
        columns["Stability"] = [
            "" if name in self.idle or name in self.keep else f"{share:.0%}"
            for name, share in zip(self.order, self.stability, strict=True)
        ]
        columns["Remark"] = [self._remark(index) for index in places]
        rows = list(zip(*columns.values(), strict=True))
        return Table("The best k features", list(columns), rows)

    def _remark(self, index: int) -> str:
        name = self.order[index]
        useless = name in self.adds_nothing
        remarks = {
            "gives the label away": name in self.leaks,
            "kept": name in self.keep,
            "plateau": index + 1 == self.plateau and not (useless or self.is_bound),
            "no gain in AUC" if self.is_bound else "adds nothing": useless,
            self.idle.get(name, ""): name in self.idle,
            f"about as good as {self.rivals.get(name)}": self.stability[index] < _FIRM
            and not useless,
        }
        return "; ".join(remark for remark, applies in remarks.items() if applies)


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    """The `rankings` by name, drawn on the same axes."""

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


def compare(*rankings: Ranking, **named: Ranking) -> Comparison:
    """Set rankings side by side, each under its method or under its keyword.

    >>> import numpy as np
    >>> rng, labels = np.random.default_rng(0), np.arange(1000) % 2
    >>> table = {"noise": rng.normal(size=1000), "x": rng.normal(labels, 1)}
    >>> from bumpscope.features import rank
    >>> rankings = [rank(table, labels, network=Network(width, 1, 25)) for width in (4, 8)]
    >>> list(compare(narrow=rankings[0], wide=rankings[1]).rankings)
    ['narrow', 'wide']
    """
    labelled = {ranking.method: ranking for ranking in rankings} | named
    if not labelled or len(labelled) < len(rankings) + len(named):
        raise InputError("give rankings by different methods, or name each: compare(a=..., b=...)")
    return Comparison(labelled)
