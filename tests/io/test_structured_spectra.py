"""HEPData, YODA, UHI and ROOT files, written here by their own libraries where there is one."""

import gzip
import json
import shutil
from itertools import pairwise

import hist
import numpy as np
import pandas as pd
import pytest
import uhi.io.json
import uproot
import yaml
from uproot.writing.identify import to_TAxis, to_TH1x

import bumpscope as bs
from bumpscope.io.spectra.formats import root
from bumpscope.io.spectra.interpretation import Interpretation, interpret

EDGES = [100.0, 110.0, 130.0, 160.0, 200.0]
DATA, FIT, ERRORS = (
    [1000, 425, 61, 0],
    [990.5, 430.25, 58.125, 3.5],
    [9.905, 4.3025, 0.58125, 0.035],
)
BINS = list(pairwise(EDGES))


def variable(process, values, errors=()):
    return {
        "header": {"name": "Events"},
        "qualifiers": [{"name": "SQRT(S)", "value": 13000}, {"name": "Process", "value": process}],
        "values": [{"value": value, "errors": errors} for value in values],
    }


TABLE = {
    "independent_variables": [
        {
            "header": {"name": r"$m_{\gamma\gamma}$", "units": "GEV"},
            "values": [{"low": low, "high": high} for low, high in BINS],
        }
    ],
    "dependent_variables": [
        variable("data", ["1e3", *DATA[1:]]),
        variable(
            "fit", FIT, [{"label": "stat", "symerror": "1%"}, {"label": "sys", "symerror": 9}]
        ),
    ],
}
DOWNLOAD = {
    "headers": [
        {"name": r"$m_{\gamma\gamma}$ [GEV]", "colspan": 1},
        {"name": "Events", "colspan": 2},
    ],
    "qualifiers": {
        "Process": [{"type": "Process", "value": name, "colspan": 1} for name in ("data", "fit")]
    },
    "values": [
        {
            "x": [{"low": str(low), "high": str(high)}],
            "y": [
                {"group": 0, "value": str(data), "errors": []},
                {
                    "group": 1,
                    "value": str(fit),
                    "errors": [{"asymerror": {"plus": error, "minus": -error}}],
                },
            ],
        }
        for (low, high), data, fit, error in zip(BINS, DATA, FIT, ERRORS, strict=True)
    ],
}
AXIS = r"$m_{\gamma\gamma}$ [GEV]"
BLOCKS = "\n".join(
    [
        "#: name: Table 1\n#: SQRT(S),,,13000\n#: Process,,,data",
        f"{AXIS},{AXIS} LOW,{AXIS} HIGH,Events",
        *(
            f"{sum(edges) / 2},{edges[0]},{edges[1]},{n}"
            for edges, n in zip(BINS, DATA, strict=True)
        ),
        "\n#: SQRT(S),,,13000\n#: Process,,,fit",
        f"{AXIS},{AXIS} LOW,{AXIS} HIGH,Events,stat +,stat -,sys +,sys -",
        *(
            f"{sum(edges) / 2},{edges[0]},{edges[1]},{n},1%,-1%,9,-9"
            for edges, n in zip(BINS, FIT, strict=True)
        ),
    ]
)
LAYOUTS = {
    "t.yaml": yaml.safe_dump(TABLE),
    "t.json": json.dumps(TABLE),
    "download.json": json.dumps(DOWNLOAD),
    "t.csv": BLOCKS,
    "prose.csv": BLOCKS.replace(
        "Table 1\n",
        "Table 1\n#: description: Masses,\n13 TeV, 2016\n\nAll.\n#: data_file: t.yaml\n",
    ),
}


def assert_is_data(spectrum):
    assert (spectrum.edges.tolist(), spectrum.values().tolist()) == (EDGES, DATA)
    assert not spectrum.has_variances


def assert_is_fit(spectrum):
    assert (spectrum.edges.tolist(), spectrum.values().tolist()) == (EDGES, FIT)
    np.testing.assert_allclose(spectrum.variances(), np.square(ERRORS))


@pytest.mark.parametrize("name", LAYOUTS)
def test_hepdata_variables_that_differ_only_in_qualifiers(tmp_path, name):
    (path := tmp_path / name).write_text(LAYOUTS[name])
    assert_is_data(data := bs.read_spectrum(path, "data"))
    assert_is_fit(bs.read_spectrum(path, 2))
    assert (data.label, data.unit) == ("m(γγ)", "GeV")
    with pytest.raises(
        bs.InputError, match=r"'Events \(Process = data\)', 'Events \(Process = fit"
    ):
        bs.read_spectrum(path)
    with pytest.raises(bs.InputError, match="no 'signal'"):
        bs.read_spectrum(path, "signal")


def test_a_downloaded_qualifier_that_only_the_second_variable_has(tmp_path):
    qualifiers = {"Model": [{"type": "Model", "value": "fit", "colspan": 1, "group": 1}]}
    (path := tmp_path / "t.json").write_text(json.dumps(DOWNLOAD | {"qualifiers": qualifiers}))
    assert_is_fit(bs.read_spectrum(path, "fit"))


def test_no_table_of_a_folder_goes_missing(tmp_path):
    for name in ("Figure-1a.csv", "Table-1a.csv"):
        (tmp_path / name).write_text(BLOCKS)
    (tmp_path / "HEPData-ins1-v1-Spoilt.csv").write_text("#: name: Spoilt\nM,N\n1,2\n3\n4,5\n6,7")
    spectra = bs.inspect(tmp_path).spectra
    assert {each.name.partition("/")[0] for each in spectra} == {"Figure-1a", "Table-1a", "Spoilt"}
    with pytest.raises(bs.InputError, match="line 4 has 1 of"):
        bs.read_spectrum(tmp_path, "Spoilt")


def th1f(values, title=""):
    axes = [
        to_TAxis("xaxis", "", 4, EDGES[0], EDGES[-1], np.array(EDGES)),
        to_TAxis("yaxis", title, 1, 0, 1),
    ]
    return to_TH1x("h", "", np.pad(values, 1).astype("f4"), *[0] * 5, None, *axes)


def test_hepdata_root_keeps_its_gaps_and_leaves_out_systematic_errors():
    counts, centres = np.array([900.0, 0, 400, 100]), np.array([105.0, 120, 145, 180])
    points = {"x": centres[counts > 0], "y": counts[counts > 0]}
    points |= {f"{xy}_errors_{side}": [5.0, 15, 20] for xy in "xy" for side in ("low", "high")}
    file = {  # uproot cannot write a graph that has errors.
        "Hist1D_y1": th1f(counts, "Events"),
        "Hist1D_y1_e1": th1f(counts**0.5, "stat"),
        "Hist1D_y1_e2": th1f(counts / 10, "sys"),
        "Graph1D_y1": uproot.as_TGraph(pd.DataFrame(points)),
    }
    series = root._hepdata(file, "Hist1D_y1", "Graph1D_y1", list(file))
    with pytest.raises(bs.InputError, match="no value from 110 to 130"):
        interpret(series, Interpretation())
    spectrum = interpret(series, Interpretation(gaps="blind"))
    assert spectrum.values()[~spectrum.blinded].tolist() == [900, 400, 100]
    assert not spectrum.has_variances


def test_a_full_bin_of_a_float_histogram_is_pointed_out(tmp_path):
    with uproot.recreate(path := tmp_path / "t.root") as file:
        file["h"] = th1f([2**24, 9e6, 4e6, 2e6])
    assert "lost events" in bs.read_spectrum(path).notes[0]


@pytest.mark.parametrize("packing", ["zip", "gztar", "folder", "submission.yaml"])
def test_whole_submission(tmp_path, packing):
    (folder := tmp_path / "HEPData-ins1-v1-yaml").mkdir()
    tables = [{"name": f"Table {n}", "data_file": f"data{n}.yaml"} for n in (1, 10)]
    (folder / "submission.yaml").write_text(yaml.safe_dump_all([{"comment": "none"}, *tables]))
    (folder / "data1.yaml").write_text(LAYOUTS["t.yaml"])
    (folder / "data10.yaml").write_text(
        yaml.safe_dump(TABLE | {"dependent_variables": TABLE["dependent_variables"][1:]})
    )
    path = {"folder": folder, "submission.yaml": folder / packing}.get(packing)
    path = path or shutil.make_archive(tmp_path / "download", packing, tmp_path, folder.name)
    assert_is_data(bs.read_spectrum(f"{path}:Table 1", "data"))
    assert_is_fit(bs.read_spectrum(f"{path}:Table 10"))
    assert_is_fit(bs.read_spectrum(path, "data10.yaml"))
    assert len(bs.inspect(path).spectra) == 3


def test_yoda_of_both_versions(tmp_path):
    old = (f"{low} {high} {n} {n} 0 0 {n}" for (low, high), n in zip(BINS, DATA, strict=True))
    new = (f"{n} {n} 0 0 {n}" for n in [3, *DATA, 5])
    estimates = (f"{n} -{error} {error} -9 9" for n, error in zip(FIT, ERRORS, strict=True))
    flow = "nan --- --- --- ---"
    lines = [
        "BEGIN YODA_HISTO1D_V2 /A/old\nPath: /A/old\n---\nTotal Total 1 1 1 1 1",
        *[
            "Underflow Underflow 3 3 0 0 3",
            "Overflow Overflow 5 5 0 0 5",
            *old,
            "END YODA_HISTO1D_V2",
        ],
        *["BEGIN YODA_HISTO1D_V3 /A/new\n---", f"Edges(A1): {EDGES}", *new, "END YODA_HISTO1D_V3"],
        *[
            "BEGIN YODA_ESTIMATE1D_V3 /A/fit\n---",
            f"Edges(A1): {EDGES}",
            'ErrorLabels: ["stat", "sys"]',
        ],
        *[flow, *estimates, flow, "END YODA_ESTIMATE1D_V3"],
    ]
    (path := tmp_path / "a.yoda.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    for name in ("old", "/A/new"):
        assert_is_data(spectrum := bs.read_spectrum(path, name))
        assert "3 events below the first bin and 5 above" in spectrum.notes[-1]
    assert_is_fit(bs.read_spectrum(path, "fit", values="counts"))


@pytest.mark.parametrize(
    ("kind", "axis", "rows"),
    [
        ("ESTIMATE1D", [100, 110, 120, 130, 140], ["nan  \t", *DATA, "nan  \t"]),
        ("BINNEDESTIMATE<I>", [105, 115, 125, 135], ["nan", *DATA]),
        ("BINNEDESTIMATE<S>", ["105.0", "115.0", "125.0", "135.0"], ["nan", *DATA]),
    ],
)
def test_yoda_estimates_without_errors(tmp_path, kind, axis, rows):
    head = [f"BEGIN YODA_{kind}_V3 /A/m[MUR=2 MUF=1]", "Title: Data at\n  13 TeV", "---"]
    lines = [*head, f"Edges(A1): {json.dumps(axis)}", "# value", *rows, f"END YODA_{kind}_V3"]
    (path := tmp_path / "a.yoda").write_text("\r\n".join(map(str, lines)))
    spectrum = bs.read_spectrum(path, "m[MUR=2 MUF=1]")
    assert spectrum == bs.Spectrum([100, 110, 120, 130, 140], DATA, notes=spectrum.notes)


@pytest.mark.parametrize(
    "axis", [hist.axis.Regular(20, 0, 5), hist.axis.Variable([0, 1, 3, 4], underflow=False)]
)
@pytest.mark.parametrize("weighted", [False, True])
def test_histograms_from_hist(tmp_path, axis, weighted):
    rng = np.random.default_rng(1)
    made = hist.Hist(axis, storage=hist.storage.Weight() if weighted else hist.storage.Double())
    made.fill(rng.exponential(2, 999) - 0.1, weight=rng.uniform(0, 2, 999) if weighted else None)
    (tmp_path / "h.json").write_text(json.dumps({"h": made}, default=uhi.io.json.default))
    with uproot.recreate(tmp_path / "h.root") as file:
        file["folder/h"] = made
    for name in ("h.json", "h.root", "h.root:folder/h", "h.root:h"):
        doubtful = weighted and len(axis) == 3 and "root" in name
        spectrum = bs.read_spectrum(tmp_path / name, values="counts" if doubtful else None)
        np.testing.assert_allclose(spectrum.edges, axis.edges)
        np.testing.assert_allclose(spectrum.values(), made.values())
        np.testing.assert_allclose(spectrum.variances(), made.variances())
        assert spectrum.has_variances == weighted


def test_graph_and_parquet_table(tmp_path):
    points = {"x": [105.0, 115, 125, 135], "y": np.array(DATA, float)}
    with uproot.recreate(tmp_path / "g.root") as file:
        file["g"] = uproot.as_TGraph(pd.DataFrame(points))
        file["map"] = np.histogram2d([1, 2], [1, 2])
    graph = bs.read_spectrum(tmp_path / "g.root:g")
    assert (graph.edges.tolist(), graph.values().tolist()) == ([100, 110, 120, 130, 140], DATA)
    with pytest.raises(bs.InputError, match="TH2D"):
        bs.read_spectrum(tmp_path / "g.root:map")
    pd.DataFrame({"low": EDGES[:-1], "high": EDGES[1:], "n": DATA}).to_parquet(tmp_path / "t.pq")
    assert_is_data(bs.read_spectrum(tmp_path / "t.pq"))


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
HUGE_AXIS = {"axes": [{"type": "regular", "bins": 10**12}], "storage": {"type": "int"}}
HOSTILE = {
    "deep.yaml": ("[" * 500 + "]" * 500, "nested more than 50"),
    "deep.json": ("[" * 100_000, "nested"),
    "laughs.yaml": (LAUGHS, "expands to more than"),
    "cycle.yaml": ("&a [*a]", "not valid YAML"),
    "axis.json": (json.dumps(HUGE_AXIS), "100,000 bins"),
    "wrong.json": ('{"dependent_variables": 3}', "does not follow its format"),
    "short.yaml": ("dependent_variables: [{header: {name: a}}]", "lacks the field"),
    "cut.yoda": ("BEGIN YODA_SCATTER2D /a\n1 1 1 5 0 0\n", "cut short"),
    "cut.root": ("root\0\0\xf4", "ROOT file cannot be read"),
    "cut.parquet": ("PAR1....", "Parquet file cannot be read"),
    "cut.zip": ("PK\3\4....", "cannot be unpacked"),
    "gap.csv": ("low,high,count\n0,1,1\n1,2,1\n1e12,1000000000001,1\n", "100,000 bins"),
    "long.csv": ("1,2\n" * 1_000_001, "100,000 bins"),
    "blocks.csv": ("#:\n1,2\n2,3\n" * 3000, "2,000 dependent variables"),
    "wide.csv": ("1," * 20_000, "10,000 columns"),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_damaged_or_oversized_file_is_refused(tmp_path, name):
    content, cause = HOSTILE[name]
    (tmp_path / name).write_text(content)
    with pytest.raises(bs.InputError, match=cause):
        bs.read_spectrum(tmp_path / name)


def test_file_that_unpacks_beyond_the_limit_is_refused(tmp_path):
    (path := tmp_path / "bomb.yaml.gz").write_bytes(gzip.compress(b" " * 2**20) * 10_000)
    with pytest.raises(bs.InputError, match="at most 64 MB"):
        bs.read_spectrum(path)


def test_yaml_tags_run_nothing(tmp_path):
    (path := tmp_path / "a.yaml").write_text(f"!!python/object/apply:os.mkdir [{tmp_path}/ran]")
    with pytest.raises(bs.InputError, match="neither"):
        bs.read_spectrum(path)
    assert not (tmp_path / "ran").exists()
