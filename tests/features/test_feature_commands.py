import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import bumpscope as bs
from bumpscope.cli.main import main

SMALL = "--width 16 --depth 2 --steps 300"


@pytest.fixture(autouse=True)
def files(gaussians, particles, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(gaussians[0]).assign(label=gaussians[1]).to_parquet("flat.parquet")
    events = pd.DataFrame(particles(2000))
    events.assign(label=events.met_pt > 50).to_parquet("objects.parquet")


def run(line, succeeds=True):
    outcome = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert (outcome.exit_code == 0) == succeeds, outcome.stderr
    return outcome


def printed(line):
    return json.loads(run(f"{line} --json --no-plot").stdout)


def test_rank_then_apply_its_classifier():
    found = printed(f"rank flat.parquet --signal 80 --background 1000 {SMALL} --classifier c.json")
    assert found["order"] == ["strong", "weak", "noise"]
    assert len(found["significance"]) == 3
    run("apply c.json flat.parquet -o scored.parquet --report apply.html")
    assert "scored.parquet" in Path("apply.html").read_text(encoding="utf-8")
    scored = pd.read_parquet("scored.parquet")
    np.testing.assert_array_equal(scored.score, bs.load("c.json").score(scored))
    assert bs.features.auc(scored.score, scored.label).value == pytest.approx(0.785, abs=0.01)
    assert "is an input" in run("apply c.json flat.parquet -o flat.parquet", False).stderr


def test_a_saved_classifier_remembers_its_placeholders():
    events = pd.read_parquet("flat.parquet")
    events.loc[::5, "strong"] = -1
    events.to_parquet("gaps.parquet")
    run(f"rank gaps.parquet --placeholder -1 {SMALL} --no-plot --classifier c.json")
    score = bs.load("c.json").score
    np.testing.assert_array_equal(score(events), score(events.replace({"strong": {-1: np.nan}})))


def test_rank_sets_methods_side_by_side(tmp_path):
    text = run(f"rank flat.parquet --method masked --method bdt {SMALL}").stdout
    assert "masked: 2 of 3" in text
    assert "bdt: 2 of 3" in text
    assert (tmp_path / "flat-rank.png").is_file()


def test_construct_then_apply_its_formula():
    found = printed(
        "construct objects.parquet --objects a,b --missing met --max-terms 1 --save f.json"
    )
    assert found["formula"] == "pT(met)"
    run("apply f.json objects.parquet -o out.csv --name feature")
    written = pd.read_csv("out.csv")
    np.testing.assert_allclose(written.feature, written.met_pt)


def test_information_and_symmetry():
    assert printed("information flat.parquet --order weak,strong")["order"] == ["weak", "strong"]
    check = "symmetry objects.parquet --no-network --swaps 999"
    assert printed(f"{check} --objects a,b")["p_value"] > 0.01
    assert printed(f"{check} --objects a,b --axes px pz")["p_value"] == 0.001
    assert printed(f"{check} --columns a_pt,b_pt")["names"] == ["a_pt", "b_pt"]


def test_symmetry_uses_the_column_called_weight():
    events = pd.read_parquet("objects.parquet")
    events.assign(weight=1 + 0.5 * np.cos(events.a_phi - np.pi / 4)).to_parquet("weighted.parquet")
    check = "symmetry weighted.parquet --no-network --swaps 999"
    for pair in ("--objects a", "--columns x=a_pt*cos(a_phi),y=a_pt*sin(a_phi)"):
        assert printed(f"{check} {pair}")["rotation"]["p_value"] == 0.001
        assert printed(f"{check} {pair} --weight 1")["rotation"]["p_value"] > 0.01
    assert printed(f"{check} --objects a --axes px pz")["rotation"] is None


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("rank flat.parquet --columns strnog", "strnog"),
        ("rank flat.parquet --select label==1", "one class"),
        ("symmetry flat.parquet", "two --columns"),
        ("symmetry flat.parquet --columns weak,strong --weight exp(20*noise)", "too uneven"),
        ("construct objects.parquet", "objects must name"),
    ],
)
def test_a_mistake_is_named(line, cause):
    assert cause in run(line, succeeds=False).stderr


WITHOUT_EXTRA = """
import sys
sys.modules.update(dict.fromkeys(["jax", "lightgbm", "sklearn"]))
import numpy as np, bumpscope as bs

events = bs.read_events("flat.parquet", label="label")
assert bs.load("c.json").score(events).shape == (20_000,)
assert bs.features.information(events, events.labels).order[0] == "strong"
pair = events["weak"], events["strong"]
assert bs.features.symmetry(*pair, swaps=99, network=False).p_value == 0.01
small = bs.features.Network(16, 2, 100)
assert bs.features.rank(events, events.labels, network=small).order[0] == "strong"
for method in ("masked", "bdt"):
    try:
        bs.features.rank(events, events.labels, method=method, network=bs.features.Network(200))
    except ImportError as error:
        print(error)
"""


def test_without_the_extra_small_networks_work_and_others_name_the_install(
    gaussians, small_network
):
    bs.features.train(*gaussians, network=small_network).save("c.json")
    output = subprocess.check_output([sys.executable, "-c", WITHOUT_EXTRA], text=True)
    assert output.count('pip install ".[ml]"') == 2


def test_python_and_the_command_leave_out_the_same_columns(small_network):
    events = pd.read_parquet("flat.parquet")
    events = events.assign(
        EventId=np.argsort(np.argsort(events.label + events.noise)),
        weight=np.exp(events.weak / 4),
        process=np.where(events.label, "H", "Z"),
        parent_mass=np.where(events.label, 125, 91.2),
    )
    events.to_parquet("full.parquet")
    found = printed(f"rank full.parquet {SMALL} --classifier c.json")
    ranking = bs.features.rank(events, "label", network=small_network)
    assert found["order"] == list(ranking.order) == ["strong", "weak", "noise"]
    assert found["significance"] == ranking.significance.tolist()
    assert bs.load("c.json").features == ("strong", "weak")
    assert set(ranking.left_out) == {"EventId", "weight", "process", "parent_mass"}
    assert bs.features.information(events, "label", 1).label_entropy == pytest.approx(
        0.693, abs=1e-3
    )
