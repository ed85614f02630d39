"""Datacards, fitted by Combine's rules."""

from dataclasses import replace

import numpy as np
import pytest
import uproot
from limits_components import CASES
from scipy import optimize, special
from shapes import SHAPES, sample

import bumpscope as bs

ALL = bs.Systematics(0.03, 0.1, mass_scale=0.01, resolution=0.1, spurious_signal=30)


def smooth_step(x):
    x = np.clip(x, -1, 1)
    return x * (x**2 * (3 * x**2 - 10) + 15) / 8


class Combine:
    """The likelihood that Combine builds from a card, and its asymptotic CLs limits.

    Templates are held in single precision, and a shape's nuisance stays within ±4. Unless
    autoMCStats has the mode 2, shape and normalisation are interpolated apart, and a change of
    normalisation below 0.1% is dropped.
    """

    def __init__(self, card):
        rows = [line.split() for line in card.read_text().splitlines() if line[0] not in "#-"]
        self.whole = ["*", "autoMCStats", "-1", "0", "2"] in rows
        *_, channels = (row[1:] for row in rows if row[0] == "bin")
        processes = next(row[1:] for row in rows if row[0] == "process")
        lines = [row for row in rows if row[1] in ("lnN", "shape", "shape?", "shapeN")]
        rates = {row[0]: row for row in rows if row[1] == "rateParam"}
        factors = {(row[2], row[3]): row[0] for row in rows if row[1] == "rateParam"}
        self.names = ["r", *(row[0] for row in lines), *rates]
        held = {row[0] for row in lines} | {row[0] for row in rows if row[1] == "param"}
        self.held = np.array([name in held for name in self.names])
        self.start = np.array([0.0] * (1 + len(lines)) + [float(r[4]) for r in rates.values()])
        self.bounds = np.transpose(
            [(0, np.inf)]
            + [(-4, 4) if row[1] == "shape" else (-7, 7) for row in lines]
            + [tuple(map(float, row[5].strip("[]").split(","))) for row in rates.values()]
        )
        with uproot.open(card.with_suffix(".shapes.root")) as file:
            found = file.items(cycle=False, filter_classname="TH1D")
            shapes = {name: each.values().astype("f4").astype(float) for name, each in found}
        self.seen = np.hstack([shapes[f"{name}/data_obs"] for name in dict.fromkeys(channels)])
        self.columns = {name: [] for name in channels}
        for at, (channel, process) in enumerate(zip(channels, processes, strict=True)):
            stem, logs, morphs = f"{channel}/{process}", np.zeros((2, len(self.names))), []
            for place, (name, kind, *entries) in enumerate(lines, 1):
                is_factor = kind == "shape?" and f"{stem}_{name}Up" not in shapes
                if entries[at] != "-" and (kind == "lnN" or is_factor):
                    *down, up = np.log(np.array(entries[at].split("/"), float))
                    logs[:, place] = up, -down[0] if down else up
                elif entries[at] != "-":
                    sides = (shapes[f"{stem}_{name}{side}"] for side in ("Down", "Up"))
                    morphs.append((place, float(entries[at]), kind == "shapeN", *sides))
            factor = "r" if process == "signal" else factors.get((channel, process))
            factor = self.names.index(factor) if factor in self.names else None
            morphs = list(map(np.array, zip(*morphs, strict=True)))
            self.columns[channel].append((shapes[stem], morphs, logs, factor))

    def morphed(self, point, nominal, places, scales, in_logs, down, up):
        x = point[places] * scales

        def change(low, high, smooth=min(scales.min(), 1)):  # noqa: B008
            return x @ (high - low) / 2 + (x * smooth_step(x / smooth)) @ (high + low) / 2

        if self.whole:
            return (nominal + change(down - nominal, up - nominal)).clip(1e-9)
        kappas = np.array([down.sum(1), up.sum(1)]) / nominal.sum()
        down, up = down / kappas[0, :, None], up / kappas[1, :, None]
        if in_logs.all():
            shape = nominal * np.exp(change(np.log(down / nominal), np.log(up / nominal)))
        else:
            shape = (nominal + change(down - nominal, up - nominal)).clip(1e-9)
        kappas[:, (np.abs(kappas - 1) < 1e-3).all(0)] = 1
        return shape / shape.sum() * nominal.sum() * np.exp(change(*np.log(kappas)))

    def means(self, point):
        sides = smooth_step(2 * point)
        return np.hstack(
            [
                sum(
                    (self.morphed(point, nominal, *morphs) if morphs else nominal)
                    * np.exp(logs.mean(0) @ point + (logs[0] - logs[1]) / 2 @ (point * sides))
                    * (1 if factor is None else point[factor])
                    for nominal, morphs, logs, factor in columns
                )
                for columns in self.columns.values()
            ]
        ).clip(1e-9)

    def fit(self, seen, centres, r=None):
        """Twice the negative log-likelihood at its least, and where that is."""
        free = slice(0 if r is None else 1, None)

        def residuals(values):
            point = values if r is None else np.append(r, values)
            means = self.means(point)
            deviances = 2 * special.kl_div(seen, means).clip(0)
            return np.append(np.sign(means - seen) * deviances**0.5, (point - centres)[self.held])

        start = np.append(0.5, centres[1:])[free]
        best = optimize.least_squares(residuals, start, bounds=self.bounds[:, free], x_scale="jac")
        return 2 * best.cost, best.x if r is None else np.append(r, best.x)

    def limits(self, near):
        """The observed and the median limit on r, each sought near a guess."""
        _, null = self.fit(self.seen, self.start, 0)
        least, best = self.fit(self.seen, self.start)

        def root_q_asimov(r):
            return self.fit(self.means(null), null, r)[0] ** 0.5

        def log_cls(r):
            q, a = max(self.fit(self.seen, self.start, r)[0] - least, 0), root_q_asimov(r)
            z = 0 if r < best[0] else q**0.5 if q <= a**2 else (q + a**2) / (2 * a)
            return special.log_ndtr(-z) - special.log_ndtr(a - z) - np.log(0.05)

        return [
            optimize.newton(miss, guess, x1=0.98 * guess, rtol=5e-3)
            for miss, guess in zip((log_cls, lambda r: root_q_asimov(r) - 1.96), near, strict=True)
        ]


def combine_over_ours(card, spectrum, signal, **options):
    """Combine's observed and median limits, over bumpscope's."""
    exported = bs.export_combine(card, spectrum, signal, **options)
    ours = np.array([exported.observed, exported.expected[2]]) / exported.unit
    return Combine(card).limits(ours) / ours


@pytest.mark.parametrize(
    ("shape", "events", "mass"),
    [
        ("reference", 268_000, 220),
        ("reference", 268_000, 800),
        ("reference", 268_000, 1650),
        ("dijet", 1e8, 1100),
        ("threshold", 1e4, 400),
        ("threshold", 1e4, 1400),
        ("dijet, empty tail", 2e4, 3500),
    ],
)
def test_combine_finds_our_limits(tmp_path, shape, events, mass):
    spectrum = sample(SHAPES[shape].spectrum(events), 1)
    ratios = combine_over_ours(tmp_path / "c.txt", spectrum, bs.Gaussian(mass, SHAPES[shape].width))
    assert ratios == pytest.approx([1, 1], abs=0.025)


def test_a_well_measured_total_is_not_frozen_on_a_turn_on(tmp_path):
    card, spectrum, signal = tmp_path / "c.txt", bs.demo_spectrum(), bs.Gaussian(400, 0.04)
    assert combine_over_ours(card, spectrum, signal) == pytest.approx([1, 1], abs=0.025)
    right = Combine(card).limits([1, 1])
    card.write_text(card.read_text().replace("* autoMCStats -1 0 2\n", ""))
    assert Combine(card).limits(right)[1] < 0.9 * right[1]


def test_combine_agrees_with_systematics_on_two_channels(tmp_path):
    spectra = [sample(SHAPES["dijet"].spectrum(events), 0) for events in (2e5, 1e6)]
    options = {"background": bs.Dijet(3), "shares": [2, 1], "systematics": ALL}
    ratios = combine_over_ours(tmp_path / "c.txt", spectra, bs.Gaussian(2000, 0.05), **options)
    assert ratios == pytest.approx([1, 1], abs=0.025)


def test_a_datacard_carries_a_known_peak_a_template_and_a_veto(tmp_path):
    case = CASES["template and peak"]
    data, options = case.draw(1)
    ratios = combine_over_ours(tmp_path / "c.txt", data, case.signal, veto=(2500, 2700), **options)
    assert ratios == pytest.approx([1, 1], abs=0.01)


def test_combine_agrees_with_named_variations_and_a_control_region(tmp_path):
    case = replace(CASES["control region with leakage"], bins=12)
    (data, options), signal = case.draw(1), bs.Gaussian(case.mass, 0.07)
    jes = bs.Variation("jes", signal.changed(1.02), signal.changed(0.99), rate=(1.2, 0.9))
    systematics = bs.Systematics(variations=[jes, bs.Variation("tag", rate=(1.1, 0.8))])
    ratios = combine_over_ours(tmp_path / "c.txt", data, signal, systematics=systematics, **options)
    assert ratios == pytest.approx([1, 1], abs=0.025)


def test_a_card_replaces_its_own_shapes_and_no_other_file(tmp_path, data, truth):
    card, shapes = tmp_path / "c.txt", tmp_path / "c.shapes.root"
    for mass in (700, 800):
        bs.export_combine(card, data, bs.Gaussian(mass, 0.05), background=truth)
    with uproot.open(shapes) as file:
        signal = file["channel_1/signal"].values()
    assert np.average(data.centres, weights=signal) == pytest.approx(800)
    with pytest.raises(bs.InputError, match=r"would replace .*c\.shapes\.root"):
        bs.export_combine(tmp_path / "c.dat", data, bs.Gaussian(900, 0.05), background=truth)
    with uproot.recreate(shapes) as file:
        file["mine"] = np.histogram([1, 2])
    mine = shapes.read_bytes()
    with pytest.raises(bs.InputError, match="would replace"):
        bs.export_combine(card, data, bs.Gaussian(800, 0.05), background=truth)
    assert shapes.read_bytes() == mine


def test_two_cards_share_their_systematics_and_no_mode(tmp_path, data):
    systematics, names = bs.Systematics(0.03, spurious_signal=30), []
    for card in (tmp_path / "a.txt", tmp_path / "b.txt"):
        bs.export_combine(card, data, bs.Gaussian(800, 0.05), systematics=systematics)
        names.append(set(Combine(card).names))
    assert names[0] & names[1] == {"r", "luminosity"}
    assert not (tmp_path / "a.root").exists()  # text2workspace.py writes that.


def test_combine_finds_the_significance_of_the_export(tmp_path):
    signal, edges = bs.Gaussian(400, 0.04), bs.demo_spectrum().edges
    spectrum = bs.Spectrum(
        edges, np.rint(bs.demo_spectrum().values() + 3000 * signal.in_bins(edges))
    )
    exported, combine = (
        bs.export_combine(card := tmp_path / "c.txt", spectrum, signal),
        Combine(card),
    )
    q0 = (
        combine.fit(combine.seen, combine.start, 0)[0] - combine.fit(combine.seen, combine.start)[0]
    )
    found = bs.extract(spectrum, signal)
    assert exported.significance == pytest.approx(q0**0.5, abs=0.03)
    assert exported.significance == pytest.approx(found.events / found.error, abs=0.1)


@pytest.mark.parametrize("export", [bs.export_combine, bs.export_pyhf])
def test_a_shape_that_cannot_be_interpolated_is_refused(tmp_path, export):
    spectrum, loose = bs.demo_spectrum(), bs.Systematics(mass_scale=0.03)
    with pytest.raises(bs.InputError, match="'mass_scale', which would move"):
        export(tmp_path / "c.txt", spectrum, bs.Gaussian(600, 0.02), systematics=loose)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("error", [0.05, 0.1])
def test_a_resolution_error_on_a_turn_on_is_kept_or_refused(tmp_path, error):
    options = {"systematics": bs.Systematics(resolution=error)}
    try:
        ratios = combine_over_ours(
            tmp_path / "c.txt", bs.demo_spectrum(), bs.Gaussian(400, 0.04), **options
        )
    except bs.InputError as refusal:
        assert error > 0.05 and "interpolate" in str(refusal)  # noqa: PT017, PT018
    else:
        assert ratios == pytest.approx([1, 1], abs=0.03)
