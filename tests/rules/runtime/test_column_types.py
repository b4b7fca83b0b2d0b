import datetime
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest

from conjoin.rules import Feature
from conjoin.rules.runtime.column_types import infer_column_feature
from conjoin.rules.runtime.rows import as_table


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 2], Feature("x", "integer")),
        ([1.0, None], Feature("x", "real", optional=True)),
        ([Decimal("1.5"), Decimal("2.5")], Feature("x", "real")),
        ([datetime.date(2024, 1, 31), None], Feature("x", "date", optional=True)),
        ([True, False], Feature("x", "category", (True, False))),
        (["b", None, "a"], Feature("x", "category", ("b", "a"), optional=True)),
    ],
)
def test_infer_column_feature_is_independent_of_container(container, values, expected):
    assert infer_column_feature("x", as_table(container({"x": values})).get_column("x")) == expected


def test_infer_column_feature_keeps_order_of_ordered_dtype():
    levels = ("low", "mid", "high")
    frames = [
        pd.DataFrame({"x": pd.Categorical(["high", "low"], levels, ordered=True)}),
        pl.DataFrame({"x": pl.Series(["high", "low"], dtype=pl.Enum(levels))}),
    ]
    for frame in frames:
        assert infer_column_feature("x", as_table(frame).get_column("x")) == Feature("x", "ordered", levels)
