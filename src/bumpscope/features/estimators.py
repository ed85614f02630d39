"""Ranking and construction as scikit-learn estimators."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from bumpscope.arrays import BoolArray, FloatArray
from bumpscope.errors import InputError, needs_extra
from bumpscope.features.construction.construct import construct
from bumpscope.features.inputs.table import PLACEHOLDERS, TableLike, Weights
from bumpscope.features.models.network import Network
from bumpscope.features.ranking.rank import rank

with needs_extra("ml"):
    from sklearn.base import BaseEstimator, TransformerMixin
    from sklearn.feature_selection import SelectorMixin
    from sklearn.utils import ClassifierTags, Tags, check_random_state
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data

RandomState = int | np.random.RandomState | None


@dataclass(eq=False, repr=False)
class Selector(SelectorMixin, BaseEstimator):
    """Keep the best `k` features, or by default the smallest set that reaches the plateau.

    After `fit`, `ranking_` is the whole `Ranking`. Either of the two classes may be the signal.

    `method`, `network` and `placeholders` are those of `rank`, and `random_state` is its `rng`.
    """

    k: int | None = None
    _: KW_ONLY
    method: str = "masked"
    network: Network | None = None
    placeholders: Sequence[float] = PLACEHOLDERS
    random_state: RandomState = 0

    def fit(
        self, X: TableLike, y: ArrayLike, sample_weight: Weights = None, *, weights: Weights = None
    ) -> Self:
        """`sample_weight`, or `weights`, are event weights: 2 is one event that counts double."""
        values, y = validate_data(self, X, y, ensure_all_finite="allow-nan", ensure_min_samples=2)
        check_classification_targets(y)
        classes, index = np.unique(y, return_inverse=True)
        if len(classes) > 2:
            raise InputError(f"Only binary classification is supported; got {len(classes)} classes")
        default_names = [f"x{place}" for place in range(values.shape[1])]
        names = list(getattr(self, "feature_names_in_", default_names))
        settings = _arguments(self, sample_weight, weights)
        table, most = dict(zip(names, values.T, strict=True)), settings.pop("k")
        self.ranking_ = rank(table, index, max_features=most, **settings)
        self.support_ = np.isin(names, self.ranking_.order if self.k else self.ranking_.best)
        return self

    def _get_support_mask(self) -> BoolArray:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags


@dataclass(eq=False, repr=False)
class Constructor(TransformerMixin, BaseEstimator):
    """Turn a table with named columns into the one feature that `construct` finds for it.

    After `fit`, `construction_` is the whole result.

    `objects`, `missing`, `form`, `max_terms`, `given` and `placeholders` are those of `construct`,
    and `random_state` is its `rng`.
    """

    objects: Sequence[str] = ()
    missing: str | None = None
    _: KW_ONLY
    form: str = "search"
    max_terms: int = 6
    given: Sequence[str] = ()
    placeholders: Sequence[float] = PLACEHOLDERS
    random_state: RandomState = 0

    def fit(
        self, X: TableLike, y: ArrayLike, sample_weight: Weights = None, *, weights: Weights = None
    ) -> Self:
        settings = _arguments(self, sample_weight, weights)
        self.construction_ = construct(X, y, compare=False, **settings)
        return self

    def transform(self, X: TableLike) -> FloatArray:
        check_is_fitted(self)
        return self.construction_.transform(X)[:, None]

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array(["constructed"], dtype=object)


def _arguments(
    estimator: BaseEstimator, sample_weight: Weights, weights: Weights
) -> dict[str, Any]:
    """Its parameters and the weights, under the names that our functions have for them."""
    if sample_weight is not None and weights is not None:
        raise InputError("give sample_weight or weights, which are the same, but not both")
    settings = estimator.get_params(deep=False)
    if not isinstance(seed := settings.pop("random_state"), int | np.integer):
        seed = check_random_state(seed).randint(2**31 - 1)
    return settings | {"rng": int(seed), "weights": sample_weight if weights is None else weights}
