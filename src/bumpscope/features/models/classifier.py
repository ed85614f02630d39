"""Training a classifier, and scoring events with it. Scoring needs NumPy alone."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.features.inputs.bookkeeping import features_of, left_out_facts
from bumpscope.features.inputs.sample import Sample, Split, split_facts
from bumpscope.features.inputs.table import (
    PLACEHOLDERS,
    Columns,
    TableLike,
    Weights,
    named_columns,
    names_of,
    numeric_columns,
)
from bumpscope.features.inputs.units import Magnitudes, check_units, magnitudes_of
from bumpscope.features.metrics.distributions import Overtraining, overtraining
from bumpscope.features.metrics.roc import area
from bumpscope.features.metrics.screening import leak_warning, without_leaks
from bumpscope.features.models.learner import Learner
from bumpscope.features.models.network import Network, masked_forward
from bumpscope.features.models.numpy_engine import NumpyEngine
from bumpscope.features.models.scaling import Scaling
from bumpscope.result import Result
from bumpscope.summary import Summary, with_error
from bumpscope.toys.seeds import Seed, seed_of

if TYPE_CHECKING:
    from onnx import ModelProto


@dataclass(frozen=True, eq=False)
class Scorer:
    """A trained network. `ever_missing` marks the features that had gaps in training.

    `magnitudes` are those of the training events; where a saved file has none, the scales stand in.
    """

    scaling: Scaling
    weights: tuple[FloatArray, ...]
    biases: tuple[FloatArray, ...]
    ever_missing: BoolArray
    magnitudes: dict[str, Magnitudes] | None = None

    def __post_init__(self) -> None:
        # Scoring one event shows whether the shapes in a loaded file fit together.
        self.log_odds({name: [0.0] for name in self.scaling.names})

    def log_odds(self, table: TableLike) -> FloatArray:
        """Each event's estimate of the log of the likelihood ratio."""
        columns = numeric_columns(named_columns(table), self.scaling.names)
        return self.log_odds_of(columns, np.arange(len(columns[self.scaling.names[0]])))

    def log_odds_of(self, columns: Columns, rows: IntArray) -> FloatArray:
        values = self.scaling.apply(columns, rows)
        return self._through(NumpyEngine().predict, values).astype(float)

    def traced(self, columns: Iterable[np.ndarray]) -> np.ndarray:
        """The log odds in one pass, as a graph for ONNX needs them."""
        return self._through(masked_forward, self.scaling(columns).astype(np.float32))

    def _through(self, network: Callable[..., np.ndarray], values: np.ndarray) -> np.ndarray:
        pairs = zip(self.weights, self.biases, strict=True)
        layers = [(np.float32(weights), np.float32(biases)) for weights, biases in pairs]
        # A gap of a kind that training never met is hidden, which the network does know.
        return network(layers, values, self.ever_missing | ~np.isnan(values))


@dataclass(frozen=True, repr=False, eq=False)
class Classifier(Result):
    """A `Scorer` with its figures on test events. It saves as JSON, weights included.

    `scorer` has the weights, and `network` the settings. It takes these `features`; `leaks` gave
    the label away, and `left_out` says why a column is not used. `auc` ± `auc_error` is that on the
    test events, which `overtraining` compares with the training events. `events` has the size of
    the training, validation and test parts, and `copies` counts the rows that repeat an event.
    """

    features: tuple[str, ...]
    auc: float
    auc_error: float
    overtraining: Overtraining
    leaks: tuple[str, ...]
    events: dict[str, int]
    network: Network
    seed: int
    scorer: Scorer
    left_out: dict[str, str] = field(default_factory=dict)
    copies: int | None = None

    def score(self, table: TableLike, *, extrapolate: bool = False) -> FloatArray:
        """Each event's probability of being signal, were the two classes equally common.

        Columns that seem to be in other units than in training are refused, unless `extrapolate`.
        """
        scaling, learnt = self.scorer.scaling, self.scorer.magnitudes
        columns = numeric_columns(named_columns(table), scaling.names)
        if learnt is None:
            learnt = {n: e.magnitudes for n, e in zip(scaling.names, scaling.scales, strict=True)}
        check_units(columns, {} if extrapolate else learnt, scaling.placeholders)
        return expit(self.scorer.log_odds(columns))

    def as_onnx(self) -> "ModelProto":
        """The model that `export_onnx` writes."""
        from bumpscope.features.models.onnx_graph import onnx_model

        def outputs(*columns: np.ndarray) -> dict[str, np.ndarray]:
            log_odds = self.scorer.traced(columns)
            return {"score": 1 / (1 + np.exp(-log_odds)), "log_odds": log_odds}

        return onnx_model(outputs, self.features, self.scorer.scaling.precision)

    def summary(self) -> Summary:
        verdict = f"The AUC on test events is {with_error(self.auc, self.auc_error)}."
        facts = {"Features": ", ".join(self.features), **left_out_facts(self.left_out)}
        facts |= {"Network": self.network.describe(), "Overtraining": self.overtraining.describe()}
        facts |= split_facts(self.events, self.copies, self.seed)
        warning = leak_warning(self.leaks, self.left_out)
        return Summary("Classifier", warning + verdict, facts, notes=self.overtraining.notes())


def train(
    table: TableLike,
    labels: ArrayLike | str,
    weights: Weights = None,
    *,
    columns: str | Iterable[str] | None = None,
    keep: str | Iterable[str] = (),
    network: Network | None = None,
    placeholders: Sequence[float] = PLACEHOLDERS,
    signal_label: object = None,
    rng: Seed = 0,
) -> Classifier:
    """Train a network, and judge it on events that it did not see. The arguments are `rank`'s.

    The features in `keep` stay even if they give the label away.

    >>> import numpy as np
    >>> rng, labels = np.random.default_rng(0), np.arange(1000) % 2
    >>> table = {"noise": rng.normal(size=1000), "x": rng.normal(labels, 1)}
    >>> classifier = train(table, labels, network=Network(16, 2, 100))
    >>> classifier.score({"noise": [0, 0], "x": [-1, 2]}) > 0.5
    array([False,  True])
    """
    keep = names_of(keep)
    features = features_of(table, labels, weights, columns, placeholders, signal_label, keep)
    sample, leaks = without_leaks(features, keep)
    seed = seed_of(rng)
    generator = np.random.default_rng(seed)
    split = sample.split(generator)
    network = network or Network()
    scorer = fit_scorer(sample, generator, network, split)
    seen, unseen = (
        (scorer.log_odds_of(sample.columns, rows), sample.truth[rows])
        for rows in (split.train_check, split.test)
    )
    measured = area(*unseen)
    return Classifier(
        features=sample.names,
        auc=measured.value,
        auc_error=measured.error,
        overtraining=overtraining(seen, unseen),
        leaks=leaks,
        events=split.sizes,
        network=replace(network, width=len(scorer.biases[0])),
        seed=seed,
        scorer=scorer,
        left_out=sample.left_out,
        copies=sample.truth.copies,
    )


def fit_scorer(
    sample: Sample, rng: np.random.Generator, network: Network, split: Split | None = None
) -> Scorer:
    """Train on `features_of(table, labels, weights)`, by default with no test events held out."""
    split = split or sample.split(rng, test=False)
    learner = Learner.of(sample, split, network, rng)
    parts = zip(*learner.fit_all(), strict=True)
    weights, biases = (tuple(np.asarray(array, float) for array in each) for each in parts)
    magnitudes = magnitudes_of(sample, split.train)
    return Scorer(learner.scaling, weights, biases, learner.ever_missing(), magnitudes)
