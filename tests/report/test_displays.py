"""A user's label stays text in the terminal, in plots, in a notebook and in a browser."""

import html
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import matplotlib as mpl
import pytest
from matplotlib.figure import Figure

import bumpscope as bs


def test_terminal_gets_no_control_characters(specimen):
    assert "\\x1b[2J\\n" in repr(specimen)
    assert repr(specimen).replace("\n", "").isprintable()


def test_labels_are_literal_but_powers_of_ten_are_not(specimen, tmp_path):
    with mpl.rc_context({"svg.fonttype": "none"}):
        specimen.save_plot(tmp_path / "a.svg")
    svg = ElementTree.parse(tmp_path / "a.svg")
    texts = ["".join(node.itertext()) for node in svg.iterfind(".//{*}text")]
    assert "a$b$c" in texts
    assert sum("$\\frac{$" in text for text in texts) == 4
    assert not any("mathdefault" in text for text in texts)


@pytest.mark.filterwarnings("ignore:Glyph")
def test_plot_leaves_other_axes_and_the_style_alone(specimen):
    before = dict(mpl.rcParams)
    ours, theirs = (figure := Figure()).subplots(2)
    theirs.set_title("$x^2$")
    assert specimen.plot(ours, kind=specimen.label) is ours
    figure.draw_without_rendering()
    assert theirs.title.get_parse_math()
    assert not ours.get_xticklabels()[0].get_parse_math()
    assert dict(mpl.rcParams) == before


@pytest.mark.parametrize(
    ("name", "style", "start"),
    [("a.pdf", "atlas", b"%PDF"), ("a.PNG", "cms", b"\x89PNG"), ("a.svg", None, b"<?xml")],
)
def test_formats_and_styles(specimen, tmp_path, name, style, start):
    size = mpl.rcParams["font.size"]
    specimen.save_plot(tmp_path / name, style=style)
    assert (tmp_path / name).read_bytes().startswith(start)
    assert mpl.rcParams["font.size"] == size


def test_unknown_format_is_refused(specimen, tmp_path):
    with pytest.raises(bs.InputError, match="pdf, png, svg"):
        specimen.save_plot(tmp_path / "a.pgf")


def test_notebook_shows_the_summary_and_main_plot(specimen):
    fragment = specimen._repr_html_()
    assert "<script" not in fragment
    assert (fragment.count("<img"), fragment.count("{{7*7}}")) == (1, 8)


@pytest.mark.skipif(not shutil.which("chromium"), reason="no chromium on PATH")
def test_report_in_a_browser(specimen, tmp_path):
    """A second page frames the report, and writes down what the browser made of it."""
    specimen.save_report(tmp_path / "report.html")
    (tmp_path / "probe.html").write_text(
        """<meta charset="utf-8"><iframe src="report.html" onload="
        const page = this.contentDocument;
        document.body.textContent = [
            page.title.slice(0, 8), page.scripts.length, page.querySelectorAll('[href]').length,
            [...page.images].map(image => image.naturalWidth > 0 && image.src.slice(0, 5)),
            getComputedStyle(page.querySelector('.fail')).fontWeight,
            page.querySelector('.verdict').innerText].join('|')"></iframe>"""
    )
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync allow-file-access-from-files dump-dom"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " no-sandbox"
    command = ["chromium", *(f"--{flag}" for flag in flags.split())]
    command += [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "probe.html").as_uri()]
    page = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    *found, verdict = html.unescape(re.search("<body>(.*)</body>", page, re.S)[1]).split("|")
    assert found == ["<script>", "0", "0", "data:,data:", "700"]
    assert verdict == specimen.label.replace("\x1b", "\\x1b").replace("\n", "\\n")
