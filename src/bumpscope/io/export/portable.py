"""The likelihood as templates with unit Gaussian constraints, which other programs can hold."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bumpscope.arrays import BoolArray, FloatArray, IntArray
from bumpscope.data.masks import Mask
from bumpscope.errors import InputError
from bumpscope.hypotheses.signal_input import Shares
from bumpscope.inference.analysis import Analysis
from bumpscope.inference.backgrounds import Branch, Envelope
from bumpscope.inference.cls import BANDS, expected_limits, observed_limits
from bumpscope.inference.estimates import local_z
from bumpscope.inference.interpolation import Sample
from bumpscope.inference.method import needs_exact
from bumpscope.inference.null_model import whitening
from bumpscope.inference.profile import Profile
from bumpscope.inference.signal_model import SignalModel
from bumpscope.inference.systematics import Systematics
from bumpscope.inference.variations import Variation
from bumpscope.inputs import Backgrounds, Histograms, Known, Shape
from bumpscope.io.export.result import Export
from bumpscope.likelihood.basis import Basis
from bumpscope.likelihood.poisson import Likelihood
from bumpscope.names import listing

# Other programs' minimisers need priors of finite width. Each gains this share of the data's
# information, which takes about 0.1% from the yield's error.
_NARROWING = 0.005
# A mode is dropped if the data have less than this share of the information about it.
_UNSEEN = 1e-3
# The signal strength may range up to this multiple of its greatest limit.
_HEADROOM = 2
# A mode may range this many of its errors beyond where the signal can push it.
_BOUND = 6
# The relative change of the background up to which a sum can stand in for a product.
_LINEAR = 0.1
# The most that other programs may move a limit, by having each varied shape at ±1σ alone.
_TOLERANCE = 0.03


@dataclass(frozen=True, eq=False)
class Modes:
    """The fitted background is multiplied by exp(α · `exponents`), with `exponents` (modes, bins).

    Each α has a unit Gaussian constraint about its entry of `centres`. That is the prior, which
    knows nothing of the data. The data measure α to `spreads`, and no fit takes it past `reaches`.
    In the bins marked `is_linear` the first order in α is enough.
    """

    exponents: FloatArray
    centres: FloatArray
    spreads: FloatArray
    reaches: FloatArray
    is_linear: BoolArray

    @property
    def names(self) -> list[str]:
        return [f"background_{number:02}" for number in range(1, len(self.centres) + 1)]

    def likelihood(self, background: FloatArray, inverse_weights: FloatArray) -> Likelihood:
        origin, ones = -self.centres @ self.exponents, np.ones(len(self.centres))
        offset = np.log(background) - origin
        basis = Basis(offset, self.exponents.T, ones, tangent=self.is_linear, origin=origin)
        return Likelihood(basis, inverse_weights, -self.centres, background)


@dataclass(frozen=True, eq=False)
class Portable:
    """Every array is in effective entries, and `channels` lists the bins in use of each.

    A signal strength of 1 is a yield of `export.unit` events, and `highest` bounds it. `spurious`
    signals have unit Gaussian factors, and peaks at other masses are part of `background`.
    The two samples' parameters are the signal strength and then those with these `names`.
    With a control region, all is as the likelihood of `branch` sees it.
    `export` is the result, which still lacks its program and its files.
    """

    channels: list[IntArray]
    data: FloatArray
    background: Sample
    modes: Modes
    signal: Sample
    spurious: dict[str, FloatArray]
    names: list[str]
    branch: Branch
    highest: float
    export: Export


def portable(
    spectrum: Histograms,
    signal: Shape,
    background: Backgrounds,
    systematics: Systematics | None,
    shares: Shares,
    known: Known = None,
    veto: Mask = None,
) -> Portable:
    if isinstance(background, Envelope):
        raise InputError("an Envelope cannot be exported; export each of its models")
    analysis = Analysis.of(
        spectrum, [signal], background, shares, systematics, known=known, veto=veto
    )
    whole, measured, profile = analysis.only_signal()
    inverse = profile.inverse_weights
    ours = _limits(profile, analysis.hidden[0])
    model, shaped = _interpolated(analysis, systematics)
    observed, expected = None if analysis.hidden[0] else float(ours[-1]), ours[: len(BANDS)]
    names, (modes, held_back) = list(model.names), _modes(profile, ours.max())
    varied = _background(profile, held_back)
    if shaped:
        branch = replace(whole.best, likelihood=modes.likelihood(varied.nominal[0], inverse))
        written = replace(profile, branches=[branch], model=replace(model, background=varied))
        if not np.allclose(_limits(written, analysis.hidden[0]), ours, rtol=_TOLERANCE):
            raise InputError(
                f"pyhf and Combine interpolate the signal's shape from ±1σ of {listing(shaped)}, "
                f"which would move this signal's limits by over {_TOLERANCE:.0%}; export it "
                "without that uncertainty, or take its limits from bumpscope's `limits`"
            )
    unit = float(f"{expected[2]:.0e}")
    notes = analysis.notes(whole)
    if analysis.blinded.any():
        notes.append("blinded bins hold the fitted background in place of data")
    for form in (each.form for each in whole.best.tuned.continua if each.control):
        notes.append(
            "the data and the background are scaled up to carry the template's errors"
            if getattr(form, "control", None) is None
            else "the two regions have their exact likelihood here, whose limits are a few per "
            "cent stronger where the signal is over a tenth of the background"
        )
    if needs_exact(profile, "auto")[0]:
        notes.append("the counts are too low for asymptotic formulae, so limits uses exact sums")
    goodness, unique = analysis.goodness(measured, analysis.hidden[0]), tuple(dict.fromkeys(notes))
    z = None if observed is None else float(local_z(profile, np.zeros(1, bool))[0])
    return Portable(
        channels=[np.flatnonzero(inverse[bins]) + bins.start for bins in whole.best.tuned.bins],
        data=profile.values[0] * inverse,
        background=varied.scaled(inverse),
        modes=modes,
        signal=model.sample.scaled(unit * inverse),
        spurious={names[at - 1]: each[0] * inverse for at, each in profile.model.spurious.items()},
        names=names,
        branch=profile.branches[0],
        highest=float(f"{_HEADROOM * ours.max() / unit:.2g}"),
        export=Export("", (), unit, observed, expected, unique, goodness, z),
    )


def _interpolated(analysis: Analysis, given: Systematics | None) -> tuple[SignalModel, list[str]]:
    """With any mass scale and resolution as variations at ±1σ, and the names of those."""
    (shapes,), model, added = analysis.signals, analysis.model, []
    for name, logs in zip(model.names, model.logs[:, 0, 1:].transpose(1, 2, 0), strict=True):
        sides = (zip(shapes, each, strict=True) for each in np.exp([logs, -logs]).tolist())
        up, down = ([[shape.changed(*factors) for shape, factors in side]] for side in sides)
        added += [Variation(name, up, down)] if logs.any() else []
    given = replace(given or Systematics(), variations=[*analysis.variations, *added])
    model = SignalModel.of(analysis.signals, analysis.spectra, analysis.channels, given)
    errors = model.errors * np.reshape([1, 1, 0, 0, 1], (-1, 1, 1, 1))
    return replace(model, errors=errors), [each.name for each in added]


def _limits(profile: Profile, is_hidden: bool) -> FloatArray:
    """The asymptotic ones at 95%: those expected, and then any that is observed."""
    options = np.zeros(1, bool), 0.95, profile.rows
    observed = np.empty(0) if is_hidden else observed_limits(profile, *options)
    return np.append(expected_limits(profile.asimov, *options), observed)


def _modes(profile: Profile, limit: float) -> tuple[Modes, FloatArray]:
    """Worked out in units of the background's own errors, with a signal of up to `limit`.

    Also gives the relative changes (modes, bins) that the narrowed priors hold back.
    """
    likelihood, null = profile.branches[0].likelihood, profile.null
    basis, background, signal = likelihood.basis, null.background[0], profile.model.nominal[0]
    root = whitening(likelihood.curvature(null.background, null.expected)[0])
    changes = (basis.functions @ root).T * basis.slope(background) / background
    scaled = signal * profile.inverse_weights / null.expected[0]
    mimic = changes @ (scaled * background)
    absorbed = mimic @ mimic + 1e-300
    left = np.clip(scaled @ signal / absorbed - 1, 1e-4, 1)
    # Only the direction that mimics the signal bears on the yield, so it is narrowed the least.
    narrowing = np.eye(len(mimic)) - (1 - left / 2) * np.outer(mimic, mimic) / absorbed
    prior = (root.T * basis.precision) @ root
    precisions, rotation = np.linalg.eigh(prior + _NARROWING * narrowing)
    seen = precisions < 1 + _NARROWING - _UNSEEN * left
    spreads, axes = np.sqrt(precisions[seen]), rotation[:, seen].T
    # A narrowed prior moves closer, so that it pulls on the fit as hard as before.
    force = (null.columns[0, : basis.rank] * basis.precision) @ root
    is_known = np.linalg.norm(changes, axis=0) < _LINEAR
    is_known &= limit * np.abs(mimic @ changes) < _LINEAR * left
    held_back = np.sqrt((1 - np.vecdot(axes @ prior, axes) / spreads**2).clip(0))
    modes = Modes(
        exponents=axes @ changes / spreads[:, None],
        centres=-axes @ force / spreads,
        spreads=spreads,
        reaches=spreads * (_BOUND + _HEADROOM * limit * np.abs(axes @ mimic)),
        is_linear=is_known | basis.marked,
    )
    return modes, held_back[:, None] * axes @ changes


def _background(profile: Profile, held_back: FloatArray) -> Sample:
    """A variation loses the part that free modes would absorb, since narrowed ones cannot."""
    inverse, null, own = profile.inverse_weights, profile.null, profile.model.sample
    if not (varied := profile.model.background):
        return Sample(null.background, own.sizes, own.rates**0, {})
    absorbed = {
        column: each * inverse @ held_back.T @ held_back * null.background
        for column, each in varied.changes.items()
    }
    fitted = Sample(null.background, own.sizes, own.rates**0, absorbed)
    left = {column: each - absorbed[column] for column, each in varied.changes.items()}
    return replace(varied, nominal=fitted(profile.which, null.parameters)[0], changes=left)
