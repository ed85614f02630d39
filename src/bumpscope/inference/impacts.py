"""The choices and the freedom of a background, as other analyses whose results give their impacts.

None is tuned again: each is the tuned model with other modes, or on fewer bins.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bumpscope.background.continuum import Continuum
from bumpscope.background.gp.components import Components, are_near, name_of
from bumpscope.background.gp.continuum import ProcessContinuum
from bumpscope.inference.analysis import Analysis
from bumpscope.inference.notes import channel_labels

# The share of the bins that is left out at one end of the range.
_TRIMMED = 0.1


def alternatives(analysis: Analysis) -> Iterator[tuple[str, list[Analysis]]]:
    """Each source's name, and two analyses for a choice, or one in which the source is known.

    An envelope has none, since it profiles the choice of its models.
    """
    model, *others = analysis.models
    if others:
        return
    freed = analysis.freed_models[0].continua

    def changed(continua: dict[int, Continuum], **more: Any) -> Analysis:
        each = tuple(continua.get(at, own).held() for at, own in enumerate(freed))
        return replace(analysis, tuned=[replace(model, continua=each)], **more)

    processes = {at: c for at, c in enumerate(model.continua) if isinstance(c, ProcessContinuum)}
    if tuned := {at: c for at, c in processes.items() if c.modes.tuning.selection.ladder}:
        rungs = ({at: _on_rung(c, step) for at, c in tuned.items()} for step in (1, -1))
        yield "RBF length", list(map(changed, rungs))
    labels = channel_labels(len(freed), analysis.spectra.names)
    for at, process in processes.items():
        tuning, label = process.modes.tuning, labels[at] and f"{labels[at]}: "
        own, likely = tuning.features, tuning.rival_features
        for number, feature in enumerate(own):
            mass = tuning.final.bins.quadrature.in_masses(feature["place"], feature["scale"])[0]
            # Its rivals stand for its other forms, so they are known with it.
            is_rival = (np.arange(len(likely)) >= len(own)) & are_near(likely, feature, 2)
            rest = likely[~is_rival & (np.arange(len(likely)) != number)]
            yield f"{label}{name_of(feature)} at {mass:.4g}", [changed({at: _with(process, rest)})]
    if processes:
        contested = {at: c for at, c in processes.items() if len(c.modes.tuning.rival_features)}
        alone = {at: c.freed(c.modes.free(c.modes.tuning.features)) for at, c in contested.items()}
        yield "rivals", [changed(alone)]
    trimmed = []
    for is_high in (False, True):
        spectra = analysis.spectra.replaced(
            each.veto(*np.quantile(each.edges, [1 - _TRIMMED, 1] if is_high else [0, _TRIMMED]))
            for each in analysis.spectra
        )
        fewer = {at: replace(c, used=c.used & spectra[at].usable) for at, c in enumerate(freed)}
        trimmed.append(changed(fewer, spectra=spectra))
    yield "range", trimmed


def _on_rung(process: ProcessContinuum, step: int) -> Continuum:
    """With the next shorter RBF that tuning had, or the next longer."""
    tuning = process.modes.tuning
    kernel = min(max(tuning.best.kernel + step, 0), len(tuning.selection.kernels) - 1)
    other = replace(tuning, best=replace(tuning.best, kernel=kernel))
    return process.freed(replace(process.modes, tuning=other).free())


def _with(process: ProcessContinuum, features: Components) -> Continuum:
    """With only these features free. The others keep their fitted shapes."""
    fitted = (process.control.plain if process.control else process).truth.clip(1e-80)
    return process.freed(replace(process.modes.free(features), offset=np.log(fitted)))
