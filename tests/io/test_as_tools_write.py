"""Files as Rivet, uproot, spreadsheets and bumpscope itself write them."""

import struct

import numpy as np
import pandas as pd
import pytest
import uproot
from click.testing import CliRunner

import bumpscope as bs
from bumpscope.cli.main import main

EDGES = np.linspace(100, 300, 41)
COUNTS = np.random.default_rng(0).poisson(3000 * np.exp(-np.arange(40) / 12)) * 1.0


def test_rivets_estimate_is_a_density(tmp_path):
    rows = "".join(f"{0.37 * n / 5:e}\t{-0.074 * n**0.5:e}\t{0.074 * n**0.5:e}\n" for n in COUNTS)
    (path := tmp_path / "rivet.yoda").write_text(
        "BEGIN YODA_ESTIMATE1D_V3 /ANA/mass\nPath: /ANA/mass\nScaledBy: 0.37\n---\n"
        f'Edges(A1): {EDGES.tolist()}\nErrorLabels: ["stats"]\n'
        f"nan\t---\t---\n{rows}nan\t---\t---\nEND YODA_ESTIMATE1D_V3\n"
    )
    spectrum = bs.read_spectrum(path)
    assert spectrum.values() == pytest.approx(0.37 * COUNTS, rel=1e-5)
    assert spectrum.counts() == pytest.approx(COUNTS, rel=1e-4)


def test_a_root_file_whose_version_uproot_has_lowered(tmp_path):
    with uproot.recreate(path := tmp_path / "updated.root") as file:
        file["mass"] = COUNTS, EDGES
    raw = path.read_bytes()
    version = struct.unpack(">i", raw[4:8])[0] - 1_000_000
    path.write_bytes(raw[:4] + struct.pack(">i", version) + raw[8:])
    assert (bs.read_spectrum(path).values() == COUNTS).all()


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("rows", [[0], [1500], [2999], range(3000)], ids=str)
def test_a_quoted_cell_may_hold_line_breaks(tmp_path, monkeypatch, rows, ending):
    monkeypatch.setattr("bumpscope.io.events.tables.text._BLOCK_BYTES", 5000)
    frame = pd.DataFrame({"m": np.arange(3000) / 8, "note": "x", "q": 1})
    frame.loc[list(rows), "note"] = f'two, "or"{ending}{ending}# 3,4,5{ending}lines'
    frame.to_csv(path := tmp_path / "events.csv", index=False, lineterminator=ending)
    np.testing.assert_array_equal(bs.read_events(path)["m"], frame.m)
    np.testing.assert_array_equal(bs.read_events(path, select="note != 'x'")["m"], frame.m[rows])


def test_a_spectrum_may_have_line_breaks_in_its_header_and_remarks(tmp_path):
    columns = {"low\n[GeV]": EDGES[:-1], "high\n[GeV]": EDGES[1:], "count": COUNTS}
    pd.DataFrame(columns | {"remark": "a\nb"}).to_csv(path := tmp_path / "s.csv", index=False)
    assert bs.read_spectrum(path) == bs.Spectrum(EDGES, COUNTS, unit="GeV")


def test_a_scaled_sample_without_errors_is_no_background(tmp_path):
    def read(values, options=""):
        table = pd.DataFrame({"low": EDGES[:-1], "high": EDGES[1:], "mc": values})
        table.to_csv(path := tmp_path / "mc.csv", index=False)
        return bs.read_spectrum(f"{path}{options}", role="background")

    def fit(template):
        return bs.GaussianProcess(template=template).fit(bs.Spectrum(EDGES, COUNTS))

    for scaled in (read(3.7 * COUNTS), read(10 * COUNTS), (3.7 * COUNTS, EDGES)):
        with pytest.raises(bs.InputError, match="has no errors"):
            fit(scaled)
    assert read(3.7 * COUNTS, ",poisson").variances() == pytest.approx(3.7 * COUNTS)
    assert fit(read(3000 * np.exp(-np.arange(40) / 12))).p_value > 0.01


def test_a_projection_keeps_its_vetoes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"low": EDGES[:-1], "high": EDGES[1:], "count": COUNTS}).to_csv("a.csv")
    line = "project a.csv --scale 4 --veto 150 170 --output b.csv"
    assert CliRunner().invoke(main, line.split(), catch_exceptions=False).exit_code == 0
    projected = bs.read_spectrum("b.csv")
    assert projected.centres[projected.vetoed].tolist() == [152.5, 157.5, 162.5, 167.5]
    assert bs.read_spectrum("b.csv", range=(140, 200), rebin=4).vetoed.tolist() == [1, 1, 0]
