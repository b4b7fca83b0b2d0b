"""The constraint relation, read by its documented meaning and compared with `predict`."""

import json
import operator

import pandas as pd

from conjoin.formats import to_table
from conjoin.solver import join
from tests.support.conformance_models import MODELS, list_probe_samples
from tests.support.random_models import generate_model, list_grid_samples

TESTS_BY_SUFFIX = {
    "gt": operator.gt,
    "ge": operator.ge,
    "lt": operator.lt,
    "le": operator.le,
    "in": lambda value, json_list: value in json.loads(json_list),
    "not_in": lambda value, json_list: value not in json.loads(json_list),
    "recorded": lambda _, allowed: allowed,
}


def matches_row(case, row):
    for name, value in case.items():
        limits = {suffix: row.get(f"{name}_{suffix}") for suffix in TESTS_BY_SUFFIX}
        if value is None and not row.get(f"{name}_blank", True):
            return False
        if value is not None and not all(
            TESTS_BY_SUFFIX[suffix](value, limit) for suffix, limit in limits.items() if pd.notna(limit)
        ):
            return False
    return True


def assert_table_matches_predict(model, cases):
    rows = to_table(model).to_dict("records")
    for case, expected in zip(cases, model.predict(cases), strict=True):
        label = next((row.get("prediction") for row in rows if matches_row(case, row)), None)
        assert (None if pd.isna(label) else label) == expected


def test_to_table_first_matching_row_equals_predict():
    assert_table_matches_predict(MODELS["tree"], list_probe_samples())
    models = [generate_model(seed, kind) for seed in range(30) for kind in ("tree", "rules")]
    axis_parallel_models = [model for model in models if "also" not in to_table(model)]
    assert len(axis_parallel_models) > 20
    for model in axis_parallel_models:
        assert_table_matches_predict(model, list_grid_samples())


def test_to_table_lists_exceptions_before_their_rule():
    table = to_table(MODELS["rule_list_with_exceptions"])
    assert table["rule"].tolist()[:6] == ["1.1.1", "1.1", "1.2", "1", "2", "3"]
    assert table["age_ge"].tolist()[:4] == [60] * 4


def test_to_table_supports_joins_sums_and_inequalities():
    joined = join(MODELS["tree"], MODELS["one_against_one"])
    table = to_table(joined)
    assert len(table) == len(joined.rules())
    assert set(table["prediction_grade"]) == {1, 2, 3}
    assert to_table(MODELS["boosted_in_float32"])["adds_to_margin"].tolist()[:2] == [1.0, -2.0]
    assert "0.04" in to_table(MODELS["linear_over_blanks_and_categories"])["also"][0]
