"""Line shapes, known peaks, vetoes, templates, bins and labels, all through the analysis file."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bumpscope as bs
from bumpscope.cli.main import main
from bumpscope.pipeline.settings.tables import HistogramSettings

FILE = """
skip = ["rank", "validate", "limits"]
[classifier]
folds = 2
width = 8
depth = 2
steps = 100
[cut]
efficiency = [0.1, 0.5]
[histogram]
range = [50, 200]
[events]
data = "data.parquet"
signal = "signal.parquet"
mass = "m"
[search]
toys = 200
"""
COARSE = ("[histogram]", "[histogram]\nbins = 100")
UNCUT = ("efficiency = [0.1, 0.5]", "efficiency = 1")
WITH_LIMITS = (', "limits"', "")


def events(mass, shift, rng, **more):
    return pa.table({"m": mass, "x": rng.normal(shift, 1, len(mass)), **more})


def continuum(count, rng):
    return events(50 + rng.exponential(50, count), 0, rng)


def peak(count, mass, rng, sigma=2.0, shift=1.5, **more):
    return events(rng.normal(mass, sigma, count), shift, rng, **more)


@pytest.fixture
def written(tmp_path):
    """The path of the file with these lines added and each (old, new) replaced, beside `tables`."""

    def write(lines, *changes, **tables):
        rng = np.random.default_rng(7)
        tables = {"data": [continuum(12_000, rng)], "signal": [peak(2000, 140, rng)]} | tables
        for name, parts in tables.items():
            pq.write_table(pa.concat_tables(parts), tmp_path / f"{name}.parquet")
        text = FILE + lines
        for old, new in changes:
            assert old in text
            text = text.replace(old, new)
        (tmp_path / "analysis.toml").write_text(text)
        return tmp_path / "analysis.toml"

    return write


@pytest.mark.usefixtures("brief_steps")
def test_a_line_shape_and_its_ranges_reach_the_search_the_study_and_the_limits(written):
    rng = np.random.default_rng(0)
    lines = """
        sigma = {1 = "0.6 + m / 100", 2 = 3}
        low_tail = [1.5, {1 = 5, 2 = 4}]
        ranges = [[70, 73], [136, 144]]
        [validate]
        toys = 20
    """
    data = [continuum(12_000, rng), peak(150, 140, rng)]
    result = bs.run(written(lines, (', "validate", "limits"', ""), COARSE, data=data))

    def signal(m):
        return [bs.CrystalBall(m, 0.01 + 0.6 / m, 1.5, 5), bs.CrystalBall(m, 3 / m, 1.5, 4)]

    selection, ranges = result.selection, [(70, 73), (136, 144)]
    options = {"shares": selection.shares_by_mass, "mass_range": ranges}
    options["background"] = selection.backgrounds
    by_hand = bs.search(selection.spectra, signal=signal, toys=200, rng=0, **options)
    assert result.search.local_zs == pytest.approx(by_hand.local_zs, abs=1e-3)
    assert result.search.mass == pytest.approx(140, abs=1.5)
    assert result.search.local_z > 5
    assert result.baseline.widths * result.baseline.masses == pytest.approx(3)
    assert result.limits.observed == pytest.approx(
        bs.limits(selection.spectra, signal, **options).observed, rel=1e-3
    )
    for validation in (result.validation, *result.further_validations):
        assert "CrystalBall" in str(validation.to_dict())


def test_simulated_signals_give_the_shapes_and_shares_at_every_mass(written):
    rng = np.random.default_rng(1)
    signal = [
        peak(3000, mass, rng, mass / 70, shift, nominal=np.full(3000, mass))
        for mass, shift in ((80, 0.7), (160, 2.5))
    ]
    data = [continuum(12_000, rng), peak(250, 120, rng, 120 / 70, 1.5)]
    changes = WITH_LIMITS, COARSE, ('mass = "m"', 'mass = "m"\nsignal_mass = "nominal"')
    result = bs.run(written('shape = "simulated"', *changes, data=data, signal=signal))
    shares = result.selection.shares_by_mass
    for mass, shift in ((80, 0.7), (160, 2.5)):
        tight, loose = stats.norm.sf(stats.norm.isf([0.1, 0.5]) - shift)
        assert shares(mass)[0] == pytest.approx(tight / loose, abs=0.05)
    found = result.search
    assert found.shares == pytest.approx(shares(found.mass), abs=0.01)
    assert found.masses.min() >= 80
    assert found.masses.max() <= 160
    assert found.mass == pytest.approx(120, abs=1)
    assert found.width == pytest.approx(1 / 70, rel=0.1)
    for index, each in enumerate(result.selection.signals):
        shapes = [bs.Template(part, each.mass) for part in each.templates]
        alone = bs.limits(
            result.selection.spectra,
            [shapes],
            shares=shares(each.mass),
            background=result.selection.backgrounds,
        )
        assert result.signal_limits.observed[index] == pytest.approx(alone.observed[0], rel=1e-3)


@pytest.mark.parametrize("declared", ['known = "gaussian:90,0.03"', "veto = [80, 102]"])
def test_a_known_or_vetoed_peak_is_no_excess_and_bends_no_cut(written, declared):
    """It is larger than the continuum, and more like the signal."""
    rng = np.random.default_rng(2)
    data = [continuum(12_000, rng), peak(30_000, 91, rng, 2.3, shift=1)]
    result = bs.run(written(f"width = 0.015\n{declared}", WITH_LIMITS, data=data))
    assert result.passed
    assert result.selection.features == ("x",)
    assert max(each.local_z for each in (result.search, result.baseline)) < 3.5
    shares = result.selection.data_shares()
    assert np.abs((shares.values - 0.5) / shares.errors).max() < 3.5
    inside = np.abs(result.limits.masses - 91) < 10
    assert inside.any() == ("known" in declared)
    assert np.isfinite(result.limits.observed).all()


def test_a_peak_is_measured_beside_a_known_one(written, tmp_path):
    rng = np.random.default_rng(5)
    data = [continuum(12_000, rng), peak(5000, 91, rng, shift=0), peak(1000, 125, rng)]
    lines = 'width = 0.02\nknown = "90,0.02"\n[measure]\npeaks = "gaussian:123,0.02"'
    bs.run(written(lines, COARSE, data=data)).save(tmp_path / "run.json")
    result = bs.load(tmp_path / "run.json")
    (found,) = result.measurement.peaks
    assert found.mass == pytest.approx(125, abs=3 * found.mass_error)
    assert found.mass_error == pytest.approx(2 / 900**0.5, rel=0.4)
    assert found.width == pytest.approx(2 / 125, abs=3 * found.width_error)
    assert found.events == pytest.approx(1000 * stats.norm.sf(-1.5), abs=3 * found.error)
    assert result.measurement.summary().verdict[:30] in repr(result)
    assert result.plot(kind="measure").has_data()


def test_a_signal_in_a_veto_gets_no_limit(written):
    result = bs.run(written("width = 0.05\nveto = [[130, 150], [60, 62]]", WITH_LIMITS, UNCUT))
    assert result.signal_limits is None
    assert result.selection.inclusive.vetoed.any()
    assert "Simulated signals" in repr(result)


def test_the_simulated_background_is_the_template_of_each_category(written):
    """The background has a bump that no analyst declared, and that only the simulation knows."""
    rng = np.random.default_rng(3)
    data, simulated = (
        pa.concat_tables([continuum(20 * count, rng), peak(count, 100, rng, shift=0)])
        for count in (600, 3000)
    )
    simulated = simulated.append_column("weight", [np.full(len(simulated), 1e-4)])
    change = 'mass = "m"', 'mass = "m"\nbackground = "background.parquet"'
    tables = {"data": [data], "background": [simulated]}
    plain, result = (
        bs.run(written(f"width = 0.02\n{line}", change, COARSE, **tables))
        for line in ("control = false", "template = true")
    )
    assert min(plain.search.local_z, plain.baseline.local_z) > 6
    assert max(result.search.local_z, result.baseline.local_z) < 3.5
    assert result.passed


def test_a_template_may_have_negative_weights_and_is_compared_with_the_data(written):
    rng = np.random.default_rng(6)
    simulated = events(50 + rng.exponential(25, 20_000), 0.1, rng)
    simulated = simulated.append_column("weight", [rng.choice([-1.0, 1], 20_000, p=[0.15, 0.85])])
    change = 'mass = "m"', 'mass = "m"\nbackground = "background.parquet"'
    tables = {"data": [events(50 + rng.exponential(25, 12_000), 0, rng)], "background": [simulated]}
    result = bs.run(written("width = 0.02\ntemplate = true", change, COARSE, **tables))
    assert result.selection.categories[0].background.sums.min() < 0
    assert result.search.global_p > 0.001

    # The simulation's x is off by 0.1, and by nothing else.
    shapes = result.selection.comparisons["x"]
    for shares, shift in zip(shapes.shares, (0.1, 0), strict=True):
        assert shares == pytest.approx(np.diff(stats.norm.cdf(shapes.edges, shift)), abs=0.01)
    (table,) = [each for each in result.summary().tables if "simulation" in each.title]
    assert [(name, float(p) < 0.01) for name, _, p in table.rows] == [
        ("x", True),
        ("the score", True),
    ]
    assert result.plot(kind="simulation_2").has_data()


@pytest.mark.long
def test_automatic_bins_lose_nothing_against_far_finer_ones(written):
    rng = np.random.default_rng(4)
    tables = {
        "data": [continuum(20_000, rng), peak(100, 120, rng, 0.5)],
        "signal": [peak(2000, 120, rng, 0.5)],
    }
    lines = "control = false\nsigma = 0.5\nranges = [117, 123]"
    automatic, finer, coarse = (
        bs.run(written(lines, ("[50, 200]", f"[105, 135]\nbins = {bins}"), **tables)).search
        for bins in ('"auto"', 900, 12)
    )
    assert automatic.local_z == pytest.approx(finer.local_z, rel=0.02)
    assert automatic.local_z > 1.1 * coarse.local_z
    assert ["too coarse" in repr(each) for each in (automatic, coarse)] == [False, True]


def test_without_a_width_the_simulated_signal_sets_the_bins_and_the_ladder(written):
    found = bs.run(written("", UNCUT)).search
    bins = np.diff(np.log(found.background.spectrum.edges))
    assert bins == pytest.approx(2 / 140 / 4, rel=0.1)
    assert 0.4 < found.widths.min() / (2 / 140) < 0.8


@given(st.floats(40, 199), st.floats(1e-3, 100), st.floats(1e-4, 0.5))
def test_automatic_bins_blind_the_window_and_no_more_whatever_the_width(low, size, width):
    low, high = round(low, 3), round(max(low, 50) + size, 3)
    binning = HistogramSettings((50, 200), blind=(low, high))
    assert binning.blinded == pytest.approx((low, high), rel=1e-12)
    edges = binning.edges(width)
    assert set(np.clip([0, low, high, 999], 50, 200)) <= set(edges)
    assert np.diff(edges).min() > 0


def test_the_plots_carry_the_labels_of_the_file(written, tmp_path):
    lines = """
        width = 0.05
        [limits]
        luminosity = 139
        [plots]
        experiment = "ATLAS"
        energy = 13
        mass_title = '$m_{jj}$ [GeV]'
        mathtext = true
    """
    bs.run(written(lines, COARSE, UNCUT)).save(tmp_path / "run.json")
    result = bs.load(tmp_path / "run.json")
    figure = result.plot(kind="efficiency").figure
    texts = " ".join(each.get_text() for each in figure.findobj(lambda x: hasattr(x, "get_text")))
    assert all(word in texts for word in ("ATLAS", "13 TeV", "139", "m_{jj}"))

    broken = written(lines, ("{jj}$", "{jj"))
    checked = CliRunner().invoke(main, ["run", str(broken), "--check"])
    assert checked.exit_code
    assert "dollar" in checked.stderr


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ('width = "0.01 + x"', "expected a number or a formula of the mass m"),
        ('width = "0.02 - m / 5000"', "at the mass 100"),
        ("width = {2 = 0.01}", "a table by category"),
        ("low_tail = [1.5]", "low_tail must be [alpha, n]"),
        ('low_tail = [1.5, "-m"]', "[search]"),
        ("low_tail = [1, 3]\nnatural_width = 0.02", "not both"),
        ("phase = 1", "needs a natural width"),
        ('shape = "simulated"\nwidth = 0.1', "takes no width"),
        ("ranges = [80, 70]", "ranges must be [low, high]"),
        ("ranges = [[0.07, 0.08]]", "ranges must lie in the range, 50 to 200"),
        ("veto = [300, 400]", "veto must lie in the range"),
        ("veto = [60, 90]\nranges = [70, 80]", "veto leaves nothing of 70 to 80"),
        ('known = "lorentz:91,0.02"', "[search] known: a line shape must be one of"),
        ("known = [91, 0.02]", "known must be text in quotes"),
        ('background = "dijet"\ncontrol = true', "control go with the background gp"),
        ('background = "model.json"', "there is no file"),
        ("template = true", "needs both data and a simulated background"),
        ('[measure]\npeaks = "3.1,0.01"', "[measure] peaks: 3.1 lies outside the range"),
        ('[measure]\nfree = "mass"', "[measure] free describes peaks"),
        ('[measure]\npeaks = "99,0.01"\nfree = "alpha"', "[measure]: free names 'alpha'"),
        ("[plots]\nenergy = 13000", "[plots] energy must be a number of TeV"),
        ("[plots]\nexperiment = 5", "[plots] experiment must be text"),
        ('[plots]\nexperiement = "CMS"', "did you mean experiment?"),
        ("[plots]\nluminosity = 3\n[limits]\nluminosity = 4", "differs from [limits] luminosity"),
    ],
)
def test_a_bad_value_is_named_before_any_work(written, lines, cause):
    steps = []
    with pytest.raises(bs.InputError) as raised:
        bs.run(written(lines), on_step=lambda *step: steps.append(step))
    assert cause in str(raised.value)
    assert not steps
