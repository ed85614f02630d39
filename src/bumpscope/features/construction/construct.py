"""Constructing a feature from four-vectors, by a search or as the paper's quadratic form."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bumpscope.arrays import BoolArray
from bumpscope.errors import InputError, check_choice
from bumpscope.features.construction import quadratic, searched
from bumpscope.features.construction.job import Job
from bumpscope.features.construction.result import Construction, QuadraticConstruction
from bumpscope.features.fourvectors.naming import charge_column
from bumpscope.features.fourvectors.objects import Objects
from bumpscope.features.inputs.bookkeeping import features_of
from bumpscope.features.inputs.sample import Sample
from bumpscope.features.inputs.table import (
    MOST_MASSES,
    PLACEHOLDERS,
    TableLike,
    Weights,
    check_count,
    column,
    named_columns,
    names_of,
    numbers,
    numeric_columns,
    with_nan,
)
from bumpscope.toys.seeds import Seed, seed_of

FORMS = ("search", "quadratic")
OBJECTIVES = ("auc", "cross_entropy")
MAX_OBJECTS = 12
MAX_TERMS = 12
# A formula has only a few numbers to fit.
_MOST_TRAINING = 300_000


def construct(
    table: TableLike,
    labels: ArrayLike | str,
    objects: str | Iterable[str],
    missing: str | None = None,
    form: str = "search",
    rng: Seed = 0,
    *,
    weights: Weights = None,
    masses: ArrayLike | str | None = None,
    max_terms: int = 6,
    given: str | Iterable[str] = (),
    objective: str = "auc",
    compare: bool = True,
    placeholders: Sequence[float] = PLACEHOLDERS,
    signal_label: object = None,
) -> Construction | QuadraticConstruction:
    """Build one feature that tells signal from background.

    The object "l1" is the columns `l1_e, l1_px, l1_py, l1_pz`, or `l1_pt, l1_eta, l1_phi` with
    `l1_e` or `l1_mass` if it is not massless. `missing="met"` is `met_px, met_py`, or `met_pt,
    met_phi`. `labels`, `weights` and `masses`, each event's signal mass, are arrays or names.

    `form="search"` looks for a sum of up to `max_terms` terms, or for the one that adds most to
    the columns `given`. `form="quadratic"` fits the paper's form for the highest AUC, or with
    `objective="cross_entropy"` for the paper's loss alone; with `compare` it is then set against
    the invariant mass in networks and trees.

    `objects` lists the names of the objects.

    >>> import numpy as np
    >>> px, py, pz = np.random.default_rng(0).normal(0, 30, (3, 1000))
    >>> table = {"l_px": px, "l_py": py, "l_pz": pz}
    >>> construct(table, np.hypot(px, py) > 35, "l", max_terms=1).formula
    'pT(l)'
    """
    check_choice("form", form, FORMS)
    check_choice("objective", objective, OBJECTIVES)
    named, given = Objects(names_of(objects), missing), names_of(given)
    if not 1 <= len(named.visible) <= MAX_OBJECTS or missing in named.visible:
        raise InputError(
            f"objects must name 1 to {MAX_OBJECTS} objects other than the missing momentum; "
            f"got {', '.join(named.visible) or 'none'}"
        )
    check_count("max_terms", max_terms, 1, MAX_TERMS)
    if given and form != "search":
        raise InputError('given features need form="search"')
    available = named_columns(table)
    columns = tuple(named.columns(list(available)))
    sample = features_of(available, labels, weights, columns + given, placeholders, signal_label)
    complete = ~np.any([np.isnan(sample.values(name)) for name in columns], axis=0)
    if len(np.unique(sample.truth.is_signal[complete])) < 2:
        raise InputError(f"in one class, no event has all of {', '.join(named.names)}")
    if form == "search":
        charges = _charges(available, named, sample, complete)
        named = replace(named, charged=tuple(charges))
        added = numeric_columns(available, charges.values())
        sample, columns = sample.adding(added), (*columns, *added)
    nominal = _masses(available, masses, sample)
    sample, seed = sample.take(complete), seed_of(rng)
    split = sample.split(np.random.default_rng(seed))
    job = Job(sample, split, named, columns, nominal[complete], int(np.sum(~complete)), seed)
    job = job.training_on(_MOST_TRAINING)
    # An event may have a zero momentum, whose direction and ratios are undefined.
    with np.errstate(divide="ignore", invalid="ignore"):
        if form == "search":
            return searched.run(job, max_terms, given)
        return quadratic.run(job, objective, compare)


def _charges(
    table: dict[str, Any], objects: Objects, sample: Sample, complete: BoolArray
) -> dict[str, str]:
    """The column of each object whose charge is known in every event, and takes either sign."""
    found = {}
    for name in objects.visible:
        if (charge := charge_column(table, name)) is not None:
            # Beside a momentum, so that a column of another length is refused.
            values = numeric_columns(table, [sample.names[0], charge])[charge]
            values = with_nan(values[complete], sample.placeholders)
            if values.min() < 0 < values.max():
                found[name] = charge
    return found


def _masses(table: dict[str, Any], masses: ArrayLike | str | None, sample: Sample) -> np.ndarray:
    """NaN where they are not given."""
    if masses is None:
        return np.full(len(sample.truth), np.nan)
    values = numbers(column(table, masses) if isinstance(masses, str) else masses, "masses")
    if len(values) != len(sample.truth):
        raise InputError(f"expected {len(sample.truth):,} masses, one a row; got {len(values):,}")
    if (count := len(np.unique(values[sample.truth.is_signal]))) > MOST_MASSES:
        raise InputError(
            f"masses must hold at most {MOST_MASSES} nominal signal masses; got {count:,} values"
        )
    return values
