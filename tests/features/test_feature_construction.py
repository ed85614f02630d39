import math

import numpy as np
import pandas as pd
import pytest
import vector
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.mathtext import MathTextParser
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import bumpscope as bs
from bumpscope.features.construction import construct as constructor
from bumpscope.features.formulas.formula import Formula, Term
from bumpscope.features.formulas.quantities import vocabulary
from bumpscope.features.fourvectors import kinematics
from bumpscope.features.fourvectors.objects import Objects
from bumpscope.features.ranking import rank as ranker

OBJECTS = Objects(("a", "b"), "met")
QUANTITIES = list(vocabulary(OBJECTS.visible, OBJECTS.missing))


def pair_mass(t):
    angles = np.cosh(t["a_eta"] - t["b_eta"]) - np.cos(t["a_phi"] - t["b_phi"])
    return np.sqrt(2 * t["a_pt"] * t["b_pt"] * angles)


def drawn(log_odds):
    return np.random.default_rng(5).random(len(log_odds)) < expit(log_odds)


def cartesian(table):
    vectors = bs.features.four_vectors(table, ["a", "b"], "met")
    parts = "e", "px", "py", "pz"
    columns = {f"{name}_{part}": getattr(vectors[name], part) for name in "ab" for part in parts}
    return columns | {"MET_px": vectors["met"].px, "MET_py": vectors["met"].py}


def test_kinematics_follow_the_textbook_in_either_form(particles):
    table = particles(100)
    gap = np.abs((table["a_phi"] - table["b_phi"] + np.pi) % (2 * np.pi) - np.pi)
    for form in (table, cartesian(table)):
        a, b, _ = bs.features.four_vectors(form, ["a", "b"], "met").values()
        assert (a + b).mass == pytest.approx(pair_mass(table))
        assert (a.eta, a.phi) == (pytest.approx(table["a_eta"]), pytest.approx(table["a_phi"]))
        assert kinematics.delta_r(a, b) == pytest.approx(np.hypot(gap, a.eta - b.eta))
        flat = table | {"a_eta": 0, "b_eta": 0}
        assert kinematics.transverse_mass(a, b) == pytest.approx(pair_mass(flat))
    heavy = bs.features.four_vectors(table | {"a_mass": np.full(100, 80.0)}, "a")["a"]
    assert heavy.mass == pytest.approx(80)


def test_rest_frame_angles_are_those_of_a_boost(particles):
    table = particles(50) | {"a_mass": np.full(50, 30.0), "b_mass": np.full(50, 5.0)}
    ours = bs.features.four_vectors(table, ["a", "b"]).values()
    a, b = (vector.array({"E": v.e, "px": v.px, "py": v.py, "pz": v.pz}) for v in ours)

    def at_rest(particle):
        return particle.boostCM_of_p4(a + b).to_Vector3D().unit()

    flight = (a + b).to_Vector3D().unit()
    assert kinematics.helicity(*ours) == pytest.approx(at_rest(a).dot(flight))
    up, down = (at_rest(vector.obj(E=1.0, px=0.0, py=0.0, pz=side)) for side in (1.0, -1.0))
    assert kinematics.collins_soper(*ours) == pytest.approx(at_rest(a).dot((up - down).unit()))


quantities = st.sampled_from(QUANTITIES)
positive = st.sampled_from([each for each in QUANTITIES if not each.signed])
below = st.sampled_from([None, QUANTITIES[1]])
terms = st.builds(Term, st.tuples(quantities, quantities), below) | st.builds(
    Term, st.tuples(positive, positive), below, st.just(True)
)


@given(st.lists(st.tuples(st.sampled_from([1, -1, 0.25, -3e-5]), terms), min_size=1, max_size=3))
def test_every_written_form_computes_the_same(particles, parts):
    for table in (particles(4), cartesian(particles(4))):
        formula = Formula(*zip(*parts, strict=True), OBJECTS, tuple(OBJECTS.columns(table)), ())
        expected = pytest.approx(formula(table), rel=1e-6, abs=1e-2)
        space = {}
        exec(formula.numpy, space)
        assert space["feature"](table) == expected
        # The ROOT expression uses only C's mathematics, which Python's math module mirrors.
        rows = pd.DataFrame(table).to_dict("records")
        assert [eval(formula.root, vars(math) | row) for row in rows] == expected
    assert MathTextParser("path").parse(f"${formula.latex}$").width > 0


@pytest.fixture(scope="module")
def planted(particles):
    table = particles(8000)
    return table, drawn((pair_mass(table) - 2 * table["met_pt"]) / 15)


def test_the_search_recovers_a_planted_formula(planted, check_result):
    table, labels = planted
    masses = np.where(table["a_pt"] > 40, 300, 125)
    found = bs.features.construct(table, labels, ["a", "b"], "met", max_terms=3, masses=masses)
    assert [term.written(latex=False) for term in found.function.terms] == ["pT(met)", "m(a+b)"]
    assert found.function.coefficients == pytest.approx((-1, 0.5), rel=0.06)
    values = check_result(found).transform(cartesian(table))
    assert found.auc == pytest.approx(roc_auc_score(labels, values), abs=3 * found.auc_error)
    assert [each.terms for each in found.tradeoff] == [1, 2, 3]
    assert list(found.auc_by_mass) == ["125", "300"]
    for candidate in found.tradeoff:
        doubled = table | {name: 2 * table[name] for name in table if name.endswith("pt")}
        if not any(q.centre for term in candidate.function.terms for q in term.quantities):
            growth = candidate.function(doubled) / candidate.function(table)
            assert growth == pytest.approx(1) or growth == pytest.approx(2)


def test_a_large_table_is_thinned_for_training_and_keeps_its_test_events(planted, monkeypatch):
    table = planted[0]
    options = {"weights": table["a_pt"], "masses": table["a_pt"] > 40, "max_terms": 1}
    labels = drawn((table["met_pt"] - 50) / 10)
    whole = bs.features.construct(table, labels, "a", "met", **options)
    monkeypatch.setattr(constructor, "_MOST_TRAINING", 2000)
    part = bs.features.construct(table, labels, "a", "met", **options)
    assert part.events["train"] == pytest.approx(2000, rel=0.1)
    assert (part.formula, part.auc, part.auc_by_mass) == ("pT(met)", whole.auc, whole.auc_by_mass)


def test_the_search_finds_what_a_given_feature_lacks(planted):
    table, labels = planted
    table = table | {"mass": pair_mass(table)}
    found = bs.features.construct(table, labels, ["a", "b"], "met", max_terms=1, given="mass")
    assert "pT(met)" in found.formula
    best = roc_auc_score(labels, table["mass"] - 2 * table["met_pt"])
    assert found.auc == pytest.approx(best, abs=3 * found.auc_error)
    assert found.auc > found.baseline.value + 0.1


def test_the_search_finds_a_peak_inside_the_background(particles):
    table = particles(6000)
    labels = np.abs(pair_mass(table) - 80) < 10
    table["b_pt"][:50] = -999
    found = bs.features.construct(table, labels, ["a", "b"], max_terms=1)
    assert found.formula.startswith("-|m(a+b) - ")
    assert found.auc > 0.99
    assert found.incomplete == 50
    assert np.isnan(found.transform(table)).sum() == 50


@pytest.mark.parametrize("ordered_by", ["charge", "pt"])
def test_the_search_finds_a_forward_backward_asymmetry(particles, ordered_by, check_result):
    table = particles(4000)
    charge = np.random.default_rng(1).choice([-1, 1] if ordered_by == "pt" else [-1], 4000)
    table |= {"a_charge": charge, "b_charge": -charge}
    difference = -charge * (table["a_eta"] - table["b_eta"])
    labels = drawn(3 * difference)
    found = check_result(bs.features.construct(table, labels, ["a", "b"], max_terms=2))
    assert found.formula.endswith("(η(a) - η(b))")
    assert found.transform(table) == pytest.approx(difference)
    assert found.auc == pytest.approx(roc_auc_score(labels, difference), abs=3 * found.auc_error)
    space = {}
    exec(found.numpy, space)
    assert space["feature"](table) == pytest.approx(difference)
    assert any("charge" in name for name in found.function.columns) == (ordered_by == "pt")


@pytest.mark.parametrize(
    ("truth", "formula"),
    [
        (lambda a, b: np.sign((a + b).pz) * kinematics.collins_soper(a, b), "cosθ*(a, b)"),
        (lambda a, b: 1 - 2 * np.abs(kinematics.helicity(a, b)), "-|cosθh(a, b)|"),
        (lambda a, b: np.sin(a.phi - b.phi) * (a.eta - b.eta), "sin(φ(a) - φ(b))·(η(a) - η(b))"),
    ],
)
def test_the_search_finds_an_angle(particles, truth, formula):
    table = particles(4000)
    labels = drawn(4 * truth(*bs.features.four_vectors(table, ["a", "b"]).values()))
    assert bs.features.construct(table, labels, ["a", "b"], max_terms=1).formula == formula


def test_the_search_finds_a_pure_number(particles):
    table = particles(6000)
    labels = drawn(8 * (table["b_pt"] / table["a_pt"] - 1))
    found = bs.features.construct(table, labels, ["a", "b"], max_terms=1)
    assert found.formula in ("pT(b)/pT(a)", "-pT(a)/pT(b)")


def test_the_search_is_judged_on_events_that_it_did_not_see(particles):
    found = bs.features.construct(particles(1500), drawn(np.zeros(1500)), ["a", "b"], "met")
    assert all(abs(each.auc - 0.5) < 3 / np.sqrt(12 * 75) for each in found.tradeoff)
    assert "No formula" in repr(found)


@pytest.mark.long
def test_the_quadratic_form_recovers_planted_coefficients(
    particles, check_result, small_network, monkeypatch
):
    monkeypatch.setattr(ranker, "Network", lambda: small_network)
    table = particles(10_000)
    a, b = bs.features.four_vectors(table, ["a", "b"]).values()
    truth = np.array([1, 3, 0.5, -1])
    feature = truth @ np.array([a.e + b.e, a.px + b.px, a.py + b.py, a.pz + b.pz]) ** 2
    labels = drawn(3 * np.log(feature / np.median(feature)))
    found = check_result(bs.features.construct(table, labels, ["a", "b"], form="quadratic"))
    assert np.all(np.abs(found.coefficients - truth) <= 3.5 * found.coefficient_errors)
    assert np.all(found.coefficient_errors <= [0, 0.3, 0.15, 0.02])
    assert found.rounded[1] == 3
    assert np.corrcoef(found.transform(table), feature)[0, 1] > 0.999
    for comparison in found.comparison.values():
        root, mass = comparison.rankings.values()
        assert root.auc[0] == pytest.approx(found.auc, abs=0.01)
        assert mass.auc[0] < mass.auc[6] < root.auc[0] + 0.01


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"objects": ["a", "l2"]}, "'l2' needs the columns l2_e"),
        ({"missing": "nu"}, "nu_px and nu_py"),
        ({"objects": []}, "objects must name"),
        ({"form": "cubic"}, "form must be"),
        ({"max_terms": 50}, "max_terms"),
        ({"given": "mass"}, "no column 'mass'"),
        ({"masses": "a_pt"}, "nominal signal masses"),
    ],
)
def test_bad_settings_name_their_cause(planted, settings, cause):
    with pytest.raises(bs.InputError, match=cause):
        bs.features.construct(*planted, **{"objects": ["a", "b"]} | settings)


@pytest.mark.parametrize("form", ["search", "quadratic"])
@pytest.mark.parametrize(("value", "cause"), [(1.0, "no formula can help"), (-999, "no event has")])
def test_objects_that_never_change_are_refused(planted, form, value, cause):
    table, labels = planted
    with pytest.raises(bs.InputError, match=cause):
        bs.features.construct(
            {name: np.full(8000, value) for name in table}, labels, "a", form=form
        )


@pytest.mark.long
def test_z_against_higgs_gives_the_papers_form_and_a_better_formula(shared_data):
    events = pd.read_parquet(shared_data / "events" / "tautau_pythia.parquet")
    events = events[events.parent_mass < 130]
    found = bs.features.construct(events, "label", ["l1", "l2"], form="quadratic", compare=False)
    assert found.coefficients == pytest.approx([1, 5, 5, -1], rel=0.2)
    assert found.coefficients[3] == pytest.approx(-1, abs=0.04)
    assert (found.auc, found.mass_auc.value) == pytest.approx((0.72, 0.645), abs=0.01)
    searched = bs.features.construct(events, "label", ["l1", "l2"], "met", max_terms=3)
    assert searched.auc == pytest.approx(0.88, abs=0.01)
    everywhere = roc_auc_score(events.label, searched.transform(events))
    assert searched.auc == pytest.approx(everywhere, abs=0.008)
