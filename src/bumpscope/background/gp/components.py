"""The local components of a model, features and peaks, and their shapes on the bins.

A component is a record of the type `COMPONENT`, so that compiled code can read a list of them. It
lies at the position `place`, and `scale` is its extent as a difference of positions.

A feature adds `size` × curve(d) to the log density, with d = `facing` × (t - `place`) / `scale`.
Its size may drift along the curve, by the share `drift`, which is at least `least`.

A peak adds `size` events, and at least `least`. Its distribution function is Φ(h) at d sigmas from
its mass, and h = d for a Gaussian. With tails, h² = ln(1 + κ g²) / κ, where g is d stretched on one
side and shrunk on the other. Each side has its own κ, and falls as a Breit-Wigner does for κ = 1.
The logarithm of the shape then also varies as an RBF in asinh(d). `tails` has the coefficients of
all that. A peak with a `table` takes that distribution function in place of Φ(h), and keeps near
the scale `home_scale`.

A component with a `number` from 0 up was declared, and stays. A known resonance lay at `home`.
"""

from __future__ import annotations

import math
from enum import IntEnum
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import log_expit, log_ndtr, ndtr

from bumpscope.arrays import FloatArray, IntArray
from bumpscope.compiled import kernel, subroutine

if TYPE_CHECKING:
    from bumpscope.background.gp.bins import Counts


class Kind(IntEnum):
    """Those from `TURN_ON` to `THRESHOLD` empty the range behind them. A `JUMP` is a sharp step."""

    STEP = 0
    KINK = 1
    TURN_ON = 2
    LOGISTIC = 3
    THRESHOLD = 4
    JUMP = 5
    PEAK = 6
    TAILED = 7


#: The widths of the priors of a place, in scales, and of the logarithm of a scale.
SHIFT, STRETCH = 0.7, 0.33
# The same about a known resonance's declared values.
_KNOWN_SHIFT, _KNOWN_STRETCH = 1.5, 0.2
#: The drift that a feature starts with.
USUAL_DRIFT = 0.2
# The drift is an RBF of this length in asinh(d), by its first Taylor terms.
_DRIFT_LENGTH, _DRIFT_TERMS = 2.5, 6
# The usual κ on each side, which is higher on that of radiative tails, and the greatest.
_KAPPAS = 0.3, 0.15, 1.5
_SKEW = 0.1
# The place and the length in asinh(d), and the amplitude, of each ripple in a peak's shape. They
# grow out to three sigmas; any more, and tails would take the continuum. The short ones on the
# flanks are for a tail that sets in as abruptly as a Crystal Ball's.
_RIPPLES = np.array(
    sorted(
        [(u, 0.55, 0.04 + 0.08 * min(u * u, 3)) for u in 0.44 * np.arange(-7, 8)]
        + [(side * u, 0.25, 0.02) for side in (-1, 1) for u in (0.8, 1.05, 1.3, 1.55)]
    )
)
_STEPS_PER_UNIT = 50
#: Curves are tabulated at these distances, which are even in asinh(d).
DISTANCES = np.sinh(np.arange(-600, 601) / _STEPS_PER_UNIT)

COMPONENT = np.dtype(
    [(name, np.int64) for name in ("kind", "table", "number")]
    + [(name, float) for name in ("facing", "place", "scale", "size", "drift", "least")]
    + [("home", float), ("home_scale", float), ("tails", float, 3 + len(_RIPPLES))],
    align=True,
)
#: An array of records of the type `COMPONENT`. A model lists its peaks first.
Components = np.ndarray


def components(kind: Kind, place: FloatArray | float, **fields: np.ndarray | float) -> Components:
    """One for each `place`."""
    usual = {"kind": int(kind), "table": -1, "number": -1, "facing": 1, "size": 1}
    found = np.zeros(np.size(place), COMPONENT)
    for name, value in (usual | {"drift": USUAL_DRIFT, "place": place} | fields).items():
        found[name] = value
    return found


def changed(parts: Components, **fields: np.ndarray | float) -> Components:
    parts = parts.copy()
    for name, value in fields.items():
        parts[name] = value
    return parts


def joined(*lists: Components) -> Components:
    """With the peaks first."""
    # As bytes, since NumPy takes long to find that the records are alike.
    parts = np.frombuffer(b"".join(each.tobytes() for each in lists), COMPONENT)
    return parts.take(np.argsort(~are_peaks(parts), kind="stable"))


def without(parts: Components, *indices: int) -> Components:
    return parts.take([index for index in range(len(parts)) if index not in indices])


def are_peaks(parts: Components) -> np.ndarray:
    return parts["kind"] >= Kind.PEAK.value


def are_found(parts: Components) -> np.ndarray:
    """Marks the peaks that were not declared."""
    return are_peaks(parts) & (parts["number"] < 0)


def are_inner(parts: Components) -> np.ndarray:
    """Marks the steps and the kinks."""
    return (parts["kind"] <= Kind.KINK.value) | (parts["kind"] == Kind.JUMP.value)


def are_near(parts: Components, other: np.void, scales: float = 4) -> np.ndarray:
    return np.abs(parts["place"] - other["place"]) < scales * (parts["scale"] + other["scale"])


def are_like(parts: Components, other: np.void) -> np.ndarray:
    """Marks those from which a fit would end where it does from the `other`."""
    is_same = (parts["kind"] == other["kind"]) & (parts["facing"] == other["facing"])
    ratios = parts["scale"] / other["scale"]
    return is_same & are_near(parts, other, 0.5) & (ratios > 0.6) & (ratios < 1.7)


def name_of(feature: np.void) -> str:
    rising = "step", "kink", "turn-on", "turn-on", "threshold", "step"
    falling = "step", "kink", "cut-off", "cut-off", "end point", "step"
    return (rising if feature["facing"] > 0 else falling)[int(feature["kind"])]


def tabulated(values: FloatArray) -> FloatArray:
    """(points, 2): a curve at `DISTANCES`, and its change from one to the next."""
    slopes = np.gradient(values)
    slopes[2:-2] = (4 * slopes[2:-2] - (values[4:] - values[:-4]) / 4) / 3
    return np.column_stack([values, slopes])


def _feature_tables() -> FloatArray:
    def ramp(d: FloatArray) -> FloatArray:
        """A linear rise from 0, smeared by a Gaussian."""
        return d * ndtr(d) + np.exp(-d * d / 2) / math.sqrt(2 * math.pi)

    d, steep = DISTANCES, np.maximum(DISTANCES, -30)
    # The logistic curve is as steep as the error function.
    rises = log_ndtr(steep), log_expit(1.7 * d), np.log(ramp(steep))
    return np.array([tabulated(each) for each in (ndtr(d), ramp(d), *rises)])


#: The curves of the features, in the order of `Kind`. The tables of any peaks follow them.
FEATURE_TABLES = _feature_tables()


@subroutine
def empties(kind: int) -> bool:
    return Kind.TURN_ON <= kind <= Kind.THRESHOLD


@kernel
def first_coefficients(parts: Components) -> IntArray:
    """Where those of each component begin, and then those of the smooth part."""
    starts = np.zeros(len(parts) + 1, np.int64)
    for index in range(len(parts)):
        more = 0 if parts[index].kind == Kind.PEAK else _DRIFT_TERMS
        if parts[index].kind == Kind.TAILED:
            more = len(parts[index].tails)
        starts[index + 1] = starts[index] + 3 + more
    return starts


@subroutine
def _asinh(d: float) -> float:
    """The library's keeps digits near 0 that no table needs, and is three times slower."""
    return math.copysign(math.log(abs(d) + math.sqrt(1 + d * d)), d)


@subroutine
def _looked_up(tables: FloatArray, table: int, d: float, u: float) -> tuple[float, float]:
    """The curve and its slope at d, whose asinh is `u`, by Hermite's cubic."""
    last = tables.shape[1] - 1
    place = min(max(u * _STEPS_PER_UNIT + last / 2, 0.0), last - 1e-6)
    index, x = int(place), place - int(place)
    start, first = tables[table, index, 0], tables[table, index, 1]
    rise = tables[table, index + 1, 0] - start
    cubic = first + tables[table, index + 1, 1] - 2 * rise
    square = rise - first - cubic
    slope = (first + x * (2 * square + 3 * x * cubic)) * _STEPS_PER_UNIT / math.sqrt(1 + d * d)
    return start + x * (first + x * (square + x * cubic)), slope


@subroutine
def feature_columns(
    part: np.record, tables: FloatArray, positions: FloatArray, columns: FloatArray
) -> None:
    """Fill in its curve, and if there is room the changes of that, each with a unit prior.

    Those are the slopes in the place and in ln scale, and then the drifts.
    """
    size = abs(part.size)
    for point in range(len(positions)):
        d = part.facing * (positions[point] - part.place) / part.scale
        if part.kind <= Kind.KINK and d < -9:
            continue
        if part.kind == Kind.JUMP:
            # The cut may lie inside a bin, and the slope may change a little with it.
            curve, slope = (1.0 if d > 0 else 0.0), (-1.0 if 0 < d < 1 else 0.0)
            u, d = _asinh(d / 30) if len(columns) > 1 else 0.0, 0.0
        elif len(columns) == 1 and d > 9 and part.kind <= Kind.TURN_ON:
            curve, slope, u = (1.0, d, 0.0)[part.kind], 0.0, 0.0
        else:
            u = _asinh(d)
            curve, slope = _looked_up(tables, part.kind, d, u)
        columns[0, point] = size * curve
        if len(columns) > 1:
            columns[1, point] = -SHIFT * size * slope
            columns[2, point] = -STRETCH * size * slope * d
            u /= _DRIFT_LENGTH
            drift = size * curve * part.drift * math.exp(-u * u / 2)
            for term in range(_DRIFT_TERMS):
                drift *= u / math.sqrt(term + 1)
                columns[3 + term, point] = drift


@subroutine
def prior_widths(peak: np.record) -> tuple[float, float]:
    """Of its place and of the logarithm of its scale."""
    shift = _KNOWN_SHIFT * peak.home_scale if peak.number >= 0 else SHIFT * peak.scale
    return shift, _KNOWN_STRETCH if peak.home_scale else STRETCH


@subroutine
def peak_events(
    part: np.record,
    tables: FloatArray,
    stretches: FloatArray,
    events: FloatArray,
    slopes: FloatArray,
) -> None:
    """Fill in its `events` in each bin, and their `slopes` by as many coefficients as have room.

    Those are ln size, the place, ln scale and then `tails`, each with a unit prior. `stretches` are
    e^t at the edges. Both arrays start at 0.
    """
    nearest, (shift, stretch) = math.exp(-part.place), prior_widths(part)
    now, last, last_d = np.zeros(6), np.zeros(6), 0.0
    is_gaussian = part.kind == Kind.PEAK and part.table < 0
    for edge in range(len(stretches)):
        d = (stretches[edge] * nearest - 1) / part.scale
        if is_gaussian and edge and (d < -9 or last_d > 9):
            last_d = d
            continue
        density = _distribution(part, tables, d, now)
        now[1], now[2] = -density * (d + 1 / part.scale) * shift, -density * d * stretch
        # Above the mass `now[0]` is 1 less, so that far bins keep their digits.
        share = now[0] - last[0] + (1.0 if last_d < 0 <= d else 0.0)
        if edge and share:
            size = float(part.size)
            if part.kind == Kind.TAILED:
                size *= _rippled(part, (d + last_d) / 2, slopes, edge - 1)
            events[edge - 1] = share * size
            for row in range(len(slopes)):
                if 0 < row < 6:
                    slopes[row, edge - 1] = (now[row] - last[row]) * size
                else:
                    slopes[row, edge - 1] = share * size * (slopes[row, edge - 1] if row else 1.0)
        for row in range(6):
            last[row] = now[row]
        last_d = d


@subroutine
def _distribution(part: np.record, tables: FloatArray, d: float, found: FloatArray) -> float:
    """The density at d.

    `found` gets the distribution function, and from 3 on its slopes by the skew and by each κ.
    """
    if part.table >= 0:
        below, density = _looked_up(tables, part.table, d, _asinh(d))
        found[0] = below - (1.0 if d >= 0 else 0.0)
        return density
    h, slope, side, soft, kappa = d, 1.0, int(d > 0), 0.0, 0.0
    if part.kind == Kind.TAILED:
        soft, odds = d / math.sqrt(1 + d * d), _KAPPAS[2] / _KAPPAS[side] - 1
        kappa = _KAPPAS[2] / (1 + odds * math.exp(-part.tails[1 + side]))
        stretch = math.exp(_SKEW * part.tails[0] * soft)
        x = kappa * (d * stretch) ** 2 + 1e-12
        shrink = math.sqrt(math.log1p(x) / x)
        h, slope = d * stretch * shrink, stretch / ((1 + x) * shrink)
    density, found[0] = 0.0, 0.0
    if abs(h) < 9:
        density = math.exp(-h * h / 2) / math.sqrt(2 * math.pi)
        found[0] = math.erfc(abs(h) / math.sqrt(2)) / (2 if d < 0 else -2)
    if part.kind == Kind.TAILED:
        found[3], found[5 - side] = density * slope * d * _SKEW * soft, 0.0
        found[4 + side] = density * (slope * d - h) / 2 * (1 - kappa / _KAPPAS[2])
        slope *= 1 + _SKEW * part.tails[0] * soft / (1 + d * d)
    return density * slope


@subroutine
def _rippled(part: np.record, d: float, slopes: FloatArray, column: int) -> float:
    """The RBF's factor on the shape at d. `slopes` gets those of its logarithm."""
    u, exponent = _asinh(d), 0.0
    for index in range(len(_RIPPLES)):
        apart = ((u - _RIPPLES[index, 0]) / _RIPPLES[index, 1]) ** 2
        if apart < 12:
            slopes[6 + index, column] = _RIPPLES[index, 2] * math.exp(-apart)
            exponent += slopes[6 + index, column] * part.tails[3 + index]
    return math.exp(min(exponent, 20.0))


@kernel
def curves_of(
    bins: Counts, parts: Components, positions: FloatArray, stretches: FloatArray
) -> FloatArray:
    """Each feature's curve at `positions`, or each peak's events between `stretches`."""
    curves = np.zeros((len(parts), len(positions)))
    slopes = np.zeros((6 + len(_RIPPLES), len(positions)))
    for index in range(len(parts)):
        if parts[index].kind < Kind.PEAK:
            feature_columns(parts[index], bins.tables, positions, curves[index : index + 1])
        else:
            rows = len(slopes) if parts[index].kind == Kind.TAILED else 0
            peak_events(parts[index], bins.tables, stretches, curves[index], slopes[:rows])
    return curves
