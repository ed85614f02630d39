"""The results of constructing a feature."""

from dataclasses import dataclass, field

from bumpscope.arrays import FloatArray
from bumpscope.features.formulas.code import root_preamble
from bumpscope.features.formulas.formula import Formula
from bumpscope.features.formulas.quantities import decimal
from bumpscope.features.inputs.sample import split_facts
from bumpscope.features.inputs.table import TableLike
from bumpscope.features.metrics.distributions import Shapes
from bumpscope.features.metrics.roc import Estimate
from bumpscope.features.ranking.result import Comparison
from bumpscope.result import Result
from bumpscope.summary import Summary, Table, with_error


@dataclass(frozen=True)
class FormulaScore:
    """The best formula of its length, and its AUC on test events."""

    terms: int
    formula: str
    auc: float
    auc_error: float
    function: Formula


@dataclass(frozen=True, repr=False, eq=False)
class ConstructedFeature(Result):
    """What both forms give. Every AUC is from test events that the construction did not see.

    `formula`, `latex`, `numpy` and `root` are one formula in four languages, and `function` is the
    same as a callable. `auc_by_mass` sets each signal mass against all of the background.
    `incomplete` events lacked an object and were left out.
    """

    formula: str
    latex: str
    numpy: str
    root: str
    function: Formula
    auc: float
    auc_error: float
    auc_by_mass: dict[str, Estimate]
    distribution: Shapes
    events: dict[str, int]
    incomplete: int
    seed: int
    copies: int | None = field(default=None, kw_only=True)

    @property
    def root_aliases(self) -> dict[str, str]:
        """The column behind each alias in `root`, for names such as `mu+_pt` that C++ misreads."""
        return self.function.root_aliases

    def transform(self, table: TableLike, *, extrapolate: bool = False) -> FloatArray:
        """The formula's value for each event; NaN where an object is missing.

        A formula that holds a constant with a unit refuses other units, unless `extrapolate`.
        """
        return self.function(table, extrapolate=extrapolate)

    def _summary(
        self, title: str, verdict: str, facts: dict[str, str], tables: list[Table], notes: list[str]
    ) -> Summary:
        if self.auc_by_mass:
            rows = [(mass, auc.describe()) for mass, auc in self.auc_by_mass.items()]
            tables.append(Table("Each signal mass", ["Mass", "AUC"], rows))
        if self.incomplete:
            notes.append(f"{self.incomplete:,} events lack an object and were left out.")
        if massless := self.function.objects.massless(self.function.columns):
            notes.append(
                f"The table has no energy or mass for {', '.join(massless)}, so the formula takes "
                "the mass as zero. Add a column for it if that is not so."
            )
        facts["LaTeX"] = self.latex
        if lines := root_preamble(self.root, self.root_aliases):
            facts["In ROOT, first"] = " ".join(lines)
        facts |= split_facts(self.events, self.copies, self.seed)
        return Summary(title, verdict, {"Formula": self.formula} | facts, tables, notes)


@dataclass(frozen=True, repr=False, eq=False)
class Construction(ConstructedFeature):
    """A formula that the search found; signal has the higher values.

    `tradeoff` holds the best formula of each length. The one chosen is the shortest that no other
    clearly beats on validation events. With `given` features, each AUC is that of boosted trees on
    those and the formula, and `baseline` is theirs without it.

    The chosen formula has `terms` terms. `auc` ± `auc_error` is that on the test events, and
    `distribution` has the feature's shape in each class. `events` has the size of the training,
    validation and test parts, and `copies` counts the rows that repeat an event.
    """

    terms: int
    tradeoff: tuple[FormulaScore, ...]
    given: tuple[str, ...]
    baseline: Estimate | None

    def summary(self) -> Summary:
        formula = f"A formula of {self.terms} term{'s' if self.terms > 1 else ''}"
        auc = with_error(self.auc, self.auc_error)
        verdict = f"{formula} has an AUC of {auc} on test events."
        if self.baseline is not None:
            verdict = (
                f"{formula} takes the test AUC of {', '.join(self.given)} "
                f"from {self.baseline.describe()} to {auc}."
            )
        elif self.auc - 0.5 < 3 * self.auc_error:
            verdict = f"No formula tells signal from background: the test AUC is {auc}."
        rows = [
            (str(each.terms), with_error(each.auc, each.auc_error), each.formula)
            for each in self.tradeoff
        ]
        table = Table("Length against AUC", ["Terms", "AUC", "Formula"], rows)
        return self._summary("Constructed feature", verdict, {}, [table], [])


@dataclass(frozen=True, repr=False, eq=False)
class QuadraticConstruction(ConstructedFeature):
    """F = E² + w_x px² + w_y py² + w_z pz² of the summed objects; plots show √F with F's sign.

    `coefficients` are (1, w_x, w_y, w_z), and `rounded` have one significant figure, as in the
    paper. An AUC counts whichever side the signal lies on; `signal_is_high` says which.
    `comparison` ranks the objects' pT, η and φ after √F and after the mass, by network and trees.

    The weights were fitted for this `objective`, and have `coefficient_errors`. `auc` ± `auc_error`
    is that on the test events, and `distribution` has the feature's shape in each class.
    `rounded_auc` is for the rounded weights, and `mass_auc` and `mass_distribution` are for the
    invariant mass. `events` has the size of the training, validation and test parts, and `copies`
    counts the rows that repeat an event.
    """

    coefficients: FloatArray
    coefficient_errors: FloatArray
    objective: str
    rounded: FloatArray
    rounded_auc: Estimate
    signal_is_high: bool
    mass_auc: Estimate
    mass_distribution: Shapes
    comparison: dict[str, Comparison]

    def summary(self) -> Summary:
        verdict = (
            f"The quadratic form has a test AUC of {with_error(self.auc, self.auc_error)}, "
            f"against {self.mass_auc.describe()} for the invariant mass."
        )
        rounded = ", ".join(map(decimal, self.rounded))
        facts = {"Rounded": f"({rounded}), with AUC {self.rounded_auc.describe()}"}
        measured = map(with_error, self.coefficients[1:], self.coefficient_errors[1:])
        rows = list(zip(("E²", "px²", "py²", "pz²"), ("1", *measured), strict=True))
        tables = [Table("Coefficients", ["Term", "Coefficient"], rows)]
        if self.comparison:
            compared = [
                (classifier, feature, *(each.describe_auc(k) for k in (1, len(each.order))))
                for classifier, comparison in self.comparison.items()
                for feature, each in comparison.rankings.items()
            ]
            header = ["Classifier", "Feature", "Alone", "With pT, η and φ"]
            tables.append(Table("AUC of classifiers", header, compared))
        notes = [] if self.signal_is_high else ["Signal has the lower values of this feature."]
        return self._summary("Quadratic feature", verdict, facts, tables, notes)
