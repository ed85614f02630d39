"""The results on public data of docs/validation/features.md and second-paper.md.

python features_public.py [ranking] [construction] [resolution] [symmetry]
"""

import sys

import numpy as np
import pandas as pd
from harness import DATA

import bumpscope as bs


def read(name: str) -> pd.DataFrame:
    return pd.read_parquet(DATA / "events" / f"{name}.parquet")


def ranking() -> None:
    """With the paper's yields."""
    for name, signal in (("susy_uci", 40), ("higgs_uci", 80)):
        rankings = [
            bs.features.rank(read(name), "label", method=method, signal=signal, background=1000)
            for method in ("masked", "bottleneck", "bdt")
        ]
        print(bs.features.compare(*rankings), flush=True)


def construction() -> None:
    mixed = read("tautau_pythia")
    single = mixed[mixed.parent_mass < 130]
    for events, settings in (
        (single, {"form": "quadratic"}),
        (single, {"form": "quadratic", "objective": "cross_entropy", "compare": False}),
        (single, {"missing": "met"}),
        (mixed, {"form": "quadratic", "masses": "parent_mass", "compare": False}),
        (mixed, {"missing": "met", "masses": "parent_mass"}),
    ):
        print(bs.features.construct(events, "label", ["l1", "l2"], **settings), flush=True)


def smeared(events: pd.DataFrame, sigma: float) -> pd.DataFrame:
    """With Gaussian noise of `sigma` GeV on each component of the missing momentum."""
    noise = np.random.default_rng(1).normal(0, sigma, (2, len(events)))
    return events.assign(met_px=events.met_px + noise[0], met_py=events.met_py + noise[1])


def resolution() -> None:
    """How much of the search's AUC it owes to the sample's exact missing momentum."""
    events = read("tautau_pythia").query("parent_mass < 130")
    exact = bs.features.construct(events, "label", ["l1", "l2"], "met")
    print("| Missing momentum | The formula of the exact sample | A new search |")
    for sigma in (0, 5, 15):
        blurred = smeared(events, sigma)
        carried = bs.features.auc(exact.transform(blurred), events.label).value
        found = bs.features.construct(blurred, "label", ["l1", "l2"], "met")
        print(f"| Smeared by {sigma} GeV | {carried:.3f} | {found.auc:.3f} |", flush=True)
    print(f"| Not used | | {bs.features.construct(events, 'label', ['l1', 'l2']).auc:.3f} |")


def symmetry() -> None:
    for name in ("cms_z_dilepton", "tautau_pythia"):
        pair = sum(bs.features.four_vectors(read(name), ["l1", "l2"]).values())
        for axis in ("py", "pz"):
            check = bs.features.symmetry(pair.px, getattr(pair, axis), names=("px", axis))
            print(name, check, flush=True)


if __name__ == "__main__":
    for study in (ranking, construction, resolution, symmetry):
        if study.__name__ in (sys.argv[1:] or [study.__name__]):
            study()
