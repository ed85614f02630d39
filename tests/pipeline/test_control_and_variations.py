"""The events that fail the cuts as a control region, named variations, and a saved model."""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

import bumpscope as bs
from bumpscope.pipeline.control import with_controls
from bumpscope.pipeline.runner import Pipeline
from bumpscope.pipeline.store import Store

MASS, WIDTH, SHIFT = 110, 0.04, 1.5
QUICK = {
    "skip": ["rank", "validate", "limits"],
    "features": {"columns": "x"},
    "classifier": {"folds": 2, "width": 8, "depth": 2, "steps": 100},
    "cut": {"efficiency": [0.03, 0.15]},
    "histogram": {"range": [50, 200], "bins": 50},
}
SEARCH = {"width": WIDTH, "toys": 100, "ranges": [90, 130]}


def events(mass, shift, rng):
    """The searched mass is that of the first of two jets."""
    jets = np.column_stack([mass, mass / 10]).ravel()
    lists = pa.FixedSizeListArray.from_arrays(jets, 2)
    return pa.table({"Jet_mass": lists, "x": rng.normal(shift, 1, len(mass))})


def falling(count, rng):
    return events(50 + rng.exponential(50, count), 0, rng)


def peak(count, rng):
    return events(rng.normal(MASS, WIDTH * MASS, count), SHIFT, rng)


def analysis(data, search=(), **more):
    signal = peak(4000, np.random.default_rng(1))
    tables = {"data": data, "signal": signal, "mass": "Jet_mass[0]"} | more
    return QUICK | {"events": tables, "search": SEARCH | dict(search)}


@pytest.fixture(scope="module")
def kinked():
    """The spectrum turns on up to just below the signal, in the same way at any x."""
    rng = np.random.default_rng(0)
    mass = 50 + rng.exponential(50, 120_000)
    kept = mass[rng.random(len(mass)) < np.minimum(mass / 105, 1) ** 3]
    return pa.concat_tables([events(kept, 0, rng), peak(400, rng)])


def test_the_events_that_fail_are_dealt_out_as_control_regions(kinked, tmp_path):
    bs.run(analysis(kinked), steps=tmp_path).save(tmp_path / "run.json")
    result = bs.load(tmp_path / "run.json")
    selection, categories = result.selection, result.selection.categories
    assert "the events that fail the cuts, for category 1, 2" in repr(result)
    failing = selection.inclusive.values() - selection.spectrum.values()
    assert np.array_equal(sum(each.control.values() for each in categories), failing)

    *passing, fails = np.diff([0, *stats.norm.sf(stats.norm.isf([0.03, 0.15]) - SHIFT), 1])
    for each, share in zip(categories, passing, strict=True):
        part = each.control.values().sum() / failing.sum()
        assert each.leakage(MASS) == pytest.approx(part * fails / share, rel=0.15)
    assert result.search.events == pytest.approx(400 * sum(passing), abs=2.5 * result.search.error)

    plain = bs.run(analysis(kinked, {"control": False}), steps=tmp_path)
    assert not any(each.control for each in plain.selection.categories)
    # Without them, the kink adds to the signal.
    assert plain.search.events > result.search.events + result.search.error


def test_the_choice_of_a_control_region_sees_no_event_that_passes(kinked):
    pipeline = Pipeline.checked(analysis(kinked[:20_000]) | {"cut": {"efficiency": 0.1}})
    selection, given = pipeline.select()[2], pipeline.settings.search
    (own,) = selection.categories
    other = own.spectrum.with_values(own.spectrum.values()[::-1] * 2)
    changed = replace(selection, categories=(replace(own, spectrum=other),), spectrum=other)
    first, second = (with_controls(e, given, Store(None)).categories for e in (selection, changed))
    assert first[0].control_gain == second[0].control_gain > 0


def test_a_control_region_is_weighted_to_the_turn_on_of_its_category(kinked):
    """The events that fail feel a cut on pT up to the signal's mass, and those that pass do not."""
    pipeline = Pipeline.checked(analysis(kinked[:20_000]) | {"cut": {"efficiency": 0.1}})
    selection = pipeline.select()[2]
    (own,), axis = selection.categories, selection.inclusive
    shape, turn_on = 400 * np.exp(-axis.centres / 50), np.minimum(axis.centres / MASS, 1) ** 3
    signal = bs.Gaussian(MASS, WIDTH)
    peak = 100 * signal.in_bins(axis.edges)
    control = axis.with_values(np.rint(50 * shape * turn_on + own.leakage(MASS) * peak))
    selection = replace(selection, turn_on=turn_on, categories=(replace(own, control=control),))
    data = axis.with_values(np.rint(shape + peak))
    found = bs.extract(data, signal, background=selection.backgrounds[0])
    assert found.events == pytest.approx(100, abs=0.1 * found.error)


def test_a_control_region_that_would_lose_is_used_only_if_forced(tmp_path):
    """So few events fail that their noise outweighs what they tell."""
    settings = analysis(falling(10_000, np.random.default_rng(0))) | {"cut": {"efficiency": 0.9}}
    for control in ("auto", True):
        settings["search"]["control"] = control
        (category,) = bs.run(settings, steps=tmp_path).selection.categories
        assert category.control_gain < 0.7
        assert (category.control is not None) == (control is True)


def test_a_scaled_list_and_a_rate_are_named_systematics(tmp_path):
    variations = {
        "jms": [{"columns": {"Jet_mass": f"{factor} * Jet_mass"}} for factor in (1.03, 0.98)],
        "trigger": [{"rate": 1.2}, {"rate": 0.85}],
        "nothing": {"columns": {"x": "1.000001 * x"}},
    }
    data = pa.concat_tables([falling(20_000, rng := np.random.default_rng(0)), peak(300, rng)])
    settings = analysis(data, {"control": False}, variations=variations)
    result = bs.run(settings | {"skip": ["rank", "validate"], "measure": {"peaks": "110,0.04"}})
    selection, (signal,) = result.selection, result.selection.signals
    assert signal.variations["trigger"] == pytest.approx(0.2)
    # Each event keeps its fold, and so its network.
    assert signal.variations["nothing"] < 1e-3
    medians = [
        bs.Template((signal.template + each.sum(axis=0)).clip(0)).locate(selection.spectrum.edges)[
            0
        ]
        for each in signal.shifts["jms"]
    ]
    assert medians == pytest.approx([1.03 * MASS, 0.98 * MASS], rel=0.003)

    def scaled(factor):
        return lambda mass: bs.Gaussian(factor * mass, WIDTH)

    by_hand = [bs.Variation("jms", scaled(1.03), scaled(0.98))]
    by_hand.append(bs.Variation("trigger", rate=(1.2, 0.85)))
    lines = [bs.Gaussian(mass, WIDTH) for mass in result.limits.masses]
    with_them, without = (
        bs.limits(selection.spectra, lines, shares=selection.shares, systematics=each).observed
        for each in (bs.Systematics(variations=by_hand), None)
    )
    assert result.limits.observed == pytest.approx(with_them, rel=0.04)
    assert np.max(with_them / without) > 1.3
    assert set(result.signal_limits.systematics) == set(variations)

    (measured,) = result.measurement.peaks
    assert measured.mass_error == pytest.approx(0.025 * MASS, rel=0.2)

    result.export(tmp_path / "workspace.json")
    samples = json.loads((tmp_path / "workspace.json").read_text())["channels"][0]["samples"]
    modifiers = {(e["name"], e["type"]) for sample in samples for e in sample["modifiers"]}
    assert {("jms", "histosys"), ("trigger", "normsys")} <= modifiers


def test_the_template_goes_through_the_same_variations():
    rng = np.random.default_rng(0)
    simulated, data = falling(30_000, rng), falling(6000, rng)
    variations = {
        "jms": {"columns": {"Jet_mass": "1.1 * Jet_mass"}},
        "shower": peak(1000, rng),
    }
    settings = analysis(data, {"template": True}, background=simulated, variations=variations)
    result = bs.run(settings | {"skip": ["rank", "validate"]})
    selection = result.selection
    assert list(selection.shifts) == ["jms"]
    assert "the variation shower leaves [events] background alone" in " ".join(result.notes)
    passed = selection.apply(simulated, variations["jms"]["columns"])
    for number, each in enumerate(selection.categories, 1):
        counts, _ = np.histogram(passed["mass"][passed["category"] == number], each.spectrum.edges)
        varied = each.background.values() + selection.shifts["jms"][0, number - 1]
        # `apply` gives a changed event a fold anew, so a few cross a cut.
        assert varied[0] == counts[0] == 0
        assert np.abs(varied - counts).sum() < 0.1 * counts.sum()
    assert np.isfinite(result.signal_limits.observed).all()


def test_a_saved_model_is_the_background_and_gamma_a_line_shape(tmp_path):
    rng = np.random.default_rng(0)
    sample = np.histogram(50 + rng.exponential(50, 20_000), 50, (50, 200))
    bs.ExpPolynomial(2).tune(sample).save(path := tmp_path / "model.json")
    settings = analysis(falling(10_000, rng), {"background": str(path), "gamma": 5})
    bs.run(settings).save(tmp_path / "run.json")
    result = bs.load(tmp_path / "run.json")
    selection, model = result.selection, bs.load(path)
    by_hand = bs.search(
        selection.spectra,
        signal=lambda mass: bs.Voigt(mass, WIDTH, 5 / mass),
        background=model,
        shares=selection.shares,
        mass_range=(90, 130),
        toys=10,
    )
    assert result.search.local_zs == pytest.approx(by_hand.local_zs, abs=1e-3)
    assert list(result.provenance.inputs) == [str(path)]

    path.unlink()
    shapes = [[bs.Template(each) for each in selection.signals[0].templates]]
    limit = bs.limits(selection.spectra, shapes, background=model, shares=selection.shares)
    assert result.export(tmp_path / "w.json").observed == pytest.approx(limit.observed[0], rel=0.02)

    settings["search"]["background"] = str(tmp_path / "run.json")
    with pytest.raises(bs.InputError, match="holds no model"):
        bs.run(settings)


def test_a_known_peak_that_fails_more_often_leaves_no_mark_on_the_ratio():
    rng = np.random.default_rng(0)
    data = pa.concat_tables([falling(30_000, rng), events(rng.normal(80, 2.4, 20_000), -1, rng)])
    search = {"control": True, "known": "80,0.03", "ranges": [55, 190]}
    result = bs.run(analysis(data, search))
    assert all(each.control.vetoed.any() for each in result.selection.categories)
    assert result.search.global_p > 0.01
    assert all(stats.chi2.sf(e.whole_chi2, e.ndf) > 0.01 for e in result.search.backgrounds)
