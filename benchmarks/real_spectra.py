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
    return f"{found.mass:.4g} GeV, {found.local_z:.1f}σ, {found.global_z:.1f}σ"


def listed(found: bs.Search) -> str:
    peaks = [each for each in (found, *found.others) if each is found or each.local_z > 5]
    smooth = max(each.smooth_global_z for each in peaks)
    masses = ", ".join(f"{each.mass:.4g} ({each.local_z:.0f}σ)" for each in peaks)
    return f"{masses} | {found.global_z:.1f} | {smooth:.1f}"


if __name__ == "__main__":
    print("| Spectrum | Width | With that width | By default |\n|---|--:|---|---|")
    for name, width in WIDTHS.items():
        spectrum = bs.read_spectrum(DATA / "spectra" / f"{name}.csv")
        cells = (described(bs.search(spectrum, each, rng=0)) for each in (width, None))
        print(f"| {name} | {width:.2%} | {' | '.join(cells)} |", flush=True)
    print("\n| Spectrum | Excesses in GeV | `global_z` | `smooth_global_z` |\n|---|---|--:|--:|")
    for path in sorted((DATA / "peaks").glob("*.csv")):
        if not path.stem.startswith("germanium"):
            found = bs.search(bs.read_spectrum(path), rng=0)
            print(f"| {path.stem} | {listed(found)} |", flush=True)
