"""Fit the quadratic form, and set it against the invariant mass."""

import numpy as np

from bumpscope.arrays import FloatArray
from bumpscope.features.construction.job import Job
from bumpscope.features.construction.result import QuadraticConstruction
from bumpscope.features.formulas.formula import Term, significant
from bumpscope.features.formulas.quantities import Quantity
from bumpscope.features.fourvectors.kinematics import summed
from bumpscope.features.inputs.sample import Sample
from bumpscope.features.metrics.distributions import shapes
from bumpscope.features.ranking.rank import rank_sample
from bumpscope.features.ranking.result import Comparison


def run(job: Job, objective: str, compare: bool) -> QuadraticConstruction:
    from bumpscope.features.construction.neuron import fit_quadratic

    sample, split = job.sample, job.split
    seen = np.concatenate([split.train, split.validation])
    rng = np.random.default_rng([job.seed, 1])
    total = summed(job.objects.read(sample.take(seen).columns, ()).values())
    coefficients, errors = fit_quadratic(total, sample.truth[seen], objective, rng)
    squares = [
        Term((Quantity(kind, (job.objects.names,)),) * 2) for kind in ("e", "px", "py", "pz")
    ]
    formula, rounded = (
        job.formula((significant(value, digits) for value in coefficients), squares)
        for digits in (4, 1)
    )

    def oriented(values: FloatArray) -> FloatArray:
        return values if job.area(values, seen).value >= 0.5 else -values

    vectors = job.objects.read(sample.columns, ())
    values, mass = formula.of(vectors), summed(vectors.values()).mass
    root, scores = np.sign(values) * np.sqrt(np.abs(values)), oriented(values)
    return QuadraticConstruction(
        **job.fields(formula, scores, root),
        coefficients=np.array(formula.coefficients),
        coefficient_errors=errors,
        objective=objective,
        rounded=np.array(rounded.coefficients),
        rounded_auc=job.area(oriented(rounded.of(vectors)), split.test).estimate,
        signal_is_high=scores is values,
        mass_auc=job.area(oriented(mass), split.test).estimate,
        mass_distribution=shapes(mass, sample.truth),
        comparison=_compared(job, {"√F": root, "mass": mass}) if compare else {},
    )


def _compared(job: Job, rivals: dict[str, FloatArray]) -> dict[str, Comparison]:
    """Each rival first, then the objects' raw features in order of what they add to it."""
    raw = {
        f"{name}_{part}": getattr(vector, part)
        for name, vector in job.objects.read(job.sample.columns, ()).items()
        for part in ("pt", "eta", "phi")
        if (name, part) != (job.objects.missing, "eta")
    }
    samples = {name: Sample({name: rivals[name]} | raw, job.sample.truth, ()) for name in rivals}

    def ranked(method: str) -> Comparison:
        return Comparison(
            {n: rank_sample(e, job.split, job.seed, method, keep=(n,)) for n, e in samples.items()}
        )

    return {"network": ranked("masked"), "trees": ranked("bdt")}
