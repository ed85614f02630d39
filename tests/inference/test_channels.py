"""Channels in a dict give what the same channels give in a list."""

import numpy as np
import pytest

import bumpscope as bs

EDGES = np.linspace(100, 200, 21)
EE, MUMU = np.full(20, 400.0), np.full(20, 90.0)
NARROW, WIDE = bs.Gaussian(150, 0.02), bs.Gaussian(150, 0.05)
CHANNELS = {
    "ee": bs.Spectrum(EDGES, EE + np.rint(30 * WIDE.in_bins(EDGES))),
    "mumu": bs.Spectrum(EDGES, MUMU + np.rint(60 * NARROW.in_bins(EDGES))),
}
SPECTRA = list(CHANNELS.values())
# In the other order, since it is the names that must match.
SIGNALS = {"mumu": NARROW, "ee": WIDE}
NAMED = {"background": {"mumu": MUMU, "ee": EE}, "shares": {"mumu": 2, "ee": 1}}
LISTED = {"background": [EE, MUMU], "shares": [1, 2]}


def test_search_and_extract():
    named = bs.search(CHANNELS, 0.03, toys=200, rng=0, **NAMED)
    listed = bs.search(SPECTRA, 0.03, toys=200, rng=0, **LISTED)
    assert (named.events, named.global_p) == (listed.events, listed.global_p)
    events = bs.extract(CHANNELS, SIGNALS, **NAMED).events
    assert events == bs.extract(SPECTRA, [WIDE, NARROW], **LISTED).events
    assert events == pytest.approx(90, abs=3)


@pytest.mark.parametrize("signals", [SIGNALS, [SIGNALS]])
def test_limits(signals):
    luminosity = {"mumu": 20, "ee": 10}
    named = bs.limits(CHANNELS, signals, background=NAMED["background"], luminosity=luminosity)
    listed = bs.limits(SPECTRA, [[WIDE, NARROW]], luminosity=30, **LISTED)
    assert named.observed_cross_section == pytest.approx(listed.observed_cross_section)


def test_exports(tmp_path):
    bs.export_combine(tmp_path / "card.txt", CHANNELS, SIGNALS, **NAMED)
    named = (tmp_path / "card.txt").read_text()
    bs.export_combine(tmp_path / "card.txt", SPECTRA, [WIDE, NARROW], **LISTED)
    assert named == (tmp_path / "card.txt").read_text()


def test_one_channel_may_be_in_a_dict_or_a_list():
    alone = bs.extract(CHANNELS["ee"], WIDE, background=EE).events
    for spectra in ({"ee": CHANNELS["ee"]}, [CHANNELS["ee"]]):
        for background in (EE, [EE], EE.tolist()):
            assert bs.extract(spectra, WIDE, background=background).events == alone


@pytest.mark.parametrize("run", [bs.search, bs.bump_hunt])
@pytest.mark.parametrize(
    ("spectra", "background", "cause"),
    [
        ({}, None, "at least one channel"),
        (CHANNELS, {"ee": EE, "mm": MUMU}, "channels are .*mumu.*backgrounds are .*mm"),
        (CHANNELS["ee"], {"ee": EE}, "needs a dict of channels"),
        (CHANNELS, [EE], "2 channels need one background each"),
        (CHANNELS, [EE, 0 * MUMU], "^mumu: the background is 0 in bin 0"),
        (SPECTRA, [EE, bs.Spectrum(EDGES + 1, MUMU)], "^channel 2: .* edge at 100 "),
        (CHANNELS["ee"], bs.GaussianProcess, "not its class"),
    ],
)
def test_bad_channels_get_one_message_everywhere(run, spectra, background, cause):
    with pytest.raises(bs.InputError, match=cause):
        run(spectra, background=background)


def test_channels_do_not_share_a_fixed_background():
    with pytest.raises(bs.InputError, match="one model, or a background for each"):
        bs.extract(CHANNELS, WIDE, background=bs.Spectrum(EDGES, EE))


def test_channels_of_one_data_set_share_their_luminosity():
    shared = bs.limits(SPECTRA, [[WIDE, NARROW]], luminosity=139, **LISTED)
    each = bs.limits(SPECTRA, [[WIDE, NARROW]], luminosity=[139, 139], **LISTED)
    assert each.luminosity == 139
    assert each.observed_cross_section == pytest.approx(shared.observed_cross_section)


def test_numpys_numbers_are_hepdata_keywords(tmp_path):
    keywords = {"cmenergies": [np.float64(13000), np.int64(8000)], "phrases": np.array(["Dijet"])}
    bs.export_hepdata(tmp_path / "tables", SPECTRA[0], keywords=keywords)
    assert "- 13000.0\n  - 8000\n" in (tmp_path / "tables" / "submission.yaml").read_text()


@pytest.mark.parametrize("ratio", [4000, 400])
def test_a_clean_channel_beside_a_rich_one_has_the_limit_of_toys(ratio):
    edges = np.linspace(100, 160, 31)
    rich, signal = 400 * np.exp(-(edges[1:] - 100) / 30), bs.Gaussian(125, 0.02)
    clean, rng = rich / ratio, np.random.default_rng(0)
    seen = [rich.round(), rng.poisson(clean)]
    channels = [bs.Spectrum(edges, each) for each in seen]
    (limit,) = bs.limits(channels, [signal], background=[rich, clean], shares=[0.8, 0.2]).observed
    b, s = np.r_[rich, clean], limit * np.outer([0.8, 0.2], signal.in_bins(edges)).ravel()
    weights = np.log1p(s / b)
    toys = (rng.poisson(mean, (20_000, 60)) @ weights for mean in (b + s, b))
    with_signal, without = (np.mean(each <= np.concatenate(seen) @ weights) for each in toys)
    assert with_signal / without == pytest.approx(0.05, abs=0.012)
