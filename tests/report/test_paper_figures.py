"""Labels, titles and units for a paper, from Python and from the command line."""

from pathlib import Path
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure
from matplotlib.text import Text

import bumpscope as bs
from bumpscope import PlotStyle
from bumpscope.cli.main import main

DATA = bs.demo_spectrum(0).restrict(600, 1400)
SIGNALS = [bs.Gaussian(mass, 0.04) for mass in (800, 1000, 1200)]


@pytest.fixture(scope="module")
def limits():
    theory = [700, 1300], [8, 1]
    return bs.limits(DATA, SIGNALS, luminosity=140, efficiency=0.5, theory=theory)


def drawn(result, kind=None, **settings):
    return result.plot(Figure().subplots(), kind, style=PlotStyle(**settings))


def texts(ax):
    return {each.get_text(): each for each in ax.figure.findobj(Text)}


def words_of(svg):
    return ["".join(n.itertext()) for n in ElementTree.parse(svg).iterfind(".//{*}text")]


@pytest.mark.parametrize(
    ("experiment", "conditions"),
    [
        ("ATLAS", r"$\sqrt{s}$ = 13.6 TeV, 140 fb$\mathdefault{^{-1}}$"),
        ("CMS", r"140 fb$\mathdefault{^{-1}}$ (13.6 TeV)"),
    ],
)
def test_the_label_takes_its_luminosity_from_the_limits(limits, experiment, conditions):
    found = texts(drawn(limits, experiment=experiment, status="Internal", energy=13.6))
    assert {experiment, "Internal", conditions} <= found.keys()
    assert not any("140 fb" in text for text in texts(drawn(limits)))


def test_a_label_cannot_contradict_the_limits(limits):
    assert any("139 fb" in text for text in texts(drawn(limits, luminosity=139)))
    with pytest.raises(bs.InputError, match="computed for 140"):
        drawn(limits, luminosity=36)


def test_small_luminosities_and_energies_get_their_own_units():
    found = texts(drawn(bs.Dijet(3).fit(DATA), luminosity=0.036, energy=0.9))
    assert any("900 GeV, 36 pb" in text for text in found)


def test_picobarns_scale_the_limits_and_the_theory(limits):
    fb, pb = (drawn(limits, cross_section_unit=unit) for unit in ("fb", "pb"))
    assert fb.lines[0].get_ydata() == pytest.approx(limits.observed / 70)
    assert [line.get_label() for line in pb.lines] == ["Observed", "Expected", "Theory"]
    for one, other in zip(fb.lines, pb.lines, strict=True):
        assert one.get_ydata() == pytest.approx(1000 * other.get_ydata(), nan_ok=True)
    assert pb.get_ylabel() == "95% CL limit on σ × B [pb]"


def test_the_axis_says_what_was_divided_out(limits):
    assert drawn(limits, fiducial=True).get_ylabel().endswith("σ × A × B [fb]")
    visible = bs.limits(DATA.veto(960, 1040), SIGNALS, luminosity=140)
    assert drawn(visible).get_ylabel().endswith("σ × A × ε × B [fb]")
    events = bs.limits(DATA, SIGNALS)
    assert drawn(events).get_ylabel().endswith("signal events")
    with pytest.raises(bs.InputError, match="give the luminosity to limits"):
        drawn(events, cross_section_unit="pb")


@pytest.mark.parametrize("mathtext", [False, True])
def test_titles_are_formulas_only_when_asked(limits, mathtext):
    found = texts(drawn(limits, mass_title="$m_{jj}$", status="$x^2$", mathtext=mathtext))
    assert found["$m_{jj}$"].get_parse_math() is mathtext
    assert not found["$x^2$"].get_parse_math()


def test_a_formula_can_be_set_on_the_axes_afterwards(limits):
    ax = Figure().subplots()
    own = ax.text(0, 0, "$a^2$")
    limits.plot(ax)
    assert ax.set_xlabel("$m_{jj}$").get_parse_math()
    assert own.get_parse_math()


@pytest.mark.parametrize("title", [r"$\frac{$", r"$\nosuchsign$", "$m", "$" + "{" * 150 + "$"])
def test_bad_mathtext_is_named(limits, title, tmp_path):
    with pytest.raises(bs.InputError, match="is not valid mathtext") as caught:
        limits.save_plot(tmp_path / "a.png", style=PlotStyle(y_title=title, mathtext=True))
    assert "\n" not in str(caught.value)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "settings",
    [
        {"luminosity": -1},
        {"luminosity": "139"},
        {"energy": np.nan},
        {"energy": 13_000},
        {"panel": "ratio"},
        {"mathtext": "yes"},
        {"rebin": 0},
        {"experiment": 3},
        {"title": "x" * 161},
    ],
    ids=str,
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(bs.InputError, match=f"{next(iter(settings))} must be"):
        PlotStyle(**settings)


def test_no_style_hides_that_the_model_failed():
    failed = bs.extract(DATA, SIGNALS[0], background=2 * DATA.values())
    ax = drawn(failed, experiment="ATLAS", title="")
    assert ax.get_title("left").startswith("The model failed")


def test_a_style_leaves_the_global_settings_alone(limits):
    import matplotlib.pyplot as plt

    before = dict(mpl.rcParams)
    ax = limits.plot(style=PlotStyle("CMS"))
    plt.close(ax.figure)
    assert tuple(ax.figure.get_size_inches()) == (10, 10)
    assert dict(mpl.rcParams) == before


def test_a_saved_result_is_restyled_on_the_command_line(limits, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    limits.save("r.json")
    line = "report r.json --plot p.svg --all-plots --experiment LHCb --status Unofficial "
    line += "--mass-title M --y-title Y --cross-section-unit pb"
    with mpl.rc_context({"svg.fonttype": "none"}):
        assert CliRunner().invoke(main, line).exit_code == 0
    assert {"LHCb", "Unofficial", "M", "Y"} <= set(words_of("p.svg"))
    assert {"LHCb", "M", "Local p"} <= set(words_of("p-local-p.svg"))


def test_the_demo_says_what_was_put_into_it():
    printed = CliRunner().invoke(main, "demo --toys 10 --no-plot").stdout
    assert "This spectrum is generated" in printed
    assert "1,000 events at 900 GeV" in printed


def test_a_bad_title_is_refused_before_the_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = CliRunner().invoke(main, ["demo", "--mathtext", "--x-title", "$m_$"])
    assert (outcome.exit_code, outcome.stdout) == (1, "")
    assert "not valid mathtext" in outcome.stderr
    assert not list(Path().iterdir())


@pytest.mark.parametrize("name", main.commands)
def test_each_command_that_plots_has_each_option_once(name):
    flags = [flag for each in main.commands[name].params for flag in each.opts]
    assert len(flags) == len(set(flags))
    if "--plot" in flags:
        assert {"--experiment", "--luminosity", "--energy", "--mathtext"} <= set(flags)
