"""`search` on the public spectra in ../shared/data, with the resolution given and by default."""

from harness import DATA

import bumpscope as bs

WIDTHS = {
    "cms_open_zmumu": 0.02,
    "cms_open_4l": 0.03,
    "atlas_hgg_2012": 0.015,
    "cms_open_psi2s": 0.008,
    "lhcb_jpsip_pentaquark": 0.0012,
    "atlas_diphoton_750_3fb": 0.04,
    "atlas_diphoton_139fb": 0.01,
    "atlas_dijet_37fb": 0.05,
    "cms_dijet_36fb": 0.05,
    "cms_dijet_scouting_27fb": 0.07,
}


def described(found: bs.Search) -> str:
    return f"{found.mass:.4g} GeV, {found.local_z:.1f}σ, {found.significance.describe_p()}"


if __name__ == "__main__":
    print("| Spectrum | Width | With that width | By default |\n|---|--:|---|---|")
    for name, width in WIDTHS.items():
        spectrum = bs.read_spectrum(DATA / "spectra" / f"{name}.csv")
        cells = (described(bs.search(spectrum, each, rng=0)) for each in (width, None))
        print(f"| {name} | {width:.2%} | {' | '.join(cells)} |", flush=True)
