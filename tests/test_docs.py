import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import uproot
from click.testing import CliRunner

import bumpscope as bs
from bumpscope.cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
WITH_A_FILE = ["files", "models", "studies", "toys", "bump-hunter"]


def examples(page):
    """(language, code) of each block, but for those that open by calling themselves a fragment."""
    text = (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")
    return re.findall(r"```(python|sh)\n(?!# Fragment)(.*?)```", text, re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [
        "tutorial-spectra",
        "tutorial-features",
        "search",
        "known",
        "control",
        "figures",
        *WITH_A_FILE,
    ],
)
def test_the_code_of_a_page_runs_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if page in WITH_A_FILE:
        (writing,) = (code for _, code in examples("tutorial-spectra") if "savetxt" in code)
        exec(writing, {"spectrum": bs.demo_spectrum()})
    blocks, names = examples(page), {}
    assert blocks
    for language, code in blocks:
        if "__main__" in code:
            Path("script.py").write_text(code, encoding="utf-8")
            subprocess.run([sys.executable, "script.py"], check=True)
        elif language == "python":
            exec(code, names)
        else:
            run_commands(code)


def tutorial(page, table, name, folder, monkeypatch):
    """Runs it on a public table, under the name that the page gives it."""
    monkeypatch.chdir(folder)
    shutil.copy(table, name)
    names = {}
    for language, code in examples(page):
        exec(code, names) if language == "python" else run_commands(code)
    return names


def test_the_dimuons_have_nothing_beside_the_known_resonances(shared_data, tmp_path, monkeypatch):
    table = shared_data / "spectra" / "cms_open_dimuon_2012.csv"
    names = tutorial("tutorial-dimuons", table, "dimuons.csv", tmp_path, monkeypatch)
    found, limits = names["found"], names["limits"]
    assert max(each.local_z for each in (found, *found.others)) < 4
    assert found.global_p > 0.05
    masses = [peak.mass for peak in found.background.peaks]
    assert masses == pytest.approx([3.097, 3.686, 9.460, 10.023, 10.355, 91.19], rel=0.006)
    assert len(limits.masses) > 600
    assert limits.converged.all()
    inside = (limits.expected[:, 0] < limits.observed) & (limits.observed < limits.expected[:, 4])
    assert inside.mean() > 0.85


def test_the_dimuons_can_be_filled_from_nanoaod(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Massless muons, back to back, have the mass 2 pT. The second pair has like signs.
    pairs = {"pt": [45.0, 45.0], "eta": [0.0, 0.0], "phi": [0.0, np.pi], "mass": [0.0, 0.0]}
    muons = {name: [pair, pair] for name, pair in pairs.items()} | {"charge": [[1, -1], [1, 1]]}
    muons = ak.zip(muons)
    with uproot.recreate("Run2012BC_DoubleMuParked_Muons.root") as file:
        file.mktree("Events", {"Muon": muons.type.content}).extend({"Muon": muons})
    text = (ROOT / "docs" / "tutorial-dimuons.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1], {})
    read = bs.read_spectrum("dimuons.csv")
    assert read.centres[read.values() > 0] == pytest.approx([90], rel=0.002)
    assert read.values().sum() == 1


def test_the_same_sign_dimuons_leave_the_j_psi_and_the_z(shared_data, tmp_path, monkeypatch):
    opposite, same = sorted((shared_data / "spectra").glob("cms_dimuon_2010_*"))
    shutil.copy(same, tmp_path / "same.csv")
    found = tutorial("tutorial-control", opposite, "opposite.csv", tmp_path, monkeypatch)["found"]
    j_psi, z_boson = (each for each in (found, *found.others) if each.local_z > 5)
    assert j_psi.mass == pytest.approx(3.097, abs=0.01)
    assert z_boson.interval[0] < 91.2 < z_boson.interval[1]


def test_the_diphotons_give_the_published_excess(shared_data, tmp_path, monkeypatch):
    (table,) = (shared_data / "formats").glob("HEPData-ins1849059-*1GeVBinning.yaml")
    names = tutorial("tutorial-diphotons", table, "diphotons.yaml", tmp_path, monkeypatch)
    found, limits = names["found"], names["limits"]
    # ATLAS has 3.3σ local and 1.3σ global at 684 GeV.
    assert found.mass == pytest.approx(684, abs=3)
    assert (found.local_z, found.global_z) == pytest.approx((3.3, 1.3), abs=0.35)
    highest = (limits.observed / limits.expected[:, 2]).argmax()
    assert limits.masses[highest] == pytest.approx(684, abs=8)


def run_commands(code):
    for line in code.replace("\\\n", " ").splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program == "bumpscope":
            outcome = CliRunner().invoke(main, arguments, catch_exceptions=False)
            assert outcome.exit_code == 0, outcome.output


@pytest.mark.parametrize("page", ["tutorial-spectra", *WITH_A_FILE])
def test_no_example_hides_from_the_test_in_another_kind_of_block(page):
    text = (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^```(.+)", text, re.MULTILINE)) <= {"python", "sh"}
    assert not re.search(r"^ {4}bumpscope ", text, re.MULTILINE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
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
