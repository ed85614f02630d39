"""A classifier, or the selection of a run, as an ONNX file."""

from bumpscope.errors import InputError
from bumpscope.io.atomic import atomic_path
from bumpscope.io.export.result import Export
from bumpscope.io.sources import PathName
from bumpscope.result import Result


def export_onnx(path: PathName, classifier: Result) -> Export:
    """Write a model that takes the features as they stand in the events, and gives the scores.

    The input `features` has a row for each event and a column for each of `classifier.features`.
    The outputs are `score` and `log_odds`. Given an `AnalysisRun` or its `Selection`, it writes the
    whole selection, which takes `selection.onnx_inputs(events)` and gives `score` and `category`.

    >>> import numpy as np
    >>> import bumpscope as bs
    >>> rng = np.random.default_rng(0)
    >>> labels = rng.random(2000) < 0.5
    >>> events = {"useful": rng.normal(labels), "noise": rng.normal(size=2000)}
    >>> classifier = bs.features.train(events, labels, network=bs.features.Network(16, 2, 50))
    >>> exported = bs.export_onnx("classifier.onnx", classifier)
    """
    if not hasattr(scoring := getattr(classifier, "selection", classifier), "as_onnx"):
        raise InputError(
            "expected a Classifier, from `train` or `rank --classifier`, or the result of a run; "
            f"got a {type(classifier).__name__}"
        )
    model = scoring.as_onnx()
    with atomic_path(path) as scratch:
        scratch.write_bytes(model.SerializeToString())
    return Export("ONNX", (str(path),), notes=(model.doc_string,))
