"""Simulation or a control region as the shape that the background starts from."""

import declared
import numpy as np
import pytest
from click.testing import CliRunner
from harness import write_csv
from scipy import stats

import bumpscope as bs
from bumpscope.cli.main import main

EDGES = np.linspace(100, 200, 101)
FALLING = 2e5 * -np.diff(np.exp(-(EDGES - 100) / 40))
# A background with a narrow peak of its own, which only simulation can tell from a signal.
PEAK = 3000 * bs.Gaussian(140, 0.015).in_bins(EDGES)
TRUTH = FALLING + PEAK
SIGNAL = bs.Gaussian(170, 0.015)


def drawn(events, seed, weight=1):
    counts = np.random.default_rng(seed).poisson(events / weight)
    return bs.Spectrum(EDGES, weight * counts, weight**2 * counts)


def searched(data, template):
    return bs.search(data, 0.015, background=bs.GaussianProcess(template=template), toys=200, rng=0)


@pytest.mark.parametrize(
    "template",
    [TRUTH, drawn(TRUTH, 1, 0.1), drawn(TRUTH, 1), [drawn(FALLING, 1, 0.5), drawn(PEAK, 2, 0.01)]],
    ids=["exact", "ample", "as few events", "a sum"],
)
def test_data_above_a_tilted_template_show_no_excess(template):
    data = drawn(TRUTH * np.linspace(1.05, 1.2, 100), 0)
    found = searched(data, template)
    assert found.global_p > 0.01
    assert found.background.components == ()
    assert found.goodness.p_value > 0.01
    assert bs.search(data, 0.015, toys=20, rng=0).local_z > 10


def test_its_errors_add_to_those_of_the_data():
    data = drawn(TRUTH + 1500 * SIGNAL.in_bins(EDGES), 0)
    exact, equal = (
        bs.extract(data, SIGNAL, background=bs.GaussianProcess(template=each))
        for each in (TRUTH, drawn(TRUTH, 1))
    )
    # The signal's own events are a sixth of those under it, and have no template.
    assert equal.error / exact.error == pytest.approx(np.sqrt(1 + 5 / 6), rel=0.07)
    assert abs(equal.events - 1500) < 2.5 * equal.error


def test_a_finer_template_is_merged_and_its_normalisation_does_not_matter():
    data, template = drawn(TRUTH, 0).rebin(2).restrict(110, 190), drawn(TRUTH, 1)
    scaled = bs.Spectrum(EDGES, 1e-3 * template.values(), 1e-6 * template.variances())
    one, other = (bs.GaussianProcess(template=each).fit(data) for each in (template, scaled))
    assert one.expected == pytest.approx(other.expected, rel=1e-3)


def test_false_alarms_on_templates_with_as_few_events_as_the_data():
    p = [declared.searched(declared.on_a_template, seed).global_p for seed in range(40)]
    assert stats.kstest(p, "uniform").pvalue > 0.01
    assert min(p) > 1e-3


def test_false_alarms_on_sparse_templates():
    p = [
        searched(drawn(FALLING / 500, s), drawn(FALLING / 500, 99 + s)).global_p for s in range(40)
    ]
    assert stats.kstest(p, "uniform").pvalue > 0.01


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (TRUTH[:50], "must have the data's bins"),
        (drawn(TRUTH, 1).rebin(2), "must have the data's bins"),
        (drawn(TRUTH, 1).restrict(120), "must have the data's bins"),
        (drawn(TRUTH, 1).blind(120, 130), "is blinded"),
        (0 * TRUTH, "no events"),
        (TRUTH * (EDGES[1:] < 190), "is 0 in bin 89"),
        ([], "must have the data's bins"),
    ],
    ids=range(7),
)
def test_bad_templates_are_refused(template, message):
    with pytest.raises(bs.InputError, match=message):
        bs.GaussianProcess(template=template).fit(drawn(TRUTH, 0))


def test_the_command_sums_its_templates(tmp_path):
    data, parts = drawn(1.1 * TRUTH, 0), [drawn(FALLING, 1), drawn(PEAK, 2)]
    names = [str(tmp_path / f"{name}.csv") for name in ("data", "falling", "peak")]
    write_csv(names[0], EDGES, count=data.values())
    for name, part in zip(names[1:], parts, strict=True):
        write_csv(name, EDGES, count=part.values(), error=np.sqrt(part.variances()))
    options = [word for name in names[1:] for word in ("--background-template", name)]
    saved = str(tmp_path / "fit.json")
    outcome = CliRunner().invoke(main, ["fit", names[0], *options, "--save", saved])
    assert outcome.exit_code == 0, outcome.output
    ours = bs.GaussianProcess(template=parts).fit(data)
    assert bs.load(saved).expected == pytest.approx(ours.expected, rel=1e-3)


def test_the_command_gives_each_channel_its_template(tmp_path):
    names = {name: str(tmp_path / f"{name}.csv") for name in ("a", "b", "ta", "tb")}
    for seed, (name, events) in enumerate(zip(names, [TRUTH, FALLING] * 2, strict=True)):
        write_csv(names[name], EDGES, count=drawn(events, seed).values())
    saved = str(tmp_path / "found.json")
    command = ["search", names["a"], names["b"], "--width", "0.015", "--toys", "50", "--no-plot"]
    options = ["--background-template", names["ta"], "--background-template", names["tb"]]
    outcome = CliRunner().invoke(main, [*command, *options, "--save", saved])
    assert outcome.exit_code == 0, outcome.output
    assert [fit.components for fit in bs.load(saved).backgrounds] == [(), ()]
    odd = CliRunner().invoke(main, [*command, *options, *options[:2]])
    assert "the same number for each" in odd.output


def test_peaks_are_measured_on_a_template_with_true_errors_and_a_true_goodness():
    pulls, p = [], []
    for seed in range(30):
        data = drawn(FALLING + 3000 * SIGNAL.in_bins(EDGES), seed)
        background = bs.GaussianProcess(template=drawn(FALLING, 100 + seed))
        measured = bs.measure(data, [SIGNAL], background=background)
        (peak,) = measured.peaks
        pulls += [(peak.mass - 170) / peak.mass_error, (peak.width - 0.015) / peak.width_error]
        p.append(measured.goodness.p_value)
    assert np.std(pulls) == pytest.approx(1, abs=0.25)
    assert stats.kstest(p, "uniform").pvalue > 0.01
