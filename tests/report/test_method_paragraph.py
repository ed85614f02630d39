"""A report states the method that its result really used."""

from pathlib import Path

import bumpscope as bs
from bumpscope.report.method import describe_method

SAVED = Path(__file__).parent / "format-1"
DATA = bs.demo_spectrum().restrict(600, 1400)
SIGNAL = bs.Gaussian(900, 0.04)


def test_a_report_has_the_method_and_no_dump_of_fields(tmp_path):
    bs.limits(DATA, SIGNAL, level=0.9).save_report(path := tmp_path / "report.html")
    page = path.read_text(encoding="utf-8")
    assert "CLs limits at 90% confidence, computed by asymptotic formulae." in page
    assert "is a Gaussian process, plus" in page
    assert "format_version" not in page


def test_the_paragraph_follows_the_settings():
    text = describe_method(bs.search(DATA, 0.04, toys=10, rng=0, mass_range=(1100, 1300)))
    assert "another form of background" in text
    assert "counting them" in text
    assert "CLs" not in text
    luminosity = bs.Systematics(luminosity=0.1)
    text = describe_method(bs.extract(DATA, SIGNAL, background=bs.Dijet(3), systematics=luminosity))
    assert "dijet function of 3 parameters" in text
    assert "systematic" in text
    assert "Gaussian process" not in text


def test_a_saved_result_is_not_given_a_later_method():
    text = describe_method(bs.load(SAVED / "analysis-run.json"))
    assert "global p-value" in text
    assert "evidence" not in text
    assert describe_method(bs.load(SAVED / "ranking.json")) == ""


def test_known_peaks_vetoes_and_shapes_are_stated():
    settings = {"known": [SIGNAL], "veto": [(1100, 1200)], "toys": 10, "rng": 0}
    text = describe_method(bs.search(DATA, signal=lambda m: bs.CrystalBall(m, 0.03), **settings))
    assert "from 1100 to 1200 GeV are vetoed" in text
    assert "Known resonances, fitted at" in text
    assert "the shape CrystalBall(" in text
    assert "Gaussian signal" not in text
    plain = describe_method(bs.limits(DATA, bs.Voigt(900, 0.02, 0.02)))
    assert "signals is Voigt(" in plain
    assert not any(word in plain for word in ("vetoed", "Known", "template"))


def test_a_template_is_stated():
    model = bs.GaussianProcess(template=bs.demo_spectrum(0, rng=1).restrict(600, 1400))
    text = describe_method(bs.extract(DATA, SIGNAL, background=model))
    assert "a template times a smooth correction" in text
    assert "template's statistical errors count" in text
    assert "logarithm of the background's density" not in text


def test_a_control_region_is_not_called_a_template():
    model = bs.GaussianProcess(control=bs.demo_spectrum(0, rng=1).restrict(600, 1400))
    text = describe_method(bs.extract(DATA, SIGNAL, background=model))
    assert "control region are fitted together, with a free mean in each bin" in text
    assert "logarithm of the two regions' ratio is a Gaussian process" in text
    assert "control region's statistical errors count" in text
    assert "template" not in text


def test_a_survey_states_its_trials_and_one_checksum(tmp_path, monkeypatch):
    monkeypatch.setattr("bumpscope.report.html.MOST_NAMES", 1)
    monkeypatch.setattr("bumpscope.report.html._image", lambda *_: "")
    spectra = {f"s{k}": bs.demo_spectrum(0, rng=k).restrict(600, 1400) for k in range(2)}
    bs.survey(spectra, 0.04, rng=0).save_report(path := tmp_path / "report.html")
    page = path.read_text(encoding="utf-8")
    assert "Each of the 2 spectra was searched" in page
    assert "checksums of 2 spectra" in page


def test_measured_peaks_state_what_was_free():
    text = describe_method(bs.measure(DATA, [SIGNAL], free=("mass",), background=bs.Dijet(3)))
    assert "parameters free: events, mass." in text
    assert "dijet function of 3 parameters" in text
    assert "Gaussian process" not in text
