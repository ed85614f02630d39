"""What the function families share: an order that is given, or chosen again in every toy."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.background.fit import Fit
from bumpscope.background.functions.domain import Curve, Domain
from bumpscope.background.functions.orders import TESTS, OrderTest
from bumpscope.background.masks import Mask, masked_bins, windows
from bumpscope.background.model import Background, Tuned, check_fittable, usable_inverse_weights
from bumpscope.errors import InputError, check_choice
from bumpscope.likelihood.basis import Basis
from bumpscope.spectrum import Spectrum, as_spectrum

Order = int | str

# An order that the data reject by this deviance is rejected by every toy, so none tries it.
_HOPELESS = 200.0


@dataclass(frozen=True)
class Family(Background):
    """Nested functions, fitted by maximum likelihood. An order of "auto" is chosen by `test`.

    It is the lowest that the next does not improve on at `level`, nor the next two at a tenth of
    it. `test` is "likelihood-ratio" or "F". `mask` is a (low, high) window, or a list of them,
    that the background-only fit leaves out.
    """

    _: KW_ONLY
    test: str = "likelihood-ratio"
    level: float = 0.05
    mask: Mask = None

    #: The field that holds the order; the orders allowed, and those that "auto" tries; and the
    #: number of parameters less the order.
    order_name: ClassVar[str]
    allowed: ClassVar[range]
    tried: ClassVar[range]
    extra_parameters: ClassVar[int]

    def __post_init__(self) -> None:
        whole = isinstance(self.order, int | np.integer) and not isinstance(self.order, bool)
        if not (self.order in self.allowed if whole else str(self.order) == "auto"):
            raise InputError(
                f'{self.order_name} must be "auto" or a whole number from {self.allowed[0]} to '
                f"{self.allowed[-1]}; got {self.order!r}"
            )
        check_choice("test", self.test, TESTS)
        if not (isinstance(self.level, float) and 0 < self.level < 1):
            raise InputError(f"level must lie between 0 and 1; got {self.level!r}")
        windows(self.mask)

    @property
    def order(self) -> Order:
        return getattr(self, self.order_name)

    @abstractmethod
    def curves(self, domain: Domain, orders: range, unit: str) -> Callable[[int], Curve]:
        """What fits any of `orders`; it must survive pickling. `unit` is that of the masses."""

    @abstractmethod
    def name(self, order: int) -> str:
        """For the reader of a result."""

    def fit(self, spectrum: Any) -> Fit:
        return _Ladder(self, as_spectrum(spectrum)).fit

    def prepare(self, spectrum: Any, widths: Sequence[float] | None = None) -> Tuned:
        return _TunedFamily(_Ladder(self, as_spectrum(spectrum)))


class _Ladder:
    """The fits of one spectrum at each of `orders`, made when asked for; `index` is the chosen."""

    def __init__(self, family: Family, spectrum: Spectrum) -> None:
        self.family, self.domain = family, Domain.of(spectrum, family.mask)
        self.test = OrderTest(family.test, family.level)
        auto, extra = family.order == "auto", family.extra_parameters
        lowest = family.tried[0] if auto else int(family.order)
        check_fittable(spectrum, self.domain.inverse_weights, lowest + extra + 1)
        filled = np.count_nonzero(self.domain.entries)
        highest = min(family.tried[-1], filled // 2 - extra) if auto else lowest
        self.orders = range(lowest, max(highest, lowest) + 1)
        self.ranks = range(self.orders.start + extra, self.orders.stop + extra)
        self._fit_order = family.curves(self.domain, self.orders, spectrum.unit)
        self._curves: dict[int, Curve] = {}
        picks = self.test.choose(
            lambda index, _: np.array([self.deviance(index)]), self.ranks, np.array([filled])
        )
        self.index = int(picks[0])

        name, flags = family.name(self.orders[self.index]), []
        if auto:
            name += f", chosen by the {family.test} test"
            if self.index == len(self.orders) - 1:
                flags.append(f"the order ended on the highest that is tried, {self.orders[-1]}")
        if filled < self.ranks[self.index]:
            flags.append(f"the bins with events ({filled}) are too few to fix every parameter")
        self.fit = self.curve(self.index).describe(spectrum, self.domain, name, flags)

    def curve(self, index: int) -> Curve:
        if index not in self._curves:
            self._curves[index] = self._fit_order(self.orders[index])
        return self._curves[index]

    def deviance(self, index: int) -> float:
        return 2 * self.curve(index).likelihood.cost


class _TunedFamily(Tuned):
    """Settings count the orders upwards from the data's, and then go round."""

    def __init__(self, ladder: _Ladder) -> None:
        self._ladder, self.settings = ladder, len(ladder.orders)
        spectrum, index = ladder.fit.spectrum, ladder.index
        # A term that the test could not see may still be there. Toys hold what the data show of it.
        richer = ladder.curve(min(index + 1, self.settings - 1))
        self._lowest = 0
        while self._lowest < index and self._is_hopeless(self._lowest):
            self._lowest += 1
        super().__init__(
            ladder.fit,
            self.basis(0),
            truth=richer.likelihood.background,
            inverse_weights=usable_inverse_weights(spectrum) * ladder.domain.live,
            masked=masked_bins(spectrum, ladder.family.mask),
        )

    def choose(self, values: FloatArray) -> IntArray:
        ladder = self._ladder
        if self.settings == 1:
            return super().choose(values)
        filled = np.count_nonzero(values[:, ladder.domain.used], axis=1)
        ranks = ladder.ranks[self._lowest :]
        picks = ladder.test.choose(partial(self._deviances, values), ranks, filled)
        return (picks + self._lowest - ladder.index) % self.settings

    def basis(self, setting: int) -> Basis:
        return self._ladder.curve((self._ladder.index + setting) % self.settings).likelihood.basis

    def _deviances(self, values: FloatArray, above_lowest: int, rows: IntArray) -> FloatArray:
        likelihood = self._ladder.curve(self._lowest + above_lowest).likelihood
        return 2 * likelihood.maximise(values[rows], quick=True).cost

    def _is_hopeless(self, index: int) -> bool:
        ladder = self._ladder
        rich = ladder.deviance(min(index + 2, self.settings - 1))
        # The F-test measures a gain against the misfit that is left.
        misfit = rich / np.count_nonzero(ladder.domain.entries) if ladder.test.test == "F" else 1
        return ladder.deviance(index) - rich > _HOPELESS * max(misfit, 1)
