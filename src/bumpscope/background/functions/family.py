"""What the function families share: an order that is given, or chosen again in every toy."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.background.fit import Fit
from bumpscope.background.functions.domain import Curve, Deviance, Domain, bins_for_scans
from bumpscope.background.functions.orders import TESTS, OrderTest
from bumpscope.background.left_out import LeftOut
from bumpscope.background.masks import Mask, windows
from bumpscope.background.model import Background, Tuned, check_fittable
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
    that the background-only fit leaves out. Scans and yields also keep any peak above 4.5 sigma
    out of the choice of order, and out of the background that they show.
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

    @property
    def lowest_order(self) -> int:
        return self.tried[0] if self.order == "auto" else int(self.order)

    @property
    def least_bins(self) -> int:
        return self.lowest_order + self.extra_parameters + 1

    @abstractmethod
    def curves(self, domain: Domain, orders: range, unit: str) -> Callable[[int], Curve]:
        """What fits any of `orders`; it must survive pickling. `unit` is that of the masses."""

    @abstractmethod
    def name(self, order: int) -> str:
        """For the reader of a result."""

    def fit(self, spectrum: Any) -> Fit:
        return _Ladder(self, LeftOut.only(as_spectrum(spectrum), self.mask)).fit

    def prepare(self, spectrum: Any) -> Tuned:
        left_out = LeftOut.with_peaks(as_spectrum(spectrum), self.mask, self.least_bins)
        return _TunedFamily(_Ladder(self, left_out))

    def fitted_to(self, spectrum: Spectrum, events: FloatArray, deviance: Deviance | None) -> Tuned:
        """Fitted to the background's share of the `events`. `deviance` judges each order's fit."""
        ladder = _Ladder(self, LeftOut.only(spectrum, None), events, deviance)
        return ladder.curve(ladder.index).tuned(ladder.fit, ladder.left_out, ladder.domain)


class _Ladder:
    """The fits of one spectrum at each of `orders`, made when asked for; `index` is the chosen."""

    def __init__(
        self,
        family: Family,
        left_out: LeftOut,
        events: FloatArray | None = None,
        deviance: Deviance | None = None,
    ) -> None:
        self.left_out, self.domain, self._deviance = left_out, Domain.of(left_out, events), deviance
        self.test, spectrum = OrderTest(family.test, family.level), left_out.spectrum
        auto, lowest, extra = family.order == "auto", family.lowest_order, family.extra_parameters
        check_fittable(spectrum, self.domain.inverse_weights, family.least_bins)
        filled = int(np.count_nonzero(self.domain.entries))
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
        self.fit = self.curve(self.index).describe(left_out, self.domain, name, flags)

    def curve(self, index: int) -> Curve:
        if index not in self._curves:
            self._curves[index] = self._fit_order(self.orders[index])
        return self._curves[index]

    def deviance(self, index: int) -> float:
        likelihood = self.curve(index).likelihood
        return self._deviance(likelihood) if self._deviance else 2 * likelihood.nll


class _TunedFamily(Tuned):
    """Settings count the orders upwards from the data's, and then go round."""

    def __init__(self, ladder: _Ladder) -> None:
        self._ladder = ladder
        index = ladder.index
        # A term that the test could not see may still be there. Toys hold what the data show of it.
        richer = ladder.curve(min(index + (not ladder.left_out.peaks), self.settings - 1))
        self._lowest = 0
        while self._lowest < index and self._is_hopeless(self._lowest):
            self._lowest += 1
        truth, bins = richer.likelihood.background, bins_for_scans(ladder.left_out, ladder.domain)
        super().__init__(ladder.fit, self.basis(0), truth=truth, **bins)

    @property
    def settings(self) -> int:
        return len(self._ladder.orders)

    def choose(self, values: FloatArray) -> IntArray:
        ladder = self._ladder
        # A toy that rivals a peak would have it left out too, so it must not raise the order.
        if self.settings == 1 or self.peaks:
            return super().choose(values)
        filled = np.count_nonzero(values[:, (self.inverse_weights > 0) & ~self.masked], axis=1)
        ranks = ladder.ranks[self._lowest :]
        picks = ladder.test.choose(partial(self._deviances, values), ranks, filled)
        return (picks + self._lowest - ladder.index) % self.settings

    def basis(self, setting: int) -> Basis:
        return self._ladder.curve((self._ladder.index + setting) % self.settings).likelihood.basis

    def _deviances(self, values: FloatArray, above_lowest: int, rows: IntArray) -> FloatArray:
        setting = (self._lowest + above_lowest - self._ladder.index) % self.settings
        return 2 * self.likelihood(setting, masked=True).maximise(values[rows], quick=True).nll

    def _is_hopeless(self, index: int) -> bool:
        ladder = self._ladder
        rich = ladder.deviance(min(index + 2, self.settings - 1))
        # The F-test measures a gain against the misfit that is left.
        misfit = rich / np.count_nonzero(ladder.domain.entries) if ladder.test.test == "F" else 1
        return ladder.deviance(index) - rich > _HOPELESS * max(misfit, 1)
