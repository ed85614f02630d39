"""What the function families share: an order that is given, or chosen again in every toy."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.background.continuum import Continuum
from bumpscope.background.fit import Fit
from bumpscope.background.functions.domain import Curve, Deviance, Domain
from bumpscope.background.functions.orders import OrderTest
from bumpscope.background.left_out import LeftOut
from bumpscope.background.model import Background, Model
from bumpscope.data.masks import Mask, windows
from bumpscope.errors import InputError
from bumpscope.inputs import Histogram
from bumpscope.likelihood.basis import Basis
from bumpscope.spectrum import Spectrum, as_spectrum

Order = int | str

# An order that the data reject by this deviance is rejected by every toy, so none tries it.
_HOPELESS = 200.0


@dataclass(frozen=True)
class Family(OrderTest, Background):
    """Nested functions, fitted by maximum likelihood. An order of "auto" is chosen by `test`.

    It is the lowest that the next does not improve on at `level`, nor the next two at a tenth of
    it. `test` is "likelihood-ratio" or "F". `mask` is a (low, high) window, or a list of them,
    that the background-only fit leaves out. Scans and yields also keep any peak above 4.5 sigma
    out of the choice of order, and out of the background that they show.
    """

    mask: Mask = field(default=None, kw_only=True)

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
        super().__post_init__()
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
    def curves(self, domain: Domain, orders: range) -> Callable[[int], Curve]:
        """What fits any of `orders`; it must survive pickling."""

    @abstractmethod
    def name(self, order: int) -> str:
        """For the reader of a result."""

    def fit(self, spectrum: Histogram) -> Fit:
        left_out = LeftOut.only(as_spectrum(spectrum), self.mask)
        return _Ladder(self, Domain.of(left_out, self.least_bins)).fit

    def prepare(self, spectrum: Spectrum) -> Model:
        left_out = LeftOut.with_peaks(spectrum, self.mask, self.least_bins)
        return _Ladder(self, Domain.of(left_out, self.least_bins)).model()

    def fitted_to(self, spectrum: Spectrum, events: FloatArray, deviance: Deviance | None) -> Model:
        """Fitted to the background's share of the `events`. `deviance` judges each order's fit."""
        domain = Domain.of(LeftOut.only(spectrum, None), self.least_bins, events)
        ladder = _Ladder(self, domain, deviance)
        basis = ladder.curve(ladder.index).likelihood.basis
        return domain.model(Continuum.of(ladder.fit, ladder.form, basis))


@dataclass(frozen=True, eq=False)
class _Ladder:
    """The fits of one domain at each of `orders`, made when asked for; `index` is the chosen.

    They are compared by `judge`, if given.
    """

    family: Family
    domain: Domain
    judge: Deviance | None = None
    _curves: dict[int, Curve] = field(default_factory=dict)

    @property
    def filled(self) -> int:
        return int(np.count_nonzero(self.domain.entries))

    @cached_property
    def orders(self) -> range:
        family, lowest = self.family, self.family.lowest_order
        most = min(family.tried[-1], self.filled // 2 - family.extra_parameters)
        return range(lowest, max(most if family.order == "auto" else 0, lowest) + 1)

    @property
    def ranks(self) -> range:
        extra = self.family.extra_parameters
        return range(self.orders.start + extra, self.orders.stop + extra)

    @cached_property
    def index(self) -> int:
        picks = self.family.choose_order(
            lambda index, _: np.array([self.deviance(index)]), self.ranks, np.array([self.filled])
        )
        return int(picks[0])

    @cached_property
    def fit(self) -> Fit:
        name, flags = self.family.name(self.orders[self.index]), []
        if self.family.order == "auto":
            name += f", chosen by the {self.family.test} test"
            if self.index == len(self.orders) - 1:
                flags.append(f"the order ended on the highest that is tried, {self.orders[-1]}")
        if self.filled < self.ranks[self.index]:
            flags.append(f"the bins with events ({self.filled}) are too few to fix every parameter")
        return self.curve(self.index).describe(self.domain, name, flags)

    @property
    def form(self) -> Family:
        frozen: dict[str, Any] = {self.family.order_name: self.orders[self.index], "mask": None}
        return replace(self.family, **frozen)

    def model(self) -> Model:
        peaks, last = self.domain.left_out.peaks, len(self.orders) - 1
        # A term that the test could not see may still be there. Toys hold what the data show of it.
        truth = self.curve(self.index if peaks else min(self.index + 1, last)).likelihood.background
        lowest = next((k for k in range(self.index) if not self._is_hopeless(k)), self.index)
        others = {"truth": truth, "forms": last + 1, "ladder": self, "lowest": lowest}
        continuum = _Orders.of(
            self.fit, self.form, self.curve(self.index).likelihood.basis, **others
        )
        # A toy that rivals a peak would have it left out too, so it must not raise the order.
        return self.domain.model(continuum.held() if peaks or not last else continuum)

    def _is_hopeless(self, index: int) -> bool:
        rich = self.deviance(min(index + 2, len(self.orders) - 1))
        # The F-test measures a gain against the misfit that is left.
        misfit = rich / self.filled if self.family.test == "F" else 1
        return self.deviance(index) - rich > _HOPELESS * max(misfit, 1)

    @cached_property
    def _fit_order(self) -> Callable[[int], Curve]:
        return self.family.curves(self.domain, self.orders)

    def curve(self, index: int) -> Curve:
        if index not in self._curves:
            self._curves[index] = self._fit_order(self.orders[index])
        return self._curves[index]

    def deviance(self, index: int) -> float:
        likelihood = self.curve(index).likelihood
        return self.judge(likelihood) if self.judge else 2 * likelihood.nll


@dataclass(frozen=True, eq=False, kw_only=True)
class _Orders(Continuum):
    """Its forms count the orders upwards from the data's, and then go round."""

    ladder: _Ladder
    #: The index of the lowest order that toys try.
    lowest: int

    def choose(self, values: FloatArray) -> IntArray:
        def deviances(above_lowest: int, rows: IntArray) -> FloatArray:
            likelihood = self.ladder.curve(self.lowest + above_lowest).likelihood
            return 2 * likelihood.maximise(values[rows], quick=True).nll

        filled = np.count_nonzero(values[:, self.used & ~self.masked], axis=1)
        picks = self.ladder.family.choose_order(deviances, self.ladder.ranks[self.lowest :], filled)
        return (picks + self.lowest - self.ladder.index) % self.forms

    def basis_of(self, form: int) -> Basis:
        return self.ladder.curve((self.ladder.index + form) % self.forms).likelihood.basis
