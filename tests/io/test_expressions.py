"""The language of cuts and columns."""

import awkward as ak
import numpy as np
import pytest

import bumpscope as bs
from bumpscope.expressions.columns import Jagged
from bumpscope.expressions.language import Expression


def evaluate(text):
    chunk = {
        "a": np.array([1, 2, 3], np.uint8),
        "jet.m [GeV]": np.ones(3),
        "kind": np.array(list("GTG")),
    }
    kinds = dict.fromkeys(chunk, "number") | {"kind": "text"}
    return Expression(text, kinds)(chunk).tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a > 1 & a < 3", [0, 1, 0]),
        ("!(a == 1) && (kind == 'G' || false)", [0, 0, 1]),
        ("1 < A <= 3", [0, 1, 1]),
        ("a not in (1, 3)", [0, 1, 0]),
        ("a - 2", [-1, 0, 1]),
        ("-a^2 + `jet.m [GeV]`", [0, -3, -8]),
        ("jet.m [GeV]", [1, 1, 1]),
        ("where(a > 1, max(a, 2.5), 0)", [0, 2.5, 3]),
        ("(a & 2) > 0", [0, 1, 1]),
        ("(a & (1 << 1 | 1)) == 3", [0, 0, 1]),
        ("a & 2 && !(a & 1)", [0, 1, 0]),
        ("(a >> 1) & 1 | a == 1", [1, 1, 1]),
        ("fabs(-a) + TMath::Abs(-1.5f) + std::acos(1)", [2.5, 3.5, 4.5]),
        ("round(a / 2)", [1, 1, 2]),
        ("9**9**9**9", [np.inf] * 3),
    ],
)
def test_expression(text, expected):
    assert evaluate(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os').getcwd()",
        "a.__class__",
        "open('x')",
        "[a for a in a]",
        "(lambda: 1)()",
        "kind * 99999999999",
        "a) + (a",
        "a & 2 > 0",
        "a & 0.5",
        "a > 1 & a",
        "a[0]",
        "sum(a)",
        "a in ()",
        "-" * 1900 + "a",
        "(" * 900 + "a" + ")" * 900,
        "a+" * 2000 + "a",
        "a\0",
    ],
    ids=lambda text: text[:12],
)
def test_anything_else_is_refused(text):
    with pytest.raises(bs.InputError):
        evaluate(text)


RNG = np.random.default_rng(0)
COUNTS = RNG.poisson(2, 300)
JETS = {
    "pt": RNG.exponential(40, COUNTS.sum()),
    "eta": RNG.normal(0, 2, COUNTS.sum()),
    "phi": RNG.uniform(-np.pi, np.pi, COUNTS.sum()),
    "id": RNG.integers(0, 8, COUNTS.sum()),
}
MET = RNG.exponential(40, 300)
PT, ETA, PHI, ID = (ak.unflatten(each, COUNTS) for each in JETS.values())


def on_jets(text):
    chunk = {name: Jagged(COUNTS, each) for name, each in JETS.items()}
    chunk["muon"] = Jagged(COUNTS[::-1], JETS["pt"])
    return Expression(text, dict.fromkeys(chunk, "list") | {"met": "number"})(chunk | {"met": MET})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sum(pt > 30) >= 2", ak.sum(PT > 30, -1) >= 2),
        ("pt[eta > 0.8][0]", ak.firsts(PT[ETA > 0.8])),
        ("pt[eta > 0.8][-1]", ak.firsts(PT[ETA > 0.8][:, ::-1])),
        ("Sum(pt[abs(eta) < 2 && pt > met])", ak.sum(PT[(abs(ETA) < 2) & (PT > MET)], -1)),
        ("pt[id & 4].size()", ak.num(PT[ID & 4 > 0])),
        ("Sum$((id & 2) > 0 & !(pt < 20))", ak.sum((ID & 2 > 0) & (PT >= 20), -1)),
        ("ROOT::VecOps::Max(pt * cosh(eta))", ak.max(PT * np.cosh(ETA), -1)),
        ("eta[ArgMax(pt)]", ak.firsts(ETA[ak.argmax(PT, -1, keepdims=True)])),
        ("Any(pt > 90) || All(eta > 0)", ak.any(PT > 90, -1) | ak.all(ETA > 0, -1)),
        ("mean(where(id in (1, 2), pt, 0))", ak.mean(PT * ((ID == 1) | (ID == 2)), axis=-1)),
        ("cos(DeltaPhi(phi.at(0), 3))", np.cos(ak.firsts(PHI) - 3)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_lists_agree_with_awkward(text, expected):
    np.testing.assert_allclose(on_jets(text), np.array(expected.tolist(), float))


def test_the_mass_of_two_massless_jets():
    closed = "sqrt(2 * pt[0] * pt[1] * (cosh(eta[0] - eta[1]) - cos(phi[0] - phi[1])))"
    summed = on_jets("InvariantMass(pt, eta, phi, 0 * pt)")
    np.testing.assert_allclose(summed[COUNTS == 2], on_jets(closed)[COUNTS == 2])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("pt > 30", r"pt\[0\].*any\(\)"),
        ("sum(pt[muon > 3])", "different lengths"),
        ("sum(pt[id])", "needs a comparison"),
        ("pt[met]", "whole number"),
        ("pt[met > 3]", "whole number"),
        ("met > 3 ? 1 : 0", "where"),
    ],
)
def test_a_slip_with_lists_is_named(text, cause):
    with pytest.raises(bs.InputError, match=cause):
        on_jets(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x > 0.3", [1, 1, 0]),
        ("x > 0.3f", [0, 1, 0]),
        ("x >= 0.7", [0, 0, 0]),
        ("x == .7f", [0, 1, 0]),
        ("charge % 2", [-1, 1, 0]),
        ("event % 2 == 1", [1, 0, 1]),
        ("event % 10ULL", [3, 4, 5]),
        ("event == 18446744073709551615", [0, 0, 1]),
        ("Mean(pt)", [0, 3, 5]),
        ("ArgMax(pt)", [0, 1, 0]),
    ],
)
def test_a_selection_from_rdataframe_keeps_roots_events(text, expected):
    chunk = {
        "x": np.array([0.3, 0.7, 0.1], np.float32),
        "charge": np.array([-3, 3, -4], np.int32),
        "event": np.array([2**53 + 1, 2**53 + 2, 2**64 - 1], np.uint64),
        "pt": Jagged(np.array([0, 2, 1]), np.array([2.0, 4.0, 5.0])),
    }
    kinds = dict.fromkeys(chunk, "number") | {"pt": "list"}
    assert Expression(text, kinds)(chunk).tolist() == expected
