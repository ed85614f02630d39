"""Published results, and small inputs that other tools get wrong."""

import hist
import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import bumpscope as bs

EDGES, FLAT = np.arange(61), np.full(60, 1e4)


def flat(changes):
    values = FLAT.copy()
    values[list(changes)] += list(changes.values())
    return bs.Spectrum(EDGES, values)


def hunt(spectrum, background=FLAT, **options):
    return bs.bump_hunt(spectrum, background, **{"bins": (1, 10), "toys": 200, "rng": 0} | options)


@pytest.mark.parametrize("bins", [(2, 46), None])
def test_atlas_dijets(shared_data, bins):
    path = shared_data / "spectra" / "atlas_dijet_37fb.csv"
    found = hunt(bs.read_spectrum(path), bs.read_spectrum(path, "fit"), bins=bins, toys=100_000)
    assert found.interval == (4326, 4595)
    assert found.local_p == pytest.approx(0.00757, abs=5e-6)
    assert found.global_p == pytest.approx(0.63, abs=0.01)


def test_nine_sigma_also_in_the_lower_panel():
    found = hunt(flat({30: 914}))
    assert (found.interval, found.observed, found.expected) == ((30, 31), 10_914, 10_000)
    assert found.local_z == pytest.approx(9.00, abs=0.005)
    lower = found.plot(Figure().add_subplot()).figure.axes[1]
    assert lower.patches[0].get_data().values[30] == pytest.approx(9.00, abs=0.005)


def test_no_p_value_underflows_into_a_tie():
    found = hunt(flat({10: 4500, 40: 20_000}))
    assert found.interval == (40, 41)
    assert found.local_z == pytest.approx(161.0, abs=0.1)
    assert found.local_z - 0.1 < found.global_z < found.local_z
    assert found.significance.is_bound
    assert min(found.local_p, found.global_p) > 0


@pytest.mark.parametrize("mode", ["deficit", "both"])
def test_deficit(mode):
    found = hunt(flat({30: -900, 5: 500}), mode=mode)
    assert found.local_p == pytest.approx(3.32e-20, rel=2e-3, abs=0)
    assert "deficit" in repr(found)


def test_a_hundred_toys_give_a_p_value_with_its_error():
    found = hunt(flat({30: 700}), toys=100)
    assert found.local_p < found.global_p < 555 * found.local_p * 1.3
    assert 0 < found.global_p_error < 0.1 * found.global_p


def test_data_equal_to_the_background_flag_nothing():
    found = hunt(flat({0: 0}))
    assert (found.interval, found.local_p, found.local_z, found.global_p) == (None, 1, 0, 1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (
            {
                "background": np.where(EDGES[:-1] < 50, 1e4, 0),
                "spectrum": flat({i: 50 * (i == 55) - 1e4 for i in range(50, 60)}),
            },
            "bin 55",
        ),
        ({"spectrum": bs.Spectrum(np.arange(63), np.ones(62))}, "62 bins .* got 60"),
        ({"background": bs.Spectrum(np.arange(63), np.ones(62))}, "60 bins .* 62"),
        ({"background": bs.Spectrum(EDGES + 0.5, FLAT)}, "edge at 0 "),
        ({"background": np.where(EDGES[:-1] == 7, np.nan, 1)}, "bin 7 is NaN"),
        ({"background": -FLAT}, "bin 0 is negative"),
        ({"background": "gp"}, "must be a number"),
        ({"background": bs.GaussianProcess}, "not its class"),
        ({"background": None, "normalise": True}, "fixed background"),
        ({"spectrum": FLAT}, "expected a Spectrum"),
        ({"spectrum": []}, "at least one channel"),
        ({"spectrum": [flat({0: 0})] * 2, "background": [FLAT]}, "2 channels"),
        ({"spectrum": {"ee": flat({0: 0})}, "background": [FLAT[1:]]}, "^ee: "),
        ({"mode": "exces"}, "mode must be one of"),
        ({"bins": (5, 2)}, "least, greatest"),
        ({"bins": (0, 2)}, "from 1 up"),
        ({"bins": (70, 80)}, "no window"),
        ({"bins": None, "widths": (0.1, 0.5)}, "no window"),
        ({"bins": None, "relative_widths": (2, 20)}, "fractions"),
        ({"widths": (1, 2)}, "size once"),
        ({"step": "quarter"}, "half or full"),
        ({"sideband_bins": 30}, "no window"),
        ({"toys": 0}, "toys"),
        ({"spectrum": flat({3: 1e200})}, "bin 3 .* limit"),
        (
            {
                "spectrum": bs.Spectrum(np.arange(10**5 + 1), np.ones(10**5)),
                "background": np.ones(10**5),
                "bins": (1, 10**5),
            },
            "up to 4,000,000 windows",
        ),
    ],
)
def test_bad_input_names_its_cause(arguments, cause):
    with pytest.raises(bs.InputError, match=cause) as error:
        hunt(**{"spectrum": flat({0: 0})} | arguments)
    assert "\n" not in str(error.value)


def test_float32_keeps_a_small_excess_beside_huge_counts():
    background = (1e9 * np.exp(-np.arange(60) / 2.8)).astype(np.float32)
    values = background + np.float32(30) * (np.arange(60) == 50)
    assert hunt(bs.Spectrum(EDGES, values), background).interval == (50, 51)


@pytest.mark.parametrize("tiny", [1e-18, 1e-250])
def test_a_tiny_background_survives_beside_a_huge_one(tiny):
    background = np.array([1e12, 1e6, 1, 1e-6, 1e-12, tiny])
    found = hunt(bs.Spectrum(np.arange(7), [1e12, 1e6, 1, 0, 0, 1]), background, bins=(1, 2))
    assert found.interval == (5, 6)
    assert found.local_p == pytest.approx(tiny, rel=1e-9, abs=0)
    assert found.global_p < 100 * tiny


def test_edges_are_printed_in_full():
    found = hunt(bs.Spectrum(3000 + 2 * EDGES, flat({30: 500}).values()))
    assert "3060 to 3062" in repr(found)


def test_two_channels_combine_and_keep_their_own_results():
    first, second = flat(dict.fromkeys(range(31, 35), 400)), flat(dict.fromkeys(range(30, 33), 400))
    found = hunt({"ee": first, "μμ": second}, [FLAT, FLAT])
    assert found.interval == (31, 33)
    assert [(c.name, c.interval) for c in found.channels] == [("ee", (31, 35)), ("μμ", (30, 33))]
    local = [channel.local_p for channel in found.channels]
    assert found.local_p == pytest.approx(stats.combine_pvalues(local).pvalue, rel=1e-6, abs=0)
    assert found.global_z > max(channel.global_z for channel in found.channels)


def test_channels_that_only_touch_do_not_combine():
    first = bs.Spectrum(EDGES * 0.1, flat({2: 600}).values())
    second = bs.Spectrum(EDGES / 10, flat({3: 600}).values())
    found = hunt([first, second], [FLAT, FLAT])
    assert (found.interval, found.global_p) == (None, 1)
    assert "significant excess" in found.summary().verdict


def test_weights_stay_in_their_cells():
    bins, x, y, weights = ([0, 1, 2], [0, 1, 2, 3]), [0.5, 1.5], [2.5, 0.5], [2, 5]
    ours = bs.Spectrum2D.from_events(x, y, bins, weights)
    assert ours.variances().tolist() == [[0, 0, 4], [25, 0, 0]]
    theirs = hist.Hist.new.Var(bins[0]).Var(bins[1]).Weight().fill(x, y, weight=weights)
    for histogram in (ours, theirs):
        found = hunt(histogram, np.full((2, 3), 0.5), bins=1)
        assert found.scanned.data.cells.variances().tolist() == [0, 0, 4, 25, 0, 0]
        assert (found.interval, found.y_interval) == ((1, 2), (0, 1))


def test_the_global_generator_is_untouched():
    before = np.random.get_state()[1].copy(), np.random.get_state()[2]  # noqa: NPY002
    hunt(flat({30: 600}))
    after = np.random.get_state()  # noqa: NPY002
    assert np.array_equal(before[0], after[1])
    assert before[1] == after[2]


def test_blinded_bins_belong_to_no_window():
    found = hunt(flat({30: 900, 29: 300, 31: 200}).blind(30, 31))
    assert found.interval == (29, 30)
    low, high = found.scanned.ranges.T
    assert not np.any((low <= 30) & (high > 30))


def test_a_histogram_is_uncertain_if_it_looks_like_a_sample():
    def as_hist(values):
        histogram = hist.Hist.new.Reg(60, 0, 60).Double()
        histogram[...] = values
        return histogram

    sample, smooth = (
        np.random.default_rng(0).poisson(FLAT),
        np.round(FLAT * np.exp(-EDGES[1:] / 20)),
    )
    for background, is_uncertain in (
        (as_hist(sample), True),
        (bs.Spectrum(EDGES, FLAT, FLAT), True),
        (sample, False),
        (as_hist(FLAT), False),
        (as_hist(smooth), False),
    ):
        found = hunt(bs.Spectrum(EDGES, np.zeros(60)), background)
        assert (found.scanned.errors is not None) == is_uncertain
    with pytest.raises(bs.InputError, match="has no errors"):
        hunt(bs.Spectrum(EDGES, np.zeros(60)), as_hist(sample + 0.25))


@pytest.mark.parametrize("kind", ["spectrum", "nothing", "channels", "plane", "planes"])
def test_results_save_load_and_plot(kind, tmp_path):
    plane = bs.Spectrum2D(np.arange(7), np.arange(11), flat({33: 300}).values().reshape(6, 10))
    found = {
        "spectrum": lambda: hunt(flat({30: 20_000}), bs.Spectrum(EDGES, FLAT, FLAT), step="half"),
        "nothing": lambda: hunt(flat({0: 0}), rng=None),
        "channels": lambda: hunt([flat({30: 200})] * 2, [FLAT] * 2, bins=None, widths=(1, np.inf)),
        "plane": lambda: hunt(plane, FLAT.reshape(6, 10), bins=((1, 2), (1, 3))),
        "planes": lambda: hunt([plane] * 2, [FLAT.reshape(6, 10)] * 2, bins=(1, 2)),
    }[kind]()
    found.save(tmp_path / "found.json")
    loaded = bs.load(tmp_path / "found.json")
    assert loaded == found
    assert (loaded.settings, loaded.interval, repr(loaded)) == (
        found.settings,
        found.interval,
        repr(found),
    )
    for plot in list(loaded.plots())[:3]:
        assert loaded.plot(Figure().add_subplot(), plot).has_data()


def test_a_plane_of_fractional_values_without_errors_gets_a_note():
    edges, background = np.arange(9.0), np.full((8, 8), 20.5)
    found = bs.bump_hunt(bs.Spectrum2D(edges, edges, background + 1), background, toys=50, rng=0)
    assert "not whole numbers" in str(found)
