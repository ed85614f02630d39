"""A classifier as an ONNX file."""

import numpy as np

from bumpscope.errors import InputError
from bumpscope.features.models.classifier import Classifier
from bumpscope.io.atomic import atomic_path
from bumpscope.io.export.result import Export
from bumpscope.io.sources import PathName
from bumpscope.result import Result


def export_onnx(path: PathName, classifier: Result) -> Export:
    """Write a model that takes the features as they stand in the events, and gives the scores.

    The input `features` has a row for each event and a column for each of `classifier.features`.
    The outputs are `score` and `log_odds`.

    >>> import numpy as np
    >>> import bumpscope as bs
    >>> rng = np.random.default_rng(0)
    >>> labels = rng.random(2000) < 0.5
    >>> events = {"useful": rng.normal(labels), "noise": rng.normal(size=2000)}
    >>> classifier = bs.features.train(events, labels, network=bs.features.Network(16, 2, 50))
    >>> exported = bs.export_onnx("classifier.onnx", classifier)
    """
    from bumpscope.features.models.onnx_graph import input_type, onnx_model

    if not isinstance(classifier, Classifier):
        raise InputError(
            "expected a Classifier, from `train` or `rank --classifier`; "
            f"got a {type(classifier).__name__}"
        )
    model = onnx_model(classifier.scorer)
    with atomic_path(path) as scratch:
        scratch.write_bytes(model.SerializeToString())
    precision = np.dtype(input_type(classifier.scorer.scaling)).name
    note = (
        f"The input 'features' takes unscaled {precision} values, with a row for each event and "
        f"the columns {', '.join(classifier.features)}. The outputs are 'score' and 'log_odds'."
    )
    return Export("ONNX", (str(path),), notes=(note,))
