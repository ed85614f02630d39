import numpy as np
import pandas as pd
import pytest
import vector

import bumpscope as bs

D0, KAON, PION = 1864.84, 493.677, 139.570


@pytest.fixture(scope="module")
def decays():
    """D⁰ → Kπ in flight, in MeV, made with the library `vector`."""
    rng = np.random.default_rng(0)
    momentum = np.sqrt((D0**2 - (KAON + PION) ** 2) * (D0**2 - (KAON - PION) ** 2)) / (2 * D0)
    direction = rng.normal(size=(3, 200))
    direction *= momentum / np.linalg.norm(direction, axis=0)

    def moving(momenta, mass):
        parts = dict(zip(("px", "py", "pz"), momenta, strict=True))
        return vector.array(parts | {"mass": np.full(200, mass)})

    parent = moving(rng.normal(0, 3000, (3, 200)), D0)
    kaon, pion = moving(direction, KAON), moving(-direction, PION)
    return kaon.boost_p4(parent), pion.boost_p4(parent)


def table_of(decays, names, spelling, parts):
    return {
        spelling.format(name=name, part=written): getattr(particle, part)
        for name, particle in zip(names, decays, strict=True)
        for written, part in parts.items()
    }


LHCB = {"PX": "px", "PY": "py", "PZ": "pz"}
POLAR = {"pt": "pt", "eta": "eta", "phi": "phi"}


@pytest.mark.parametrize(
    ("names", "spelling", "parts"),
    [
        (["K", "pi"], "{name}_{part}", LHCB | {"PE": "E", "P": "p"}),
        (["K", "pi"], "{name}_{part}", LHCB | {"M": "mass"}),
        (["K", "pi"], "{name}.{part}", POLAR | {"energy": "E"}),
        (["h1", "h2"], "{name}{part}", {"Pt": "pt", "Eta": "eta", "Phi": "phi", "Mass": "mass"}),
        (["1", "2"], "{part}{name}", POLAR | {"E": "E", "px": "px", "py": "py", "pz": "pz"}),
        (["1", "2"], "{part}_{name}", POLAR | {"m": "mass"}),
    ],
)
def test_every_spelling_gives_the_mass_of_the_parent(decays, names, spelling, parts):
    vectors = bs.features.four_vectors(table_of(decays, names, spelling, parts), names)
    assert sum(vectors.values()).mass == pytest.approx(D0)


@pytest.mark.parametrize("written", ["TRUEP_E", "MM", "corrEnergy", "softdropmass"])
def test_an_object_that_may_have_a_mass_is_not_taken_as_massless(decays, written):
    table = table_of(decays, ["K", "pi"], "{name}_{part}", LHCB | {written: "E"})
    with pytest.raises(bs.InputError, match=f"'K_{written}' may be one; add a column K_e"):
        bs.features.four_vectors(table, ["K", "pi"])
    stated = table | {"K_mass": np.full(200, KAON), "pi_mass": np.full(200, PION)}
    assert sum(bs.features.four_vectors(stated, ["K", "pi"]).values()).mass == pytest.approx(D0)


def test_the_mass_of_a_pair_is_not_that_of_its_first_object(decays):
    table = table_of(decays, ["a", "b"], "{name}_{part}", POLAR | {"mva": "eta"})
    first = bs.features.four_vectors(table | {"a_b_mass": np.full(200, D0)}, "a")["a"]
    assert first.e == pytest.approx(decays[0].p)


def test_a_wrong_name_is_answered_with_the_objects_of_the_table(decays):
    table = table_of(decays, ["1", "2"], "{part}{name}", POLAR) | {"MET": [], "phiMET": []}
    with pytest.raises(bs.InputError, match=r"the table's objects are '1', '2', 'MET'$"):
        bs.features.four_vectors(table, "l1")


def test_cms_open_data_give_their_published_mass(shared_data):
    events = pd.read_csv(shared_data / "formats" / "cms_opendata_peakdata6.csv")
    mass = sum(bs.features.four_vectors(events, ["1", "2"]).values()).mass
    assert np.median(np.abs(mass - events.M)) < 1e-3
