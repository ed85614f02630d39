"""Files as their publishers wrote them, against the same spectra in plain columns."""

import numpy as np
import pytest
import uproot
import yaml

import bumpscope as bs

DIPHOTON = "HEPData-ins1849059-v2-diphoton_invMassSpectrum"


@pytest.fixture
def formats(shared_data):
    return shared_data / "formats"


@pytest.mark.parametrize(
    ("name", "options", "plain", "unit"),
    [
        ("HEPData-ins1728691-v1-Table_2.csv", {}, "lhcb_jpsip_pentaquark", 1000),
        (f"{DIPHOTON}_1GeVBinning.yaml", {}, "atlas_diphoton_139fb_1gev", 1),
        (f"{DIPHOTON}_ResolutionBinning.yaml", {}, "atlas_diphoton_139fb", 1),
        ("ATLAS_2017_I1519428.yoda", {"column": "d01-x01-y01"}, "atlas_dijet_37fb", 0.001),
        ("ATLAS_2017_I1519428.yoda:d01-x01-y01", {}, "atlas_dijet_37fb", 0.001),
        ("atlas_750_ATLASdata.txt", {}, "atlas_diphoton_750_3fb", 1),
        ("atlas_higgs_digamma_data.dat", {}, "atlas_hgg_2012", 1),
        (
            "cms_opendata_peakdata6.csv",
            {"column": "M", "bins": 40, "range": (3.5, 3.9)},
            "cms_open_psi2s",
            1,
        ),
        ("../spectra/atlas_dijet_37fb.csv", {}, "atlas_dijet_37fb", 1),
    ],
)
def test_gives_the_plain_spectrum(shared_data, formats, name, options, plain, unit):
    path = shared_data / "spectra" / f"{plain}.csv"
    low, high, counts = np.loadtxt(path, delimiter=",", skiprows=1, unpack=True)[:3]
    spectrum = bs.read_spectrum(formats / name, **options)
    np.testing.assert_allclose(spectrum.edges, unit * np.append(low, high[-1]), rtol=1e-12)
    np.testing.assert_array_equal(spectrum.values(), counts)
    assert not spectrum.has_variances


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("HEPData-ins1915358-v1-Fig_1_subtracted.csv", "negative.*subtracted"),
        ("HEPData-ins2079374-t19.json", "not counts"),
        ("HEPData-ins1486676-t1.json", "not counts"),
        ("hepdata_converter_full.root:Table 3/Hist1D_y1", "not counts"),
        ("B2G-16-015_figure_4a.yaml", "--column.*Number of data events"),
        ("hepdata_converter_table_9.csv", "'Data', 'Expected Background', 'GGM 700 200 1.5'"),
        ("hists_allhad_B2G16015.root", "--column.*btag5_DATA"),
        ("hepdata_converter_full.root", "--column.*Table 9/Hist1D_y1"),
        ("cms_opendata_peakdata6.csv", "'M'.*--histogram"),
        ("combine_workspace.root", "RooWorkspace.*createHistogram"),
        ("SUSY_1K.csv", "--histogram"),
        ("Higgs_data.root", "sig_tree.*--histogram"),
        ("../events/susy_uci.parquet", "--histogram"),
    ],
)
def test_refusal_names_the_cause(formats, name, cause):
    with pytest.raises(bs.InputError, match=cause) as raised:
        bs.read_spectrum(formats / name)
    assert "\n" not in str(raised.value)


def test_weighted_counts_take_their_variances_from_the_errors(formats):
    path = formats / "HEPData-ins1728691-v1-Table_3_weighted.csv"
    values, errors = np.loadtxt(path, delimiter=",", skiprows=10, usecols=(3, 4), unpack=True)
    with pytest.raises(bs.InputError, match=r"DN/DM.*--values counts"):
        bs.read_spectrum(path)
    spectrum = bs.read_spectrum(path, values="counts")
    np.testing.assert_array_equal(spectrum.values(), values)
    np.testing.assert_allclose(spectrum.variances(), errors**2)
    assert (spectrum.label, spectrum.unit) == ("m(J/ψp)", "MeV")


def test_published_background_is_a_column_without_variances(shared_data):
    fit = bs.read_spectrum(shared_data / "spectra" / "atlas_dijet_37fb.csv", column="fit")
    assert fit.values()[[0, -1]].tolist() == [1070121, 0.06963419]
    assert not fit.has_variances


@pytest.mark.parametrize("column", ["data", "_ttbar", "Z', width=1%%, m=750"])
def test_words_choose_a_dependent_variable(formats, column):
    path = formats / "B2G-16-015_figure_4a.yaml"
    variables = yaml.load(path.read_bytes(), yaml.CSafeLoader)["dependent_variables"]
    (chosen,) = [each for each in variables if f" {column} " in each["header"]["name"]]
    spectrum = bs.read_spectrum(path, column)
    assert spectrum.values().tolist() == [float(cell["value"]) for cell in chosen["values"]]
    assert spectrum.edges.tolist() == list(range(0, 6001, 100))


def test_every_histogram_agrees_with_uproot(formats):
    path = formats / "hists_allhad_B2G16015.root"
    with uproot.open(path) as file:
        for listed in bs.inspect(path).spectra:
            histogram = file[listed.name]
            np.testing.assert_array_equal(listed.spectrum.values(), histogram.values())
            np.testing.assert_allclose(listed.spectrum.variances(), histogram.variances(), 1e-6)


@pytest.mark.parametrize(("column", "number"), [("Data", 1), ("Expected Background", 2)])
def test_hepdata_root_layout_agrees_with_its_csv(formats, column, number):
    """Its histograms hold the squares of the values in Sumw2, and their errors elsewhere."""
    text = bs.read_spectrum(formats / "hepdata_converter_table_9.csv", column)
    for key in (column, f"Hist1D_y{number}", f"Graph1D_y{number}"):
        root = bs.read_spectrum(formats / "hepdata_converter_full.root:Table 9", key)
        np.testing.assert_array_equal(root.edges, text.edges)
        np.testing.assert_allclose(root.values(), text.values(), rtol=1e-6)
        np.testing.assert_allclose(root.variances(), text.variances(), rtol=1e-6)


def test_a_tree_for_each_class(formats):
    events = bs.read_events(formats / "Higgs_data.root", label=True)
    with uproot.open(formats / "Higgs_data.root") as file:
        signal = file["sig_tree"]["m_bb"].array(library="np")
    assert (events.rows, len(events)) == (20_000, 28)
    np.testing.assert_array_equal(events["m_bb"][events.labels == 1], signal)


def test_uci_layout_gets_its_names(shared_data, formats):
    events = bs.read_events(formats / "SUSY_1K.csv", label="label")
    table = np.loadtxt(formats / "SUSY_1K.csv", delimiter=",")
    named = bs.read_events(shared_data / "events" / "susy_uci.parquet", label="label")
    assert list(events) == list(named)
    np.testing.assert_array_equal(np.column_stack([events.labels, *events.values()]), table)


def test_jagged_branches(formats):
    path = formats / "nanoAOD_2015_CMS_Open_Data_ttbar.root"
    events = bs.read_events(path, columns=["Jet_pt[1]", "ht=sum(Jet_pt)"], select="MET_pt > 20")
    with uproot.open(path) as file:
        jets = file["Events"].arrays("Jet_pt", cut="MET_pt > 20")["Jet_pt"].tolist()
    second = [each[1] if len(each) > 1 else np.nan for each in jets]
    np.testing.assert_array_equal(events["Jet_pt[1]"], second)
    np.testing.assert_allclose(events["ht"], [sum(each) for each in jets])


def test_event_numbers_and_weights_are_not_features(shared_data):
    events = bs.read_events(shared_data / "events" / "higgsml_atlas.parquet", label="label")
    assert len(events) == 30
    assert events.weights[events.labels == 1].sum() == pytest.approx(692, rel=0.01)


def test_inspect_lists_every_file(formats):
    for path in formats.iterdir():
        contents = bs.inspect(path)
        assert contents.spectra or contents.tables
        assert path.name in repr(contents)


def test_combines_shapes_are_per_gev_whatever_their_title(formats):
    spectrum = bs.read_spectrum(formats / "combine_fitdiagnostics.root:total_background")
    assert spectrum.values().sum() == pytest.approx(6158, abs=0.5)


def test_leaf_lists_and_sub_branches_of_one_name(formats):
    tree = formats / "mu2e_trkana.root:TrkAnaNeg/trkana"
    events = bs.read_events(tree, columns=["deent.mom", "demcxit._time"])
    with uproot.open(str(tree)) as opened:
        momenta = opened["deent"].array(library="np")["mom"]
    np.testing.assert_array_equal(events["deent.mom"], momenta)
    assert events["demcxit._time"][0] == pytest.approx(506.23, abs=0.01)
    with pytest.raises(bs.InputError, match=r"ambiguous.*demcxit\._time"):
        bs.read_events(tree, columns=["_time"])
