"""A survey is the search of each spectrum, with a true p-value over all of them."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

import bumpscope as bs
from bumpscope.signals.recipe import Lines
from bumpscope.surveys.sequential import sequential_p
from bumpscope.surveys.trials import ASSURED_P, over_all
from bumpscope.toys.significance import Significance
from bumpscope.toys.source import ToySource
from bumpscope.toys.tally import Tally

EDGES = np.geomspace(100, 400, 41)
TRUTH = 4000 * np.exp(-np.arange(40) / 12)
PEAK = np.diff(norm.cdf(EDGES, 200, 8))


def spectrum(seed, signal=0):
    return bs.Spectrum(EDGES, np.random.default_rng(seed).poisson(TRUTH + signal * PEAK))


SPECTRA = {f"sr/{seed}": spectrum(seed) for seed in range(8)}


@pytest.fixture(scope="module")
def found():
    unfit = {"empty": bs.Spectrum(EDGES, 0 * TRUTH), "short": bs.Spectrum([1, 2, 3], [5, 4])}
    spectra = SPECTRA | {"<b>$x$": spectrum(99, 480), "text": "no histogram"} | unfit
    return bs.survey(spectra, width=0.04, toys=1000, rng=0)


def test_a_signal_ranks_first_and_pays_for_every_spectrum(found):
    first = found.searches[found.names[0]]
    assert found.names[0] == "<b>$x$"
    assert first.mass == pytest.approx(200, abs=5)
    assert found.global_p == pytest.approx(9 * first.global_p)
    assert found.global_z == pytest.approx(norm.isf(found.global_p))
    assert found.summary().verdict.startswith("There is a significant excess in <b>$x$")
    p = [found.searches[name].global_p for name in found.names]
    assert p == sorted(p)


def test_each_search_is_that_of_search_and_only_leaders_get_every_toy(found):
    for place, name in enumerate(found.names[1:5], 1):
        own = found.searches[name]
        alone = bs.search(SPECTRA[name], 0.04, toys=1000, rng=own.seed)
        assert (own == alone) == (place < 3)
        assert (own.mass, own.local_z, own.statistic) == (
            alone.mass,
            alone.local_z,
            alone.statistic,
        )
        assert abs(own.global_p - alone.global_p) <= 4 * own.global_p_error
    assert found.searches[found.names[-1]].significance.toys == 50


def test_what_cannot_be_searched_is_listed_with_its_reason(found):
    assert list(found.skipped) == ["empty", "short", "text"]
    assert "no events" in found.skipped["empty"]
    assert "too few bins" in found.skipped["short"]
    assert all(reason in repr(found) for reason in found.skipped.values())
    with pytest.raises(bs.InputError, match="not searched: the spectrum has no events"):
        found.over_all("empty")


def test_an_unforeseen_error_costs_one_spectrum():
    class Broken(bs.GaussianProcess):
        def prepare(self, *_):
            raise np.linalg.LinAlgError("singular")

    backgrounds = {"sr/1": Broken(), "*": None}
    found = bs.survey(dict(list(SPECTRA.items())[:2]), 0.04, background=backgrounds, toys=200)
    assert found.names == ("sr/0",)
    assert "LinAlgError: singular" in found.skipped["sr/1"]


def test_a_failed_model_claims_nothing_and_is_still_a_trial():
    ragged = bs.Spectrum(EDGES, np.rint(TRUTH * (1 + 0.2 * (np.arange(40) % 2))))
    settings = {"width": 0.04, "background": TRUTH, "toys": 300, "rng": 0}
    found = bs.survey({"ragged": ragged, "peak": spectrum(1, 170)}, **settings)
    assert found.searches["ragged"].global_p < found.searches["peak"].global_p < 0.04
    assert (found.names, found.failed) == (("peak", "ragged"), ["ragged"])
    assert found.global_p == pytest.approx(2 * found.searches["peak"].global_p)
    alone = bs.survey({"ragged": ragged}, **settings)
    assert alone.global_p == 1
    assert alone.summary().verdict.startswith("The model failed on 1 spectrum")
    assert "The model failed" in alone.plot().get_title("left")


def test_a_seed_follows_the_name_and_not_the_position(found):
    names = found.names[:0:-1]
    other = bs.survey({name: SPECTRA[name] for name in names}, 0.04, toys=1000, rng=0)
    assert all(other.searches[name] == found.searches[name] for name in names[:5])
    assert len({each.seed for each in found.searches.values()}) == len(found.names)


def test_settings_may_be_given_by_name_or_pattern():
    spectra = {"ee/a": spectrum(0), "ee/b": spectrum(1), "jj [GeV]": spectrum(2)}
    widths = {"ee/*": 0.03, "*": 0.06, "ee/b": 0.04}
    found = bs.survey(spectra, widths, mass_range={"jj [GeV]": (300, 350)}, toys=200, rng=0)
    scanned = {name: each.widths[0] for name, each in found.searches.items()}
    assert scanned == {"ee/a": 0.03, "ee/b": 0.04, "jj [GeV]": 0.06}
    assert 300 <= found.searches["jj [GeV]"].mass <= 350


def test_known_peaks_and_vetoes_apply_where_they_lie():
    spectra = {
        "known": spectrum(0, 3000),
        "vetoed": spectrum(1, 3000),
        "beyond": bs.Spectrum(EDGES * 10, spectrum(2).values()),
    }
    known, veto = {"kn*": [bs.Gaussian(198, 0.035)]}, {"known": (), "*": (170, 230)}
    signal = lambda m: bs.Voigt(m, 0.03, 0.02)  # noqa: E731
    found = bs.survey(spectra, signal=signal, known=known, veto=veto, toys=60, rng=0)
    assert (len(found.sound), found.global_p > 0.05) == (3, True)
    assert "Voigt" in found.searches["beyond"].signal
    vetoed = [found.searches[name].background.spectrum.vetoed.any() for name in spectra]
    assert vetoed == [False, True, False]


IN_TWO_UNITS = {
    "a": spectrum(0).in_unit("GeV"),
    "b": spectrum(1).in_unit("GeV").in_unit("MeV"),
}


@pytest.mark.parametrize(
    "setting",
    [
        {"veto": (170, 230)},
        {"veto": {"*": (170, 230)}},
        {"known": [bs.Gaussian(200, 0.04)]},
        {"mass_range": (150, 250)},
        {"range": (150, 2e5)},
        {"width": lambda mass: 8 / mass},
        {"signal": Lines(sigma=8)},
        {"background": bs.GaussianProcess(template=spectrum(2))},
    ],
    ids=lambda setting: next(iter(setting)),
)
def test_one_mass_does_not_serve_two_units(setting):
    with pytest.raises(bs.InputError, match="'a' is in GeV and 'b' is in MeV"):
        bs.survey(IN_TWO_UNITS, **setting)


def test_two_units_need_no_conversion_where_no_mass_is_shared():
    found = bs.survey(IN_TWO_UNITS, 0.04, veto={"a": (170, 230), "b": (17e4, 23e4)}, toys=50)
    assert {each.background.spectrum.vetoed.sum() for each in found.searches.values()} == {10}


@pytest.mark.parametrize("range", [None, (120, 400)])
def test_a_negative_sum_of_weights_is_taken_as_search_takes_it(range):
    counts = spectrum(0).values()
    weighted = bs.Spectrum(EDGES, np.append(counts[:-1], -1), 2 * counts)
    own = bs.survey({"a": weighted}, 0.04, range=range, toys=50, rng=0).searches["a"]
    assert own == bs.search(weighted.restrict(*range or ()), 0.04, toys=50, rng=own.seed)


def test_a_list_is_numbered_and_an_entry_may_have_channels():
    found = bs.survey(
        [[spectrum(0), spectrum(1)], (spectrum(2).values(), EDGES)],
        0.04,
        shares={"spectrum 1": [3, 1]},
        toys=200,
        rng=0,
    )
    assert found.searches["spectrum 1"].shares == (0.75, 0.25)
    assert len(found.searches["spectrum 2"].backgrounds) == 1


@pytest.mark.parametrize(
    ("spectra", "settings", "cause"),
    [
        ({}, {}, "at least one spectrum"),
        (spectrum(0), {}, "use search"),
        ({1: spectrum(0), "1": spectrum(1)}, {}, "names must differ"),
        (SPECTRA, {"width": 5}, "width must be sigma / mass"),
        (SPECTRA, {"width": {"sr/0": 0.04}}, "not given for 'sr/1'"),
        (SPECTRA, {"width": {"cr/*": 0.04}}, "given for 'cr/"),
        (SPECTRA, {"select": "x > 0"}, "name their objects"),
        (SPECTRA, {"objects": ["a", "b"]}, "table of events"),
        (SPECTRA, {"toys": 0}, "toys must be"),
    ],
)
def test_bad_input_is_named(spectra, settings, cause):
    with pytest.raises(bs.InputError, match=cause):
        bs.survey(spectra, **settings)


def test_it_loads_whole_and_makes_one_report(found, tmp_path):
    found.save(path := tmp_path / "survey.json")
    loaded = bs.load(path)
    assert loaded == found
    assert repr(loaded.searches["sr/3"]) == repr(found.searches["sr/3"])
    assert len(json.dumps(found.to_dict())) < 40_000 * len(found.names)
    assert list(loaded.plots()) == ["p-values", "fit 1", "fit 2", "fit 3", "fit 4"]
    loaded.save_report(path := tmp_path / "survey.html")
    page = path.read_text(encoding="utf-8")
    assert "&lt;b&gt;$x$" in page
    assert "<b>$x$" not in page
    assert all(name in page for name in SPECTRA)


def significance(p):
    some = Significance.counted(Tally.of(np.arange(10.0), 5))
    return replace(some, p=p, log_p=np.log(p), error=p / 10)


@given(st.floats(-300, 0), st.integers(1, 100_000))
def test_the_trials_are_never_fewer_than_independent_ones_and_hardly_more(power, spectra):
    p = 10**power
    independent = -np.expm1(spectra * np.log1p(-min(p, 1 - 1e-16)))
    whole = over_all(significance(p), spectra).p
    assert independent * (1 - 1e-9) <= whole <= 1.06 * independent
    assert whole >= min(spectra * p, ASSURED_P) * (1 - 1e-9)


@pytest.mark.parametrize("dependence", ["none", "copies", "exclusive"])
def test_the_p_over_all_holds_however_the_spectra_depend(dependence):
    """In the worst case, a small p-value in one spectrum rules one out in every other."""
    first = (np.arange(2000)[:, None] + 0.5) / 2000
    p = {
        "none": np.random.default_rng(0).random((2000, 20)),
        "copies": np.tile(first, 20),
        "exclusive": (first + np.arange(20) / 20) % 1,
    }[dependence]
    whole = np.array([over_all(significance(each), 20).p for each in p.min(axis=1)])
    if dependence == "none":
        for level in (0.03, 0.1, 0.5, 0.9):
            assert np.mean(whole < level) == pytest.approx(level, abs=0.07 * level**0.5)
    else:
        assert np.mean(whole < 0.09) == pytest.approx(0.09 / 20 ** (dependence == "copies"), 0.02)


class Count:
    """A search whose statistic is the count in its one bin."""

    penalties = None

    def __call__(self, values):
        return values[:, 0]

    def scan(self):
        return self

    def largest(self, values, penalties):
        return self(values), None


def test_stopping_early_keeps_a_p_value_true_and_saves_most_toys():
    source, rng = ToySource([1e9]), np.random.default_rng(0)
    true = (np.arange(1500) + 0.5) / 1500
    found = [
        sequential_p(Count(), source, 1e9 + 1e9**0.5 * z, toys=10_000, rng=int(seed), block=2000)
        for z, seed in zip(norm.isf(true), rng.integers(2**50, size=len(true)), strict=True)
    ]
    p = np.array([each.p for each in found])
    for level in (0.01, 0.05, 0.1, 0.51):
        assert np.mean(p <= level) == pytest.approx(level, rel=0.03 / level**0.5)
    assert np.mean([each.toys for each in found]) < 330
