"""The search for the best sum of one term, of two terms, and so on, all of one dimension."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations, combinations_with_replacement, product
from typing import NamedTuple

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.errors import InputError
from bumpscope.features.construction.beam import Beam, Pick
from bumpscope.features.construction.job import Job
from bumpscope.features.construction.regression import regress
from bumpscope.features.formulas.formula import Term, significant
from bumpscope.features.formulas.quantities import Quantity, vocabulary
from bumpscope.features.fourvectors.objects import Objects
from bumpscope.features.inputs.sample import Sample, Truth
from bumpscope.features.inputs.table import PLENTY
from bumpscope.features.inputs.thinning import thinned
from bumpscope.features.metrics.roc import area
from bumpscope.progress import progress_bar

_SEARCH_EVENTS = 8_000
_BEAM_WIDTH = 8
# Products are formed among so many quantities of each dimension, which bounds their number.
_FACTORS = 16
_SIGNED_FACTORS = 4
# The fall in loss, in nats, that each further quantity in a formula must bring.
_PRICE = 5e-4
# Below this share of its energy, an object's mass is mostly rounding.
_LIGHT = 0.01
_SAME_AUC = 3e-4


class TermSum(NamedTuple):
    coefficients: tuple[float, ...]
    terms: tuple[Term, ...]


@dataclass(frozen=True, eq=False)
class _Events:
    """A thinned copy of the training events, and the rows that each regression starts with."""

    truth: Truth
    base: FloatArray
    value: Callable[[Quantity], FloatArray]

    @classmethod
    def of(
        cls, sample: Sample, objects: Objects, base: FloatArray, size: int, rng: np.random.Generator
    ) -> "_Events":
        rows, truth = thinned(sample.truth, size, rng)
        vectors = objects.vectors({name: sample.values(name, rows) for name in sample.names})
        return cls(truth, base[:, rows], cache(lambda quantity: quantity.of(vectors)))

    def standardised(self, values: FloatArray) -> tuple[FloatArray, float]:
        """Centred and scaled, with the scale. A term that is undefined somewhere becomes zero."""
        low, middle, high = np.sort(values[:1000])[np.arange(1, 6, 2) * min(len(values), 1000) // 6]
        if not (np.isfinite(values).all() and high - low > 1e-4 * abs(middle)):
            return np.zeros(len(values)), 1.0
        return np.clip((values - middle) / (high - low), -1e4, 1e4), high - low

    def beam(self, rows: Iterator[FloatArray], prices: FloatArray) -> Beam:
        pool = np.empty((len(prices), len(self.truth)), np.float32)
        for index, values in enumerate(rows):
            pool[index] = self.standardised(values)[0]
        return Beam(pool, prices, self.base, self.truth)


def search(job: Job, offset: FloatArray | None, length: int) -> list[TermSum]:
    """The best sum of each length. It is fitted on top of `offset`, a part of β·x already known."""
    train, objects = job.sample.only(job.columns).take(job.split.train), job.objects
    rng = np.random.default_rng([job.seed, 1])
    base = np.array([np.ones(len(train.truth))] + ([] if offset is None else [offset]))
    few, many = (_Events.of(train, objects, base, size, rng) for size in (_SEARCH_EVENTS, PLENTY))
    known = vocabulary(objects.visible, objects.missing, objects.charged)
    quantities = [each for each in known if _usable(each, few)]
    if not quantities:
        raise InputError("the objects are the same in nearly every event, so no formula can help")
    factors = _factors(quantities, few)
    # With few events, the best of thousands of terms gains about this much by chance.
    price = max(_PRICE, 3 * few.truth.squares.sum())
    best: dict[int, tuple[float, TermSum]] = {}
    with progress_bar(2 * length, "formulas") as bar:
        for dimension in (1, 0):
            terms = _terms(quantities, factors, dimension, few)
            prices = price * np.array([_length(term) for term in terms])
            beam = few.beam((term.of(few.value) for term in terms), prices)
            for count, pick in enumerate(beam.grow(length, _BEAM_WIDTH)):
                found = _refitted([terms[row] for row in pick.members], pick, many)
                if count not in best or pick.penalised_loss < best[count][0]:
                    best[count] = pick.penalised_loss, found
                bar.update()
    single, *longer = (found for _, found in best.values())
    return [_plainest(single, many) if offset is None else single, *longer]


def _plainest(single: TermSum, events: _Events) -> TermSum:
    """One quantity of a lone term, if it does as well: x·|x| may fit best, but cuts as x does."""

    def auc(found: TermSum) -> float:
        values = found.coefficients[0] * found.terms[0].of(events.value)
        return area(values, events.truth).value

    plain = [
        TermSum((sign,), (Term((q,)),)) for q in single.terms[0].quantities for sign in (1.0, -1.0)
    ]
    best = max(plain, key=auc)
    return best if auc(best) > auc(single) - _SAME_AUC else single


def _usable(quantity: Quantity, events: _Events) -> bool:
    values = events.value(quantity)
    if quantity.kind == "mass" and len(quantity.groups[0]) == 1:
        energies = events.value(replace(quantity, kind="e"))
        if np.mean(values > _LIGHT * energies) < 0.1:
            return False
    return bool(events.standardised(values)[0].any())


def _factors(quantities: list[Quantity], events: _Events) -> list[Quantity]:
    """The quantities from most to least promising in a product, which is a sum of logarithms."""
    positive = [each for each in quantities if not each.signed]
    signed = [each for each in quantities if each.signed]
    logs = (np.log(each + 1e-3 * each.mean()) for each in map(events.value, positive))
    best = _leading(positive, logs, 2 * _FACTORS, events)
    return best + _leading(signed, map(events.value, signed), _SIGNED_FACTORS, events)


def _leading(
    quantities: list[Quantity], rows: Iterator[FloatArray], count: int, events: _Events
) -> list[Quantity]:
    chosen: tuple[int, ...] = ()
    for pick in events.beam(rows, np.zeros(len(quantities))).grow(count, 1, exchange=False):
        chosen = pick.members
    return [quantities[index] for index in chosen]


def _terms(
    quantities: list[Quantity], factors: list[Quantity], dimension: int, events: _Events
) -> list[Term]:
    """Every candidate whose unit is energy to the power `dimension`."""
    alone = [quantity for quantity in quantities if quantity.dimension == dimension]
    signed = [q for q in factors if q.signed]
    positive = [q for q in factors if not q.signed]
    energies, angles = (
        sorted([q for q in positive if q.dimension == power][:_FACTORS], key=quantities.index)
        for power in (1, 0)
    )
    terms = [Term((quantity,)) for quantity in alone]
    terms += [Term((_window(quantity, events),)) for quantity in alone]
    tops: list[tuple[Quantity, ...]]
    if dimension == 1:
        terms += [Term(pair, rooted=True) for pair in combinations(energies, 2)]
        terms += map(Term, product(energies, angles + signed))
        tops = list(combinations_with_replacement(energies, 2))
        terms += [Term((energy,), angle) for energy, angle in product(energies, angles)]
    else:
        terms += map(Term, combinations_with_replacement(angles, 2))
        terms += map(Term, product(angles, signed))
        # Two signs may tell only together, as sin Δφ and Δη do for a CP-odd coupling.
        sines = [each for each in alone if each.kind == "sin_dphi"]
        pairs = ((each, replace(each, kind="signed_deta", charge=None)) for each in sines)
        terms += [Term(pair) for pair in pairs if pair[1] in alone]
        tops = [(energy,) for energy in energies]
    terms += [Term(top, below) for top, below in product(tops, energies) if below not in top]
    return [term for term in terms if term.below is None or events.value(term.below).all()]


def _window(quantity: Quantity, events: _Events) -> Quantity:
    """The distance from the signal's median, for a signal that peaks inside the background."""
    signal = events.truth.is_signal
    values, weights = events.value(quantity)[signal], np.abs(events.truth.weights[signal])
    median = np.quantile(values, 0.5, weights=weights, method="inverted_cdf")
    return replace(quantity, centre=significant(float(median), 4))


def _length(term: Term) -> int:
    return sum(1 + (quantity.centre is not None) for quantity in term.quantities)


def _refitted(terms: Sequence[Term], pick: Pick, events: _Events) -> TermSum:
    """Fit on more events, put the term of most sway first, and keep no more digits than matter."""
    values = np.array([term.of(events.value) for term in terms])
    defined = np.isfinite(values).all(axis=0)
    values, truth = values[:, defined], events.truth[defined]
    rows, scales = zip(*map(events.standardised, values), strict=True)
    design = np.vstack([events.base[:, defined], rows])
    fitted = regress(design, truth, pick.fit.coefficients).coefficients[-len(terms) :]
    order = np.argsort(-np.abs(fitted))
    exact = (fitted / scales)[order] / (abs(fitted / scales)[order[0]] or 1)
    target = area(exact @ values[order], truth).value
    for digits in range(2, 6):
        rounded = tuple(significant(coefficient, digits) for coefficient in exact)
        if abs(area(rounded @ values[order], truth).value - target) < _SAME_AUC:
            break
    return TermSum(rounded, tuple(terms[index] for index in order))
