"""Tables as people save them, and what is decided about their contents."""

import gzip
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import gamma

import bumpscope as bs

EDGES = np.arange(100.5, 131, 2.5)
COUNTS = np.array([3569, 2340, 1284, 993, 733, 568, 369, 256, 105, 61, 0, 7])
ROWS = list(zip(EDGES[:-1].tolist(), EDGES[1:].tolist(), COUNTS.tolist(), strict=True))
STEPPED = np.concatenate([np.arange(1000, 2000, 20), np.arange(2000, 4001, 50)]).astype(float)
MEANS = -np.diff(1e7 * np.exp(-STEPPED / 400))
SAMPLED = np.random.default_rng(0).poisson(MEANS)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "spectrum.csv"

    def read(text, *column, **options):
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return bs.read_spectrum(path, *column, **options)

    return read


def table(header, row, rows=ROWS):
    lines = [
        row.format(*each, i=i, x=(each[0] + each[1]) / 2, e=each[2] ** 0.5)
        for i, each in enumerate(rows)
    ]
    return "\n".join([header, *lines] if header else lines) + "\n"


def columns(header, *arrays, digits=6):
    rows = (",".join(f"{cell:.{digits}g}" for cell in row) for row in zip(*arrays, strict=True))
    return "\n".join([header, *rows])


def stepped(header, *arrays, **options):
    return columns(f"low,high,{header}", STEPPED[:-1], STEPPED[1:], *arrays, **options)


CLEAN = table("low,high,count", "{0},{1},{2}")
SPELLINGS = {
    "clean": CLEAN,
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "spaces and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "commas and spaces": table("low, high, count", "{0:.3f}, {1:.3f}, {2:.3f}"),
    "aligned": table("  low    high   count", "{0:7} {1:7} {2:6}"),
    "byte-order mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "Latin-1 title": ("Données 2012\n" + CLEAN).encode("latin-1"),
    "capitals": CLEAN.upper(),
    "titles": "Run 2, 139 fb, blinded\n2012,,\nTable 1\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,\n\n"),
    "comments": CLEAN.replace("\n", "\n# 1,2,3\n"),
    "index": table(",low,high,count", "{i},{0},{1},{2}"),
    "unnamed index": table("low,high,count", '"{i}",{0},{1},{2}'),
    "bin numbers": table("Bin,xlow,xup,Content,Error", "{i},{0},{1},{2},{e:.2f}"),
    "descending": table("low,high,count", "{0},{1},{2}", ROWS[::-1]),
    "other order": table("N events,m_max [GeV],m_min [GeV]", "{2},{1},{0}"),
    "centres": table("mass [GeV] events", "{x} {2}"),
    "descending centres": table("", "{x},{2}", ROWS[::-1]),
    "centres and widths": table("centre,width,count", "{x},2.5,{2}"),
    "centres and errors": table("x,ex,y,ey", "{x},1.25,{2},{e}"),
    "low edges": table("bin_low,count", "{0},{2}"),
    "closing edge": table("edge,count", "{0},{2}") + f"{EDGES[-1]},",
    "no header": table("", "{0},{1},{2}"),
    "no header, index": table("", "{i},{0},{1},{2}"),
    "no header, errors": table("", "{x} {2} {e:.3f}"),
    "pandas' numbers as header": table("0,1,2", "{0},{1},{2}"),
    "NumPy's header": table("# low high count", "{0:.18e} {1:.18e} {2:.18e}"),
    "units row": table("low,high,count\nGeV,GeV,-", "{0},{1},{2}"),
    "thousands": table("low,high,count", '{0},{1},"{2:,}"'),
    "German thousands": table("low;high;count", "{0};{1};{2:_}")
    .replace(".", ",")
    .replace("_", "."),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "a model beside the data": table("low,high,model,data", "{0},{1},7.5,{2}"),
    "a band beside the data": table("mass,data,band_low,band_high", "{x},{2},{e},{2}"),
    "total": CLEAN + f"Total,,{COUNTS.sum()}\n",
    "ranges": table("mass [GeV];events", "{0}-{1};{2}"),
    "pandas' intervals": table("bin,count", '"({0}, {1}]",{2}'),
    "overflow": CLEAN + f"{EDGES[-1]},inf,12\n",
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_same_spectrum_however_it_is_saved(read, name):
    spectrum = read(SPELLINGS[name])
    assert spectrum.edges.tolist() == EDGES.tolist()
    assert spectrum.values().tolist() == COUNTS.tolist()
    assert not spectrum.has_variances


@settings(max_examples=100)
@given(
    counts=st.lists(st.integers(0, 10**9), min_size=3, max_size=30),
    start=st.integers(-50, 5000),
    width=st.sampled_from([0.25, 1, 2, 15]),
    delimiter=st.sampled_from([",", ";", "\t", " ", "|"]),
    header=st.booleans(),
)
def test_any_counts_come_back(read, counts, start, width, delimiter, header):
    edges = start + width * np.arange(len(counts) + 1)
    rows = [("low", "high", "count")] * header + list(zip(edges, edges[1:], counts, strict=False))
    spectrum = read("\n".join(delimiter.join(map(str, row)) for row in rows))
    assert spectrum == bs.Spectrum(edges, counts, notes=spectrum.notes)


@settings(max_examples=300)
@given(st.text('0123456789,;.- \n\t"#e:lowhighcunt%', max_size=60), st.integers(0, len(CLEAN)))
def test_spoilt_text_is_read_or_refused_in_one_line(read, noise, at):
    for text in (noise, CLEAN[:at] + noise + CLEAN[at:]):
        try:
            outcome = repr(read(text))
        except bs.InputError as error:
            outcome = str(error)
        assert "\n" not in outcome


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("1284", "nan"), r"bin 2 \(105.5 to 108\) is NaN"),
        (CLEAN.replace("1284", "-4"), "bin 2.*negative"),
        (CLEAN.replace("1284", "12o4"), "line 4 has '12o4' in column 'count'"),
        (CLEAN.replace("100.5", "#REF!"), "line 2 has '#REF!'"),
        (CLEAN.replace("100.5", "inf"), "row 1"),
        (table("", "{x},{2}").replace("101.75", "1o1.75"), "line 1 has '1o1.75'"),
        (CLEAN.replace(",3569", ""), "line 2 has 2 of the table's 3 cells"),
        (CLEAN.replace("103.0,105.5", "102,105.5"), "overlap"),
        (CLEAN + CLEAN.splitlines()[-1], "overlap"),
        (CLEAN.replace("1284", ""), "105.5 to 108.*--gaps"),
        (table("low,high,count,fit", "{0},{1},,{2}"), "no value"),
        (table("low,high,a,b", "{0},{1},{2},{2}"), "--column: 'a', 'b'"),
        (table("low,high,yield,entries,error", "{0},{1},{e},{2},1"), "--column: 'yield'"),
        (table("low,high,dsigma/dm [pb/GeV]", "{0},{1},{e}"), "not counts"),
        (stepped("y", SAMPLED / SAMPLED.sum()), "normalised"),
        ("mass,count\n10,50\n20,40\n35,30\n60,9\n", "unevenly spaced"),
        ("mass;count\n10;1.234\n20;987\n30;650\n", "'1.234' may mean 1234.*--decimal"),
        (",mass\n0,91.2\n1,88.4\n2,90.3\n3,125.1\n", "--histogram"),
        (CLEAN.encode("utf-16"), "UTF-16.*save it as UTF-8"),
        ("low,high,count\n", "no table"),
        ("", "no table"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) and "\n" not in value else "",
)
def test_refusal_names_the_cause(read, text, cause):
    with pytest.raises(bs.InputError, match=cause):
        read(text)


def test_decimal_mark_settles_a_doubt(read):
    text = "mass;count\n10;1.234\n20;987\n30;650\n"
    assert read(text, decimal=",").values().tolist() == [1234, 987, 650]


@pytest.mark.parametrize("header", ["y", "count", "dN/dm"])
@pytest.mark.parametrize("errors", [False, True])
def test_whole_numbers_reveal_a_density_whatever_the_header(read, header, errors):
    widths = np.diff(STEPPED)
    arrays = [SAMPLED / widths, np.sqrt(SAMPLED) / widths][: 1 + errors]
    spectrum = read(stepped(header + ",error" * errors, *arrays, digits=8))
    assert spectrum.values().tolist() == SAMPLED.tolist()
    assert not spectrum.has_variances
    assert "density" in spectrum.notes[0]


def test_density_per_stated_width_in_another_unit(read):
    edges = STEPPED / 1000
    text = columns(
        "low [TeV],high [TeV],Events / 20 GeV",
        edges[:-1],
        edges[1:],
        SAMPLED * 20 / np.diff(STEPPED),
        digits=8,
    )
    assert read(text).values().tolist() == SAMPLED.tolist()


def test_whole_density_in_narrow_bins(read):
    edges = 3.5 + 0.01 * np.arange(13)
    spectrum = read(columns("low,high,y", edges[:-1], edges[1:], 100 * COUNTS))
    assert spectrum.values().tolist() == COUNTS.tolist()


def test_counts_under_a_density_header_stay_counts(read):
    spectrum = read(stepped("dN/dm [1/GeV]", SAMPLED))
    assert spectrum.values().tolist() == SAMPLED.tolist()
    assert "as events per bin" in spectrum.notes[0]


@pytest.mark.parametrize("per", [1, np.diff(STEPPED)], ids=["counts", "density"])
def test_a_step_in_width_settles_a_smooth_curve(read, per):
    np.testing.assert_allclose(read(stepped("dN/dm", MEANS / per)).values(), MEANS, rtol=1e-5)


def test_a_weighted_density_in_irregular_bins_is_not_taken_for_counts(read):
    edges = np.cumsum([100, 2, 3, 2, 3, 4, 3, 4, 5, 4, 5, 6, 6, 7, 6])
    sums = -np.diff(1e5 * np.exp(-edges / 30))

    def text(per):
        return columns("low,high,y,error", edges[:-1], edges[1:], sums / per, 2 * sums**0.5 / per)

    with pytest.raises(bs.InputError, match="--values density"):
        read(text(np.diff(edges)))
    np.testing.assert_allclose(read(text(1)).values(), sums, rtol=1e-5)


def test_without_evidence_an_option_is_asked_for(read):
    text = table("low,high,dN/dm", "{0},{1},{e}")
    with pytest.raises(bs.InputError, match="--values counts or --values density"):
        read(text)
    np.testing.assert_allclose(read(text, values="density").values(), 2.5 * COUNTS**0.5)
    np.testing.assert_allclose(read(text, values="counts").values(), COUNTS**0.5)


@pytest.mark.parametrize("weight", [10, 2, 0.5, 0.037])
@pytest.mark.parametrize("name", ["error", "sumw2"])
def test_weighted_counts_keep_their_variances(read, weight, name):
    variances = weight**2 * SAMPLED
    spread = np.sqrt(variances) if name == "error" else variances
    text = stepped(f"count,{name}", weight * SAMPLED, spread, digits=10)
    np.testing.assert_allclose(read(text).values(), weight * SAMPLED)
    np.testing.assert_allclose(read(text).variances(), variances)
    assert not read(text, poisson=True, values="counts").has_variances


def test_density_with_errors_of_two_digits(read):
    widths = np.diff(STEPPED)
    errors = [float(f"{error:.2g}") for error in np.sqrt(SAMPLED) / widths]
    spectrum = read(stepped("y,error", SAMPLED / widths, errors, digits=5))
    np.testing.assert_allclose(spectrum.values(), SAMPLED, rtol=1e-4)


def test_one_weight_in_narrow_bins_is_no_density(read):
    edges = np.cumsum([100, *[2] * 20, *[4] * 20])
    counts = SAMPLED[-40:]
    text = columns("low,high,y,sumw2", edges[:-1], edges[1:], counts / 2, counts / 4, digits=9)
    assert read(text).values().tolist() == (counts / 2).tolist()


def test_coarse_rounding_is_pointed_out(read):
    rounded = [float(f"{count:.2g}") for count in SAMPLED]
    assert "rounded" in read(stepped("count", rounded), role="background").notes[0]
    with pytest.raises(bs.InputError, match="prescaled or rounded"):
        read(stepped("count", rounded))
    assert not read(stepped("count", SAMPLED)).notes


def test_garwood_errors_are_poisson(read):
    down = COUNTS - np.nan_to_num(gamma.ppf(0.1587, COUNTS))
    up = gamma.ppf(0.8413, COUNTS + 1) - COUNTS
    text = columns("low,high,count,err_down,err_up", EDGES[:-1], EDGES[1:], COUNTS, down, up)
    assert not read(text).has_variances


def test_errors_go_with_the_column_that_they_name(read):
    text = table("low,high,data,fit,data_err,fit_err,syst", "{0},{1},{2},4.5,{e},10%,3")
    assert not read(text).has_variances
    np.testing.assert_allclose(read(text, "FIT").variances(), 0.45**2)


def test_omitted_bins_of_a_sparse_tail_are_empty(read):
    counts = [90, 41, 17, 6, 2, 0, 1, 0, 0, 0, 1]
    rows = [(10 * at, 10 * at + 10, count) for at, count in enumerate(counts)]
    omitted = table("low,high,count", "{0},{1},{2}", [row for row in rows if row[2]])
    dashed = table("mass,count", "{x},{2}", rows).replace(",0\n", ",-\n")
    for text in (omitted, dashed):
        assert read(text).values().tolist() == counts
        assert "4 bins" in read(text).notes[-1]


def test_a_gap_among_full_bins_is_blinded_or_emptied_on_request(read):
    text = table("low,high,count", "{0},{1},{2}", ROWS[:3] + ROWS[5:])
    assert np.flatnonzero(read(text, gaps="blind").blinded).tolist() == [3, 4]
    assert read(text, blind=[(108, 113)]).blinded.sum() == 2
    assert read(text, gaps="empty").values()[2:6].tolist() == [1284, 0, 0, 568]


def test_faults_outside_the_range_or_blinded_do_no_harm(read):
    text = CLEAN.replace("3569", "-1").replace("568", "nan")
    spectrum = read(text, range=(103, 123), blind=[(113, 115)], rebin=2)
    assert spectrum.edges.tolist() == [103, 108, 113, 118, 123]
    assert spectrum.values().tolist() == [2340 + 1284, 993 + 733, 0, 256 + 105]


@pytest.mark.parametrize("mass_range", ["ab", 5, (1, 2, 3), (120, 110), (np.nan, 110)])
def test_bad_range_is_refused(read, mass_range):
    with pytest.raises(bs.InputError, match="range"):
        read(CLEAN, range=mass_range)


@pytest.mark.parametrize("last", ["7", "", "seven"])
def test_a_long_table_is_read_as_a_short_one(read, last):
    text = "low,high,count\n" + "".join(f"{n},{n + 1},{n % 11}\n" for n in range(1500))
    text += f"1500,1501,{last}\n"
    assert read(text, range=(0, 1500)).values().tolist() == [n % 11 for n in range(1500)]
    if last != "7":
        with pytest.raises(bs.InputError, match="line 1502" if last else "no value from 1500"):
            read(text)


def test_compressed_file(tmp_path):
    (path := tmp_path / "a[1].csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    assert bs.read_spectrum(path).values().tolist() == COUNTS.tolist()
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(bs.InputError, match="cannot be read"):
        bs.read_spectrum(path)


def test_plain_columns_need_no_heavy_library(tmp_path):
    (path := tmp_path / "a.csv").write_text(CLEAN)
    code = "import sys, bumpscope; bumpscope.read_spectrum(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, path], text=True).split()
    assert not {"pandas", "uproot", "numba", "scipy", "yaml", "matplotlib"} & set(loaded)
