import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bumpscope as bs
from bumpscope.features.inputs.bookkeeping import features_of

TABLE = {"x": [1.0, None, -999.0, np.inf, 5.0, 6.0], "n": [1, 2, 3, 4, 5, 6]}
LABELS = [1, 0, 1, 0, 1, 0]


@pytest.mark.parametrize(
    "convert",
    [dict, pd.DataFrame, pl.DataFrame, pa.table, lambda t: pd.DataFrame(t, dtype="Float64")],
)
def test_every_kind_of_table_and_of_gap_reads_alike(convert):
    sample = features_of(convert(TABLE), LABELS)
    assert sample.names == ("x", "n")
    np.testing.assert_array_equal(sample.values("x"), [1, np.nan, np.nan, np.nan, 5, 6])


def test_an_array_is_not_copied_and_gets_names():
    array = np.zeros((6, 2))
    sample = features_of(array, LABELS)
    assert sample.names == ("x0", "x1")
    assert np.shares_memory(sample.columns["x1"], array)


def test_a_placeholder_is_matched_in_the_precision_of_its_column():
    sample = features_of({"x": np.float32([-99.9, -999] * 3)}, LABELS, placeholders=[-99.9])
    np.testing.assert_array_equal(sample.values("x")[:2], [np.nan, -999])


@pytest.mark.parametrize(
    ("signal", "background"),
    [(1, 0), (1.0, -1.0), (True, False), ("s", "b"), (b"s", b"b"), ("Signal", "Background")],
)
def test_usual_labels(signal, background):
    labels = [signal, background] * 3
    for given_labels in (labels, pd.Series(labels), pa.array(labels)):
        assert features_of(TABLE, given_labels).truth.is_signal.tolist() == [True, False] * 3


def test_named_label_and_weight_columns_are_no_features():
    table = TABLE | {"process": ["H", "Z", "tt"] * 2, "w": [2.0] * 6}
    sample = features_of(table, "process", "w", signal_label="H")
    assert sample.names == ("x", "n")
    assert sample.truth.totals.tolist() == [8, 4]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"labels": [1] * 6}, "only one class"),
        ({"labels": [1, 2] * 3}, "signal_label"),
        ({"labels": [0, 1, np.nan] * 2}, "labels are missing"),
        ({"labels": [0, 1]}, "expected 6 labels"),
        ({"labels": "lable"}, "no column 'lable'"),
        ({"labels": [1, 0, 0, 0, 0, 0]}, "at least 3 signal"),
        ({"columns": ["x", "m_bb"]}, "no column 'm_bb'"),
        ({"keep": "y"}, "no column 'y'"),
        ({"table": {"x": list("abcdef")}}, "x .not one number for each event"),
        ({"table": {"x": [[1], [1, 2]] * 3}, "columns": "x"}, "column 'x' must hold one number"),
        ({"table": {"x": [1] * 6, "y": [1] * 5}}, "one length"),
        ({"table": {"x": [1] * 6}}, "nothing to rank"),
        ({"table": np.arange(6)}, "expected a table"),
        ({"table": pd.DataFrame(np.eye(6, 2), columns=["a", "a"])}, "more than once"),
        ({"weights": [1, np.nan] * 3}, "row 1"),
        ({"weights": [-1, 1] * 3}, "signal's weights must have a positive sum"),
        ({"table": TABLE | {"genWeight": [2] * 6}}, "seems to have weights .'genWeight'."),
        ({"method": "forest"}, "method must be one of"),
        ({"signal": 80}, "both signal and background"),
        ({"signal": 80, "background": 0}, "background must be a positive"),
        ({"signal": 80, "background": 10, "uncertainty": 10}, "fraction"),
        ({"max_features": 0}, "max_features"),
    ],
)
def test_bad_input_names_its_cause(changes, cause):
    with pytest.raises(bs.InputError, match=cause):
        bs.features.rank(**{"table": TABLE, "labels": LABELS} | changes)


@given(st.integers(3, 400), st.integers(3, 400), st.integers(0, 99))
def test_a_split_uses_each_event_once_and_both_classes_in_each_part(signal, background, seed):
    labels = np.arange(signal + background) < signal
    split = features_of({"x": labels}, labels).split(np.random.default_rng(seed))
    parts = split.train, split.validation, split.test
    assert sorted(np.concatenate(parts)) == list(range(len(labels)))
    assert all(0 < labels[rows].mean() < 1 for rows in parts)
