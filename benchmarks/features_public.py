"""The results on public data that docs/features.md reports.

python features_public.py [ranking] [construction] [symmetry]
"""

import sys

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


def symmetry() -> None:
    for name in ("cms_z_dilepton", "tautau_pythia"):
        pair = sum(bs.features.four_vectors(read(name), ["l1", "l2"]).values())
        for axis in ("py", "pz"):
            check = bs.features.symmetry(pair.px, getattr(pair, axis), names=("px", axis))
            print(name, check, flush=True)


if __name__ == "__main__":
    for study in (ranking, construction, symmetry):
        if study.__name__ in (sys.argv[1:] or [study.__name__]):
            study()
