"""Rank and construct the inputs of a classifier.

`rank` orders features by what each adds, `compare` sets rankings side by side, and `information`
shows what features share. `construct` builds a new one from `four_vectors`. `train` gives a
classifier, and `auc` and `asimov_z` judge a score. `symmetry` checks a detector for bias.
`Selector` and `Constructor` are estimators for scikit-learn.

These arguments mean the same wherever they occur.

- `table` is a pandas, polars or Arrow table, a dict of arrays, or a 2D array, and `columns` picks
  the features among its columns.
- `labels` and `weights` are arrays, or the names of columns. `signal_label` is the signal's label,
  if that is not 1, true, s or the like.
- `placeholders` are the numbers that stand for a missing value.
- `network` is a `Network`, which sets its size and its training.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
