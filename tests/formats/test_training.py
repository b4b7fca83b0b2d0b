import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from conjoin.formats.training import infer_features, infer_target
from conjoin.rules import ConjoinError


def get_kinds(features):
    return {feature.name: (feature.kind, feature.categories, feature.optional) for feature in features.values()}


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_infer_features_is_independent_of_container(frame):
    rows = frame(
        {
            "count": [1, 2, None] * 4,
            "dose": [0.5, 1.0, 2.0] * 4,
            "sex": ["m"] * 5 + ["f"] * 5 + ["rare", None],
            "smokes": [True] + [False] * 11,
            "seen": [datetime.date(2024, 1, day) for day in range(1, 13)],
            "code": [3.0, 7.0] * 6,
        }
    )
    assert get_kinds(infer_features(rows, categorical=["code"])) == {
        "count": ("integer", (), True),
        "dose": ("real", (), False),
        "sex": ("category", ("f", "m"), True),
        "smokes": ("category", (False, True), False),
        "seen": ("date", (), False),
        "code": ("category", (3, 7), False),
    }


def test_infer_features_keeps_ordered_levels_and_drops_rare_categories():
    cells = ["high"] * 5 + ["low"]
    rows = pd.DataFrame({"a": pd.Categorical(cells, ["low", "mid", "high"], ordered=True), "b": pd.Categorical(cells)})
    assert get_kinds(infer_features(rows)) == {
        "a": ("ordered", ("low", "mid", "high"), False),
        "b": ("category", ("high",), False),
    }


def test_infer_features_applies_dictionary():
    dictionary = {
        "columns": {
            "chol": {"aliases": ["Cholesterol"], "missing": [0], "type": "real"},
            "sex": {"categories": ["f", "m"], "recode": {"0": "f", "1": "m"}},
            "patient": {"type": "id"},
        }
    }
    rows = pd.DataFrame({"Cholesterol": [0, 200, 210], "sex": [1, 1, 0], "patient": [7, 8, 9]})
    assert get_kinds(infer_features(rows, dictionary)) == {
        "chol": ("real", (), True),
        "sex": ("category", ("f", "m"), False),
    }


def test_infer_features_types_object_array_by_column():
    rows = np.array([[1.5, "a"]] * 5, object)
    assert get_kinds(infer_features(rows)) == {"x0": ("real", (), False), "x1": ("category", ("a",), False)}


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (pd.DataFrame({"chol": [*map(str, range(200, 230)), "?"]}), {}, r"'chol' contains numbers, but also '\?'"),
        (pd.DataFrame({"age": [999]}), {"dictionary": {"columns": {"age": {"range": [0, 120]}}}}, "999, which is outs"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {}, "two columns named 'a'"),
        (pd.DataFrame({"stage": [1]}), {"categorical": ["stag"]}, "Did you mean 'stage'"),
        (
            pd.DataFrame({"pain": ["odd"]}),
            {"dictionary": {"columns": {"pain": {"type": "ordered", "categories": ["low", "high"]}}}},
            "not one of its ordered categories",
        ),
    ],
)
def test_infer_features_rejects_invalid_columns(rows, options, message):
    with pytest.raises(ConjoinError, match=message):
        infer_features(rows, **options)


def test_infer_target_sorts_classes_and_marks_missing_labels():
    target, labels = infer_target("y", pd.Series(["well", None, "ill"]))
    assert target.categories == ("ill", "well")
    assert labels.tolist() == [1, -1, 0]


@pytest.mark.parametrize("seed", range(5))
def test_infer_target_rejects_counts_unless_declared(seed):
    random = np.random.default_rng(seed)
    for column in (random.poisson(10, 2000), random.geometric(0.2, 2000) - 1.0, random.integers(10**6, size=200)):
        with pytest.raises(ConjoinError, match=r"'visits' has [\d,]+ integer values .* like counts.* Bin the values"):
            infer_target("visits", column)
        target, _ = infer_target("visits", column, {"columns": {"visits": {"type": "category"}}})
        assert len(target.categories) == len(set(column))


@pytest.mark.parametrize(
    "class_sizes",
    [
        [180] * 10,
        list(range(730, 808, 3)),
        [20, 20, 20, 88, 44, 20, 20, 92, 44, 20, 20, 20, 44, 91, 91, 15, 14, 16, 8],
        [245, 44, 15, 15, 13, 25, 3, 2, 9, 50, 4, 5, 22],
        [20, 163, 1457, 2198, 880, 175, 5],
    ],
)
def test_infer_target_accepts_many_integer_class_codes(class_sizes):
    target, _ = infer_target("y", np.arange(len(class_sizes)).repeat(class_sizes))
    assert len(target.categories) == len(class_sizes)
