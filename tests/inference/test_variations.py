"""Named systematics, against models that are written for pyhf by hand."""

import json
from time import process_time

import numpy as np
import pyhf
import pytest
from limits_components import pyhf_over_ours
from shapes import Shape, bins, dijet, sample

import bumpscope as bs
from bumpscope.inference.interpolation import interpolated_change, interpolated_rate

pytestmark = pytest.mark.filterwarnings("ignore:jsonschema.*:DeprecationWarning")

TRUTH = Shape(dijet, bins(1000, 3000, 30), 0.04).spectrum(20_000)
EDGES, SIGNAL = TRUTH.edges, bs.Gaussian(1800, 0.04)
UP, DOWN = bs.Gaussian(1850, 0.05), bs.Gaussian(1770, 0.035)
DATA = sample(TRUTH, 3, 60 * SIGNAL.in_bins(EDGES))
JES = bs.Variation("jes", UP, DOWN, rate=(1.25, 0.9))
TILTS = [TRUTH.values() * (TRUTH.centres / 1200) ** power for power in (0.06, -0.04)]


def varied(*variations, **sizes):
    return {"systematics": bs.Systematics(variations=variations, **sizes)}


def modifiers(name, rate, up, down):
    shapes = {"hi_data": list(up), "lo_data": list(down)}
    return [
        {"name": name, "type": "normsys", "data": {"hi": rate[0], "lo": rate[1]}},
        {"name": name, "type": "histosys", "data": shapes},
    ]


def test_the_interpolations_are_those_of_pyhf():
    alphas = np.linspace(-2.5, 2.5, 21)
    sides = [[[[0.7], [1.0], [1.1]]]]
    for ours, code, shift in ((interpolated_rate, 4, 0), (interpolated_change, "4p", 1)):
        theirs = pyhf.interpolators.get(code)(sides)(alphas[None]).ravel()
        ends = np.full(21, 1.1 - shift), np.full(21, 0.7 - shift)
        found, lower, upper = (np.array(ours(alphas + step, *ends)) for step in (0, -1e-6, 1e-6))
        assert found[0] == pytest.approx(theirs)
        assert found[1:] == pytest.approx((upper - lower)[:-1] / 2e-6, abs=1e-5)


def test_one_parameter_moves_the_signal_and_a_fixed_background_as_in_pyhf():
    signal, up, down = (100 * each.in_bins(EDGES) for each in (SIGNAL, UP, DOWN))
    strength = {"name": "mu", "type": "normfactor", "data": None}
    samples = [
        ("signal", signal, [strength, *modifiers("jes", (1.25, 0.9), up, down)]),
        ("background", TRUTH.values(), modifiers("jes", (1.004, 0.99), *TILTS)),
    ]
    samples = [{"name": name, "data": list(data), "modifiers": on} for name, data, on in samples]
    model = pyhf.Model({"channels": [{"name": "only", "samples": samples}]})
    seen = [*DATA.values(), *model.config.auxdata]
    shared = bs.Variation("jes", *TILTS, rate=(1.004, 0.99), on="background")
    options = {"background": TRUTH.values(), **varied(JES, shared)}

    ours, best = bs.extract(DATA, SIGNAL, **options), pyhf.infer.mle.fit(seen, model)
    assert [ours.pulls[0].pull, ours.events / 100] == pytest.approx(best, abs=5e-3)
    assert ours.joint_signal + ours.joint_background == pytest.approx(
        model.expected_actualdata(best), rel=1e-3
    )
    ours = bs.limits(DATA, SIGNAL, **options)
    for index, limit in enumerate((ours.observed[0], ours.expected[0, 2])):
        theirs = pyhf.infer.hypotest(limit / 100, seen, model, return_expected=True)[index]
        assert theirs == pytest.approx(0.05, rel=0.01)


def test_a_rate_is_the_same_as_an_error_of_the_luminosity():
    options = [varied(luminosity=0.2), varied(bs.Variation("lumi", rate=1.2)), {}]
    named, own, plain = (bs.limits(DATA, SIGNAL, background=TRUTH, **each) for each in options)
    assert named.observed == pytest.approx(own.observed)
    assert named.observed > 1.02 * plain.observed


def test_every_form_of_a_variation_gives_the_limits_of_single_shapes():
    """On fine bins, which the limits merge far from each signal."""
    truth = Shape(dijet, bins(1000, 3000, 600), 0.04).spectrum(200_000)
    data, masses = sample(truth, 0), [1500.0, 1650.0, 1800.0]
    signals = [bs.Gaussian(mass, 0.02) for mass in masses]
    shapes = [lambda m: bs.Gaussian(1.01 * m, 0.028), lambda m: bs.Gaussian(0.99 * m, 0.016)]

    def limits(signals, up, down, rate=lambda m: (1 + m / 8000, 0.9)):
        options = varied(bs.Variation("jes", up, down, rate))
        return bs.limits(data, signals, background=bs.Dijet(3), **options).observed

    alone = [
        limits(each, *(shape(each.mass) for shape in shapes), (1 + each.mass / 8000, 0.9))[0]
        for each in signals
    ]
    listed = [list(map(shape, masses)) for shape in shapes]
    templates = [
        [bs.Template(shape(mass).in_bins(data.edges), mass) for mass in (1500, 1800)]
        for shape in shapes
    ]
    for form in (shapes, listed, templates):
        assert limits(signals, *form) == pytest.approx(alone, rel=2e-3)


def test_channels_share_a_variation_by_its_name():
    data = {"ee": DATA, "mm": sample(TRUTH, 4)}
    halves = [bs.Variation("jes", {name: UP}, {name: DOWN}, {name: JES.rate}) for name in data]
    apart = [bs.Variation(name, {name: UP}, {name: DOWN}, {name: JES.rate}) for name in data]
    whole, joined, separate = (
        bs.extract(data, SIGNAL, background=bs.Dijet(3), **varied(*each))
        for each in ([JES], halves, apart)
    )
    assert [each.name for each in joined.pulls] == ["jes"]
    assert (joined.events, joined.high) == pytest.approx((whole.events, whole.high))
    assert len(separate.pulls) == 2
    assert separate.high != pytest.approx(whole.high, rel=1e-3)


def test_a_process_absorbs_a_smooth_change_of_its_template_and_not_a_sharp_one():
    options = {"background": bs.GaussianProcess(template=TRUTH.values())}
    plain = bs.extract(DATA, SIGNAL, **options)
    bump = TRUTH.values() + 50 * SIGNAL.in_bins(EDGES)
    smooth, sharp = (
        bs.extract(DATA, SIGNAL, **options, **varied(bs.Variation("x", up, on="background")))
        for up in (TILTS[0], bump)
    )
    assert smooth.error == pytest.approx(plain.error, rel=0.01)
    assert sharp.error == pytest.approx(np.hypot(plain.error, 50), rel=0.03)


def test_a_satellite_of_a_known_peak_adds_to_the_error_of_a_signal_there():
    peak = bs.Gaussian(2400, 0.03)
    data = sample(TRUTH, 5, 5000 * peak.in_bins(EDGES))
    options = {"background": TRUTH.values(), "known": [peak]}
    satellite = bs.Template(0.99 * peak.in_bins(EDGES) + 0.01 * SIGNAL.in_bins(EDGES))
    plain = bs.extract(data, SIGNAL, **options)
    found = bs.extract(data, SIGNAL, **options, **varied(bs.Variation("x", satellite, on=peak)))
    assert found.error == pytest.approx(np.hypot(plain.error, 50), rel=0.03)


def test_pyhf_slowly_reproduces_limits_with_variations_of_signal_and_template(tmp_path):
    wiggle = TRUTH.values() * (1 + 0.05 * np.sin(TRUTH.centres / 70))
    steep = [TRUTH.values() * (TRUTH.centres / 1200) ** power for power in (0.6, -0.4)]
    others = [
        bs.Variation("jes", *steep, on="background"),
        bs.Variation("x", wiggle, on="background"),
    ]
    options = {"background": bs.GaussianProcess(template=TRUTH.values()), **varied(JES, *others)}
    ratios = pyhf_over_ours(tmp_path / "w.json", DATA, SIGNAL, **options)
    assert ratios == pytest.approx([1, 1], abs=0.02)

    workspace, start = pyhf.Workspace(json.loads((tmp_path / "w.json").read_text())), process_time()
    pyhf.infer.hypotest(1, workspace.data(model := workspace.model()), model)
    one_test, start = process_time() - start, process_time()
    jes = bs.Variation("jes", lambda m: bs.Gaussian(1.02 * m, 0.05), rate=JES.rate)
    signals = [bs.Gaussian(mass, 0.04) for mass in np.linspace(1200, 2800, 100)]
    bs.limits(DATA, signals, **options | varied(jes, *others))
    # Each of the six limits at each mass takes pyhf at least two tests.
    assert 100 * (process_time() - start) < 2 * 6 * len(signals) * one_test


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "give a rate, or up"),
        ({"rate": 0.03}, "between 0.1 and 10"),
        ({"rate": lambda m: (1, 2, 3)}, "a rate is factors"),
        ({"rate": 1.1, "on": "template"}, "on is"),
        ({"rate": {"ee": 1.1}}, "needs a dict of channels"),
        ({"up": UP}, "for 2 signals"),
        ({"up": TRUTH, "on": "background"}, "fixed or has a template"),
        ({"up": UP, "on": 1800}, "no known peak"),
    ],
)
def test_a_bad_variation_is_refused_by_name(settings, message):
    signals, model = [SIGNAL, DOWN], bs.Dijet(3)
    with pytest.raises(bs.InputError, match=f"the variation jes: .*{message}"):
        bs.limits(DATA, signals, background=model, **varied(bs.Variation("jes", **settings)))
