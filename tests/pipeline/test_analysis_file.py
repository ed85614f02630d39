import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import uproot
from hypothesis import given
from hypothesis import strategies as st

import bumpscope as bs
from bumpscope.pipeline.runner import Pipeline
from bumpscope.pipeline.schema import checked
from bumpscope.pipeline.settings import Settings

OBJECTS = 'objects = ["j1", "j2"]'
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


VALUES = st.recursive(
    st.booleans() | st.integers() | st.floats() | st.text("a\n", max_size=3) | st.dates(),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text("a\n", max_size=2), inner, max_size=2)
    ),
    max_leaves=4,
)


@given(VALUES)
def test_any_value_of_any_key_is_taken_or_refused_in_one_line(value):
    valid = {"events": {"labelled": "a", "mass": "m"}, "histogram": {"range": [1, 2]}}
    for name, section in vars(checked(Settings, valid)).items():
        keys = vars(section) if hasattr(section, "__dict__") else ()
        for changed in [value, *(valid.get(name, {}) | {key: value} for key in keys)]:
            message = ""
            try:
                checked(Settings, valid | {name: changed})
            except bs.InputError as error:
                message = str(error)
            assert "\n" not in message


def test_default_features_are_the_kinematics_and_what_every_file_has(analysis, tables):
    path = analysis((COLUMNS, ""), ("signal.parquet", "sig*.parquet"))
    extra = np.ones(len(tables["signal"]))
    signal = tables["signal"].append_column("truth_pt", [extra]).append_column("weight", [extra])
    pq.write_table(signal, path.with_name("signal.parquet"))
    inputs = Pipeline(path).inputs
    each_jet = {f"{jet}_{x}" for jet in ("j1", "j2") for x in ("pt", "eta", "mass", "tau21")}
    assert set(inputs.features) == each_jet | {f"j1_j2_{x}" for x in ("pt", "deta", "dphi", "dr")}
    assert "the signal events are weighted by the column 'weight'" in inputs.notes[0]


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
    data = Pipeline(settings).inputs.read()["data"]
    assert data.mass == pytest.approx([100, 60 * np.cosh(1)])
    assert data.values[0] == pytest.approx([100, 69])


def test_text_is_no_feature(tmp_path):
    pq.write_table(pa.table({"m": [1.0], "kind": ["s"], "x": [1]}), tmp_path / "a.parquet")
    events = {"labelled": str(tmp_path / "a.parquet"), "label": "kind", "mass": "m"}
    settings = {"events": events, "histogram": {"range": [1, 2]}}
    assert Pipeline(settings).inputs.features == ("x",)
    with pytest.raises(bs.InputError, match="'kind' holds text"):
        Pipeline(settings | {"features": {"columns": "kind"}})


def test_the_manual_lists_every_key():
    manual = (Path(__file__).parents[2] / "docs" / "run.md").read_text()
    valid = {"events": {"labelled": "a", "mass": "m"}, "histogram": {"range": [1, 2]}}
    for name, section in vars(checked(Settings, valid)).items():
        for key in vars(section) if hasattr(section, "__dict__") else [name]:
            assert re.search(rf"`\[?{key}\]?`", manual), key
