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
