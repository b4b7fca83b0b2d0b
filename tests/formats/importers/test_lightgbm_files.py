"""LightGBM's category labels reach the right columns, and unknown content is refused by name."""

import re

import lightgbm
import numpy as np
import pandas as pd
import pytest

from conjoin.formats import load
from conjoin.rules import ConjoinError
from tests.support.importer_cases import NUMBERS, generate_patients

PARAMETERS = {"objective": "binary", "verbose": -1, "num_threads": 1, "min_data_per_group": 5}


def train_booster(rows, labels, categorical_feature="auto", **options):
    dataset = lightgbm.Dataset(rows, labels, categorical_feature=categorical_feature)
    return lightgbm.train(PARAMETERS, dataset, 5, **options)


def save_booster(booster, directory):
    booster.save_model(directory / "model.txt")
    return directory / "model.txt"


def assert_same_probabilities(model, booster, rows):
    np.testing.assert_allclose(model.predict_proba(rows)[:, 1], booster.predict(rows), rtol=0, atol=1e-14)


@pytest.fixture(scope="module")
def model_text():
    rows, labels = generate_patients()
    return train_booster(rows[NUMBERS], labels).model_to_string()


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        ("version=v4", "version=v5", "format version 'v5'"),
        ("label_index=0", "label_index=0\ninit_score=2", "unknown header key 'init_score'"),
        ("is_linear=0", "is_linear=0\nleaf_scale=2", "unknown tree key 'leaf_scale'"),
        ("sigmoid:1", "sigmoid:1 sqrt", "unknown objective option 'sqrt'"),
        ("objective=binary", "objective=cross_entropy", "unknown objective option 'sigmoid'"),
        ("sigmoid:1", "sigmoid:-1", "its sigmoid is -1"),
        ("objective=binary sigmoid:1", "objective=multiclass num_class:3", "with num_class=1"),
        (r"decision_type=\d+", "decision_type=18", "unknown decision_type 18"),
        ("end of parameters", "end of parameters\n\nparser:\n{}\nend of parser", "unknown section 'parser:'"),
    ],
)
def test_unknown_content_is_rejected_by_name(model_text, pattern, replacement, message, tmp_path):
    (tmp_path / "model.txt").write_text(re.sub(pattern, replacement, model_text, count=1))
    with pytest.raises(ConjoinError, match=re.escape(message)):
        load(tmp_path / "model.txt")


def test_unusual_names_and_optional_keys_are_read(tmp_path):
    rows, labels = generate_patients()
    rows = rows[NUMBERS].set_axis(["age\u00a0years", "chol=total", "血\u3000糖"], axis=1)
    booster = lightgbm.train(PARAMETERS | {"monotone_constraints": [1, 1, 0]}, lightgbm.Dataset(rows, labels), 5)
    booster.save_model(tmp_path / "model.txt", importance_type="gain")
    assert_same_probabilities(load(tmp_path / "model.txt"), booster, rows)


@pytest.mark.parametrize("first_code", [0, 1])
def test_labels_of_an_ordered_column_are_not_given_to_a_code_column(first_code, tmp_path):
    random = np.random.default_rng(0)
    stages = pd.Categorical(random.integers(1, 5, 400), ordered=True)
    rows = pd.DataFrame({"site": first_code + random.integers(0, 4, 400), "stage": stages})
    booster = train_booster(rows, (rows.site == 2) | (rows.stage == 4), ["site"])
    path = save_booster(booster, tmp_path)
    for data in (rows, rows.astype(int)):
        assert_same_probabilities(load(path, data), booster, rows)
    with pytest.raises(ConjoinError, match="but not their columns"):
        load(path)


def test_integer_labels_beside_a_numeric_column_need_no_data(tmp_path):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"flag": random.integers(0, 2, 400), "grade": pd.Categorical(random.integers(1, 5, 400))})
    booster = train_booster(rows, (rows.grade == 2) | (rows.flag == 1))
    assert_same_probabilities(load(save_booster(booster, tmp_path)), booster, rows)


def test_continued_training_keeps_the_codes_of_earlier_trees(tmp_path):
    rows = pd.DataFrame({"code": np.random.default_rng(0).integers(0, 8, 400)})
    first = train_booster(rows, rows.code.isin([1, 6, 7]), ["code"])
    later_rows = rows[rows.code < 5]
    booster = train_booster(later_rows, later_rows.code == 1, ["code"], init_model=first)
    assert_same_probabilities(load(save_booster(booster, tmp_path)), booster, rows)


def test_a_code_column_that_is_also_split_as_a_number_is_rejected(tmp_path):
    rows = pd.DataFrame({"code": np.random.default_rng(0).integers(0, 8, 400)})
    first = train_booster(rows, rows.code > 3)
    booster = train_booster(rows, rows.code == 1, ["code"], init_model=first)
    with pytest.raises(ConjoinError, match="splits 'code' both as a number and as a category"):
        load(save_booster(booster, tmp_path))


def test_a_file_without_labels_takes_those_of_the_frame(tmp_path):
    rows = pd.DataFrame({"region": pd.Categorical(["east", "north", "west"] * 100, ["west", "east", "north"])})
    booster = train_booster(rows, rows.region == "north")
    booster.pandas_categorical = None  # As after training from Dataset.save_binary.
    assert_same_probabilities(load(save_booster(booster, tmp_path), rows), booster, rows)
