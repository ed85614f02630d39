"""The default bins of a list of events against an unbinned fit: python benchmarks/unbinned.py.

Both fit a Gaussian of known width and an exponential to the same events, from 100 to 160. iminuit's
unbinned fit has every digit of the masses, also where the file rounds them.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from iminuit import Minuit
from scipy import stats

import bumpscope as bs

MASS, SLOPE = 125.03, bs.ExpPolynomial(1)
# Sigma / mass, the events of signal and background, and the settings of the reader.
CASES = {
    "1.2%, 20 on 100 events": (0.012, 20, 100, {}),
    "1.2%, 700 on 50,000 events": (0.012, 700, 50_000, {}),
    "0.2%, 12 on 100 events": (0.002, 12, 100, {}),
    "0.2%, 200 on 20,000 events": (0.002, 200, 20_000, {}),
    "0.03%, 80 on 20,000 events": (0.0003, 80, 20_000, {}),
    "The same, with the width given": (0.0003, 80, 20_000, {"width": 0.0003}),
    "0.2%, 200 on 20,000 events, rounded to 0.1": (0.002, 200, 20_000, {"decimals": 1}),
    "0.2%, 200 on 20,000 events, in 60 bins": (0.002, 200, 20_000, {"bins": 60}),
}


def unbinned(masses, width, signal):
    """The significance at the true mass, and the fitted mass with its MINOS error."""

    def cost(events, mass, rest, rate):
        peak = np.exp(-0.5 * ((masses / mass - 1) / width) ** 2) / (
            width * mass * (2 * np.pi) ** 0.5
        )
        falling = rate * np.exp(-rate * (masses - 100)) / -np.expm1(-60 * rate)
        return 2 * (events + rest - np.log((events * peak + rest * falling).clip(1e-300)).sum())

    fit = Minuit(cost, 0, MASS, len(masses), 1 / 30)
    fit.errors, fit.fixed["events", "mass"] = (
        (signal**0.5, width * 30, len(masses) ** 0.5, 1e-3),
        True,
    )
    null = fit.migrad().fval
    fit.values["events"], fit.fixed["events"] = signal, False
    z = (null - fit.migrad().fval) ** 0.5
    fit.fixed["mass"] = False
    ends = fit.migrad().minos("mass").merrors["mass"]
    return z, fit.values["mass"], (ends.upper - ends.lower) / 2


def compared(name, toys):
    """Binned over unbinned significance and mass error, and the masses' distance in errors."""
    width, signal, background, settings = CASES[name]
    settings, shape, rows = dict(settings), bs.Gaussian(MASS, width), []
    decimals = settings.pop("decimals", 12)
    with tempfile.TemporaryDirectory() as folder:
        for rng in map(np.random.default_rng, range(toys)):
            falling = stats.truncexpon(2, 100, 30).rvs(background, random_state=rng)
            masses = np.append(falling, rng.normal(MASS, width * MASS, signal))
            pd.DataFrame({"m": masses.round(decimals)}).to_parquet(
                path := Path(folder, "e.parquet")
            )
            spectrum = bs.histogram_events(path, "m", range=(100, 160), **settings)
            (peak,) = bs.measure(spectrum, shape, free="mass", background=SLOPE).peaks
            found = bs.extract(spectrum, shape, background=SLOPE, method="asymptotic")
            z, mass, error = unbinned(masses, width, signal)
            rows.append([found.local_z / z, peak.mass_error / error, (peak.mass - mass) / error])
    rows = np.array(rows)
    return *np.median(rows[:, :2], axis=0), np.sqrt(np.mean(rows[:, 2] ** 2))


if __name__ == "__main__":
    print("| Sigma / mass, and sample | Significance | Error of the mass | Shift of the mass |")
    print("|---|--:|--:|--:|")
    for name in CASES:
        z, error, shift = compared(name, int(sys.argv[1]) if sys.argv[1:] else 40)
        print(f"| {name} | {z:.3f} | {error:.3f} | {shift:.2f} |", flush=True)
