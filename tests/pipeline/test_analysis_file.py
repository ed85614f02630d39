import re
import sys
import tomllib
from dataclasses import is_dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import bumpscope as bs
from bumpscope.cli.main import main
from bumpscope.pipeline.events.normalisation import load
from bumpscope.pipeline.runner import Pipeline
from bumpscope.pipeline.settings.analysis_file import settings_of
from bumpscope.pipeline.settings.shapes import check_shapes
from bumpscope.pipeline.store import Store

QUICK = """
skip = ["construct", "rank"]
classifier = {folds = 2, width = 8, depth = 1, steps = 25}
histogram = {range = [1200, 4000]}
"""
OBJECTS = 'objects = ["j1", "j2"]'
SIGNAL = 'signal = "signal.parquet"'
QCD = "[background.qcd]\nfiles = 'background.parquet'\n"
COLUMNS = 'columns = ["j1_pt", "j1_j2_deta", "j?_mass", "*_tau21"]'


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("folds = 2", "fold = 2", "[classifier] has no key 'fold'; did you mean folds?"),
        ("[search]", "[serach]", "has no key 'serach'; did you mean search?"),
        (
            "folds = 2",
            'folds = "2"',
            '[classifier] folds must be a whole number from 2 to 20; got "2"',
        ),
        ("folds = 2", "folds = true", "got true"),
        ("folds = 2", "folds = = 2", "not TOML: Invalid value (at line 13"),
        ("width = 0.04", "width = 4", "[search] width must be sigma / mass"),
        ("width = 0.04", "width = nan", "[search] width must be sigma / mass"),
        ("[1200, 4000]", "[4000, 1200]", "[histogram] range must be [low, high]"),
        ("range = [1200, 4000]", "", "[histogram] needs either range"),
        ("bins = 56", "blind = [1.8, 2.2]", "blind lies outside the range"),
        ('"validate"', '"search"', "skip must be"),
        ("toys = 200", 'background = "diget"', "[search] background: a model must be one of"),
        ("data.parquet", "date.parquet", "[events] data: there is no file"),
        ('signal = "signal.parquet"', "", "[events] needs files"),
        (OBJECTS, "", "[events] needs mass"),
        (OBJECTS, 'objects = ["j1", "j3"]', "'j3' needs the columns"),
        (OBJECTS, f'{OBJECTS}\nselect = "j1_pT > j3_pt"', "there is no column 'j3_pt'"),
        (OBJECTS, f'{OBJECTS}\nweight = "w"', "[events] weight: there is no column 'w'"),
        (OBJECTS, f"{OBJECTS}\nmass = \"__import__('os').getpid()\"", "[events] mass"),
        ('"j1_pt"', '"j1_ptt"', "there is no column 'j1_ptt'"),
        (COLUMNS, 'drop = "tau"', "[features] drop: there is no column 'tau'"),
        (COLUMNS, 'use = "best"', "but rank is skipped"),
        (COLUMNS, 'drop = "*"', "leaves no column"),
        (COLUMNS, '[define]\na = "b"\nb = "2 * a"', "[define] goes in a circle"),
        (COLUMNS, '[define]\nj1_pt = "1"', "j1_pt is already a column"),
        (COLUMNS, "[define]\na = 1", "define must be a table of expressions"),
        (COLUMNS, '[define]\nj1 = "Jet[0]"', "j1 is an object, so it must pick an entry"),
        (
            SIGNAL,
            f"{SIGNAL}\nvariations = {{jes = 3}}",
            "[events.variations.jes] must be a table",
        ),
        (SIGNAL, f"{SIGNAL}\nvariations.jes.columns.j1_ptt = '1'", "there is no column 'j1_ptt'"),
        (SIGNAL, f"{SIGNAL}\nvariations.jes.rate = 0.03", "rate must be a factor"),
        ("[search]", f"{QCD}variations.a.rate = 2\n[search]", "need [search] template = true"),
        (SIGNAL, f"{SIGNAL}\nvariations.jes = 'up.parquet'", "variation jes: there is no file"),
        ("[search]", "[signal.a]\nfiles = 'x'\n[search]", "or tables [signal.NAME], but not both"),
        ("[search]", "[background.a]\nfile = 'x'\n[search]", "[background.a] has no key 'file'"),
        ("[search]", "[background.a]\n[search]", "[background.a] needs files"),
        (
            "[search]",
            f"{QCD}cross_section = 3\n[search]",
            "cross_section must be a number above 0 with its unit",
        ),
        (
            "[search]",
            f"{QCD}sum_of_weights = 3\n[search]",
            "[background.qcd] needs a cross_section",
        ),
        ("[search]", f"{QCD}{QCD.replace('qcd', 'top')}[search]", "would both count"),
        ("[search]", "[cut]\nefficiency = [0.3, 0.1]\n[search]", "rising shares"),
    ],
)
def test_a_mistake_is_named_before_any_work(analysis, old, new, cause):
    path, steps = analysis((old, new)), []
    with pytest.raises(bs.InputError, match=re.escape(cause)) as raised:
        bs.run(path, on_step=lambda *told: steps.append(told))
    assert str(raised.value).startswith(str(path))
    assert "\n" not in str(raised.value)
    assert not steps
    assert not path.with_name("analysis-steps").exists()


VALID = {
    "events": {"data": "a", "mass": "m"},
    "histogram": {"range": [1, 2]},
    "signal": {"s": {"files": "a", "variations": {"v": {"files": "a"}}}},
}


def keys_of(table, path=()):
    """The way to every key, through one sample and one variation."""
    if isinstance(table, list):
        yield from keys_of(table[0], path)
    elif is_dataclass(table) or isinstance(table, dict):
        for key, value in (table if isinstance(table, dict) else vars(table)).items():
            yield (*path, key)
            yield from keys_of(value, (*path, key))


def with_value(table, path, value):
    return table | {path[0]: with_value(table.get(path[0], {}), path[1:], value)} if path else value


VALUES = st.recursive(
    st.booleans() | st.integers() | st.floats() | st.text("a\n", max_size=3) | st.dates(),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text("a\n", max_size=2), inner, max_size=2)
    ),
    max_leaves=4,
)


@given(VALUES)
def test_any_value_of_any_key_is_taken_or_refused_in_one_line(value):
    for path in keys_of(settings_of(VALID)):
        message = ""
        try:
            settings_of(with_value(VALID, path, value))
        except bs.InputError as error:
            message = str(error)
        assert "\n" not in message


def test_default_features_are_the_kinematics_and_what_every_file_has(analysis, tables):
    path = analysis((COLUMNS, ""), ("signal.parquet", "sig*.parquet"))
    extra = np.ones(len(tables["signal"]))
    signal = tables["signal"].append_column("truth_pt", [extra]).append_column("weight", [extra])
    pq.write_table(signal, path.with_name("signal.parquet"))
    inputs = Pipeline.checked(path).inputs
    each_jet = {f"{jet}_{x}" for jet in ("j1", "j2") for x in ("pt", "eta", "mass", "tau21")}
    assert set(inputs.features) == each_jet | {f"j1_j2_{x}" for x in ("pt", "deta", "dphi", "dr")}
    assert "the signal events are weighted by the column 'weight'" in inputs.notes[0]


def read(settings):
    pipeline = Pipeline.checked(settings)
    return load(pipeline.inputs, Store(None), pipeline.settings)[0]


def test_objects_can_be_defined_from_the_lists_of_a_root_file(tmp_path):
    ak = pytest.importorskip("awkward")
    lists = {"pt": [[50, 50], [70], [30, 30, 9]], "eta": [[0, 0], [0], [1, -1, 0]]}
    lists["phi"] = [[0, np.pi], [0], [0, np.pi, 0]]
    branches = {f"Jet_{part}": ak.Array(values) * 1.0 for part, values in lists.items()}
    with uproot.recreate(tmp_path / "jets.root") as file:
        file["Events"] = branches
    define = {f"j{n + 1}_{part}": f"Jet_{part}[{n}]" for n in (0, 1) for part in lists}
    source = f"{tmp_path}/jets.root:Events"
    settings = {
        "events": {"data": source, "signal": source, "objects": ["j1", "j2"], "select": "both"},
        "define": {"both": "j1_j2_mass > 0"} | define,
        "features": {"columns": "sum(Jet_pt)"},
        "histogram": {"range": [1, 200]},
    }
    data = read(settings)["data"]
    assert data.mass == pytest.approx([100, 60 * np.cosh(1)])
    assert data.values[0] == pytest.approx([100, 69])

    # Below 40 GeV only the third event has two jets, and its second is the last of its list.
    soft = {"j1": "Jet[Jet_pt < 40][0]", "j2": "Jet[Jet_pt < 40 and Jet_eta >= 0][1]"}
    settings |= {"define": {"both": "j1_j2_mass > 0"} | soft, "features": {}}
    assert read(settings)["data"].mass == pytest.approx([(2 * 30 * 9 * (np.cosh(1) - 1)) ** 0.5])
    assert not {"j1_phi", "j1_mass"} & set(Pipeline.checked(settings).inputs.features)


def test_every_list_of_an_object_is_a_feature_and_a_constant_is_none(tables):
    def nano(table):
        jets = {
            f"FatJet_{part}": np.transpose([table[f"j1_{part}"], table[f"j2_{part}"]]).tolist()
            for part in ("pt", "eta", "phi", "mass", "tau21")
        }
        return pa.table(jets | {"nFatJet": np.full(len(table), 2)})

    settings = tomllib.loads(QUICK) | {"define": {"j1": "FatJet[0]", "j2": "FatJet[1]"}}
    settings["events"] = {"data": nano(tables["data"][:3000]), "signal": nano(tables["signal"])}
    settings["events"]["objects"] = ["j1", "j2"]
    selection = Pipeline.checked(settings).select()[2]
    assert {"j1_tau21", "j2_tau21"} < set(selection.features)
    assert selection.left_out == {"nFatJet": "it is constant"}


def test_a_check_names_the_extra_that_is_missing(analysis, monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", None)
    checked = CliRunner().invoke(main, ["run", str(analysis()), "--check"])
    assert checked.exit_code
    assert "bumpscope[ml]" in checked.stderr


def test_objects_may_be_numbered_as_in_cms_open_data(tmp_path):
    (tmp_path / "a.csv").write_text(
        "Run,Event,E1,px1,py1,pz1,pt1,Q1,E2,px2,py2,pz2,pt2,Q2\n"
        "1,1,50,30,0,40,30,1,50,-30,0,-40,30,-1\n1,2,5,3,0,4,3,1,5,-3,0,4,3,-1\n"
    )
    source = str(tmp_path / "a.csv")
    events = {"data": source, "signal": source, "objects": ["1", "2"], "select": "deta1_2 < 5"}
    settings = {"events": events, "histogram": {"range": [1, 200]}}
    assert read(settings)["data"].mass == pytest.approx([100, 6])
    assert {"pt1", "eta2", "dr1_2", "Q1"} <= set(Pipeline.checked(settings).inputs.features)


def test_text_is_no_feature(tmp_path):
    pq.write_table(pa.table({"m": [1.0], "kind": ["s"], "x": [1]}), tmp_path / "a.parquet")
    events = {"labelled": str(tmp_path / "a.parquet"), "label": "kind", "mass": "m"}
    settings = {"events": events, "histogram": {"range": [1, 2]}}
    assert Pipeline.checked(settings).inputs.features == ("x",)
    with pytest.raises(bs.InputError, match="'kind' holds text"):
        Pipeline.checked(settings | {"features": {"columns": "kind"}})


def test_the_manual_lists_every_key():
    manual = (Path(__file__).parents[2] / "docs" / "run.md").read_text()
    for *_, key in keys_of(settings_of(VALID)):
        assert key in ("s", "v") or re.search(rf"`\[?{key}(\.NAME)?\]?`", manual), key


def test_the_manuals_tables_are_valid():
    manual = (Path(__file__).parents[2] / "docs" / "run.md").read_text()
    (block,) = re.findall(r"```toml\n(\[search\].*?)```", manual, re.DOTALL)
    check_shapes(settings_of(VALID | {"histogram": {"range": [5, 200]}} | tomllib.loads(block)))
