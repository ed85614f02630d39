import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import bumpscope as bs
from bumpscope.features.inputs.sample import Truth
from bumpscope.features.metrics.judge import HeldOutJudge
from bumpscope.features.ranking.greedy import choose

BEST_AUCS = norm.cdf(np.sqrt([1, 1.25, 1.25]) / np.sqrt(2))


@pytest.fixture(scope="module")
def rankings(gaussians, small_network):
    return {
        method: bs.features.rank(
            *gaussians, method=method, signal=80, background=1000, network=small_network
        )
        for method in ("masked", "bottleneck", "bdt")
    }


@pytest.mark.parametrize("method", ["masked", "bottleneck", "bdt"])
def test_each_method_finds_the_true_order_and_curve(rankings, method):
    ranking = rankings[method]
    assert ranking.order == ("strong", "weak", "noise")
    assert np.all(np.abs(ranking.auc - BEST_AUCS) < 3 * ranking.auc_error)
    # Hanley and McNeil's error, for 2,000 test events of each class.
    assert ranking.auc_error == pytest.approx([0.0075, 0.0072, 0.0072], rel=0.06)
    assert ranking.best == ("strong", "weak")
    assert ranking.adds_nothing == ("noise",)
    assert not ranking.still_rising
    assert not ranking.leaks
    assert not ranking.significance_is_bound.any()
    assert ranking.stability.min() > 0.95
    cuts = np.linspace(0, 3)
    best_z = bs.features.asimov_z(80 * norm.sf(cuts - 1), 1000 * norm.sf(cuts)).max()
    assert ranking.significance[0] == pytest.approx(best_z, abs=3 * ranking.significance_error[0])
    assert ranking.significance_error[0] < 0.05 * best_z
    # A shift of one sigma between equally common classes carries 0.1114 nats.
    assert ranking.entropy_reduction[0] == pytest.approx(0.1114, abs=0.015)
    assert ranking.entropy_reduction[1:] == pytest.approx([0.0243, 0], abs=0.008)


def test_results_print_plot_and_save(rankings, check_result):
    check_result(rankings["masked"])
    both = check_result(bs.features.compare(rankings["masked"], rankings["bdt"]))
    assert {"auc", "significance", "scores", "feature_1"} <= set(both.plots())


def test_a_seed_repeats_a_ranking(rankings, gaussians, small_network):
    again = bs.features.rank(*gaussians, signal=80, background=1000, network=small_network)
    assert again == rankings["masked"]


@pytest.mark.parametrize("method", ["masked", "bdt"])
def test_a_fifth_of_the_weights_negative_changes_little(gaussians, small_network, method):
    weights = np.where(np.random.default_rng(2).random(20_000) < 0.2, -1, 1)
    ranking = bs.features.rank(*gaussians, weights, method, network=small_network)
    assert ranking.order == ("strong", "weak", "noise")
    assert np.all(np.abs(ranking.auc - BEST_AUCS) < 3 * ranking.auc_error)


def test_negative_weights_subtract(small_network):
    """The feature `cancelled` separates only among events that negative twins take away again."""
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1, 1, 1], 6000)
    weights = np.repeat([1, 1, 1, -1], 6000)
    table = {
        "cancelled": rng.normal(np.repeat([0, 0, 2, 2], 6000)),
        "real": rng.normal(labels),
        "noise": rng.normal(size=len(labels)),
    }
    ranking = bs.features.rank(table, labels, weights, network=small_network)
    assert ranking.order[0] == "real"
    assert ranking.auc[0] == pytest.approx(BEST_AUCS[0], abs=3 * ranking.auc_error[0])


@pytest.mark.parametrize("blur", [0, 0.01])
def test_copies_of_a_feature_add_nothing(gaussians, small_network, blur):
    table, labels = gaussians
    rng = np.random.default_rng(0)
    copies = {f"copy{i}": rng.normal(table["strong"], blur) for i in range(4)}
    ranking = bs.features.rank(copies | {"weak": table["weak"]}, labels, network=small_network)
    assert ranking.order[1] == "weak"
    assert ranking.adds_nothing == ranking.order[2:]
    assert ranking.plateau == 2
    assert len(ranking.auc) == 5


def test_features_that_help_only_together_come_first(small_network):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(10_000, 5))
    labels = values[:, 1] * values[:, 4] + 0.1 * values[:, 0] > 0
    ranking = bs.features.rank(values, labels, network=small_network)
    assert set(ranking.order[:2]) == {"x1", "x4"}
    assert ranking.order[2] == "x0"
    assert ranking.auc[1] > 0.95
    assert not {"x1", "x4"} & set(ranking.adds_nothing)


def test_being_missing_is_information_and_units_do_not_matter(gaussians, small_network):
    table, labels = gaussians
    lacking = np.random.default_rng(0).random(len(labels)) < np.where(labels, 0.1, 0.9)
    table = {
        "jet": np.where(lacking, -999, table["noise"]),
        "huge": 1e9 + 1e4 * table["strong"],
        "decades": np.exp(30 * table["weak"] - 100),
        "empty": np.full(len(labels), -999),
    }
    ranking = bs.features.rank(table, labels, network=small_network)
    assert ranking.order == ("jet", "huge", "decades", "empty")
    assert ranking.plateau == 3
    assert ranking.auc[0] == pytest.approx(0.9, abs=0.02)
    assert ranking.still_rising is False
    assert ranking.idle == {"empty": "always missing"}


def test_a_column_that_gives_the_label_away_is_left_out_unless_kept(gaussians, small_network):
    table, labels = gaussians
    mass = np.where(labels, np.resize([80, 125], len(labels)), 91.2)
    table = {"strong": table["strong"], "parent_mass": mass, "truth": labels}
    ranking = bs.features.rank(table, labels, network=small_network)
    assert ranking.leaks == ("parent_mass", "truth")
    assert "parent_mass, truth give the label away and were left out" in ranking.verdict()
    classifier = bs.features.train(table, labels, network=small_network)
    assert ranking.order == classifier.features == ("strong",)
    assert classifier.auc == pytest.approx(BEST_AUCS[0], abs=3 * classifier.auc_error)
    kept = bs.features.rank(table, labels, keep="truth", network=small_network)
    assert (kept.order, kept.auc[0]) == (("truth", "strong"), 1)
    assert "truth gives the label away: unless" in kept.verdict()


def test_a_significance_that_the_floor_holds_down_is_a_bound_and_no_plateau(
    small_network, check_result
):
    rng = np.random.default_rng(0)
    labels = rng.random(20_000) < 0.5
    table = {f"by_{shift}": rng.normal(shift * labels) for shift in (3, 2, 1, 0)}
    ranking = bs.features.rank(table, labels, signal=20, background=1e5, network=small_network)
    assert check_result(ranking).significance_is_bound.all()
    assert ranking.best == ("by_3", "by_2", "by_1")
    assert f"at least {ranking.reach.z:.2f}" in ranking.verdict()
    assert not any(claim in repr(ranking) for claim in ("best cut", "plateau", "nothing"))


def test_random_labels_give_no_signal(gaussians, small_network):
    table, labels = gaussians
    ranking = bs.features.rank(table, labels[::-1], network=small_network)
    assert ranking.auc == pytest.approx(0.5, abs=3 / np.sqrt(12 * 1000))
    assert "No feature tells" in repr(ranking)


def test_kept_features_lead_and_a_short_curve_still_rises(gaussians, small_network):
    ranking = bs.features.rank(*gaussians, keep="weak", max_features=2, network=small_network)
    assert ranking.order == ("weak", "strong")
    assert ranking.still_rising
    assert ranking.significance is None


def test_a_near_tie_is_called_unstable():
    rng = np.random.default_rng(0)
    judge = HeldOutJudge.of(Truth(np.arange(640) % 2 == 0, np.ones(640)), rng)
    lead = rng.normal(size=64)
    lead += judge.error(lead) / 64 - lead.mean()
    choice = judge.choice({0: np.zeros(64), 1: lead})
    assert (choice.feature, choice.rival) == (1, 0)
    assert choice.stability == pytest.approx(norm.cdf(1), abs=0.04)


def test_a_wide_table_takes_far_fewer_losses_than_features_squared():
    worth = np.random.default_rng(0).permutation(200) + 1.0
    asked = []

    def loss(shown):
        asked.append(shown)
        return np.full(64, -worth[list(shown)].sum())

    judge = HeldOutJudge.of(Truth(np.arange(64) % 2 == 0, np.ones(64)), np.random.default_rng(0))
    choices = choose(loss, judge, features=200, size=200, kept=0)
    assert [choice.feature for choice in choices] == list(np.argsort(-worth))
    assert len(asked) < 4000


@pytest.mark.long
def test_susy_is_led_by_missing_energy_and_levels_off(shared_data):
    events = pd.read_parquet(shared_data / "events" / "susy_uci.parquet")
    ranking = bs.features.rank(events, "label")
    assert ranking.order[:2] == ("met", "lep1_pt")
    assert not ranking.still_rising
    assert ranking.auc[[1, 9]] == pytest.approx([0.839, 0.873], abs=0.003)
