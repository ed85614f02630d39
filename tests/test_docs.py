import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

import bumpscope as bs
from bumpscope.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", ["tutorial-spectra", "tutorial-features", "search"])
def test_the_code_of_a_page_runs_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")
    blocks, names = re.findall(r"```(python|sh)\n(.*?)```", text, re.DOTALL), {}
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(code, names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            program, *arguments = shlex.split(line, comments=True)
            if program == "bumpscope":
                outcome = CliRunner().invoke(main, arguments, catch_exceptions=False)
                assert outcome.exit_code == 0, outcome.output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_no_two_public_classes_share_a_name():
    packages = bs, bs.features, bs.kernels
    public = {getattr(package, name) for package in packages for name in package.__all__}
    names = [each.__name__ for each in public if isinstance(each, type)]
    assert len(names) == len(set(names)) > 40


def test_the_reference_lists_every_public_name_and_command():
    words = set(re.findall(r"[\w-]+", (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")))
    assert {*bs.__all__, *main.commands} - words == set()
    assert all(getattr(bs, name) for name in bs.__all__)
