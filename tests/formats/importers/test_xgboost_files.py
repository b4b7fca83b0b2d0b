"""XGBoost files of other versions are read exactly, and unknown content is refused by name."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import xgboost

from conjoin.formats import load
from conjoin.rules import ConjoinError
from tests.support.importer_cases import NUMBERS, as_categories, assert_same_predictions, generate_patients

TOLERANCE = 1e-6
ENSEMBLE = "learner.gradient_booster.model"


def fit_classifier(rows, labels, **options):
    options = {"n_estimators": 4, "max_depth": 3, "enable_categorical": True, "n_jobs": 1} | options
    return xgboost.XGBClassifier(**options).fit(rows, labels)


def get_node(document, key_path):
    for key in filter(None, key_path.split(".")):
        document = document[int(key) if isinstance(document, list) else key]
    return document


def save_with_changes(source, path, changes):
    """Save `source` to `path`, and set each dotted key of `changes` to its value."""
    source.save_model(path)
    document = json.loads(path.read_text())
    for key_path, value in changes.items():
        parent_path, _, key = key_path.rpartition(".")
        get_node(document, parent_path)[key] = value
    path.write_text(json.dumps(document))
    return path


@pytest.fixture(scope="module")
def categorical_classifier():
    rows, labels = generate_patients()
    return fit_classifier(as_categories(rows), labels)


@pytest.mark.parametrize(
    ("key_path", "value", "message"),
    [
        ("version", [3, 6, 0], "XGBoost 3.6.0 cannot be imported"),
        ("version", [0, 90, 0], "XGBoost 0.90.0 cannot be imported"),
        ("calibration", 1, "unknown key 'calibration'"),
        ("learner.learner_model_param.scale", "2", "unknown key 'learner.learner_model_param.scale'"),
        ("learner.objective.reg_loss_param.slope", "2", "unknown key 'learner.objective.reg_loss_param.slope'"),
        (f"{ENSEMBLE}.trees.3.leaf_slopes", [1.0], f"unknown key '{ENSEMBLE}.trees.leaf_slopes'"),
        (f"{ENSEMBLE}.cats.enc.1.utf16_bytes", [], f"unknown key '{ENSEMBLE}.cats.enc.utf16_bytes'"),
        ("learner.feature_types", ["int", "c", "text", "c", "float"], "feature type 'text'"),
        ("learner.learner_model_param.num_class", "3", "'binary:logistic' with num_class=3"),
        (f"{ENSEMBLE}.trees.0.id", 1, "tree ids are not in order"),
        (f"{ENSEMBLE}.weight_drop", [1.0] * 5, "4 trees, but weight_drop gives 5"),
        (f"{ENSEMBLE}.trees.0.split_type", [1] * 15, "split_type and categories_nodes do not match"),
    ],
)
def test_unknown_content_is_rejected_by_name(categorical_classifier, key_path, value, message, tmp_path):
    path = save_with_changes(categorical_classifier, tmp_path / "model.json", {key_path: value})
    with pytest.raises(ConjoinError, match=re.escape(message)):
        load(path)


@pytest.mark.parametrize(
    "changes", [{"learner.attributes.author": "risk team"}, {"learner.feature_types": []}], ids=["metadata", "no types"]
)
def test_load_accepts_changes_that_do_not_affect_predictions(categorical_classifier, changes, tmp_path):
    path = save_with_changes(categorical_classifier, tmp_path / "model.json", changes)
    assert_same_predictions(load(path), categorical_classifier, as_categories(generate_patients()[0]), TOLERANCE)


def test_load_reads_text_categories_in_the_layouts_of_3_4_and_3_5(tmp_path):
    rows = pd.DataFrame({"city": pd.Categorical(["Zürich", "", "東京"] * 20)})
    source = fit_classifier(rows, rows.city == "東京")
    signed_bytes = np.frombuffer("Zürich東京".encode(), np.int8).tolist()
    older_layout = {"version": [3, 4, 1], f"{ENSEMBLE}.cats.enc": [{"offsets": [0, 0, 7, 13], "values": signed_bytes}]}
    for changes in ({}, older_layout):
        model = load(save_with_changes(source, tmp_path / "model.json", changes))
        assert model.feature("city").categories == ("", "Zürich", "東京")
        assert_same_predictions(model, source, rows, TOLERANCE)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"])
def test_integer_categories_keep_their_sign_in_ubjson(dtype, tmp_path):
    labels = (max(np.iinfo(dtype).min, -(2**40)), min(np.iinfo(dtype).max, 2**40))
    rows = pd.DataFrame({"code": pd.Categorical(np.array(labels * 20, dtype))})
    fit_classifier(rows, [0, 1] * 20).save_model(tmp_path / "model.ubj")
    model = load(tmp_path / "model.ubj")
    assert model.feature("code").categories == labels
    assert model.predict(rows[:2]).tolist() == [0, 1]


@pytest.mark.parametrize("base_score", [1e-8, 1 - 1e-7])
def test_base_score_is_clamped_since_3_2(base_score, tmp_path):
    rows, labels = generate_patients()
    source = fit_classifier(rows[NUMBERS], labels, base_score=base_score, learning_rate=0)
    for version, expected in [([3, 2, 0], np.clip(base_score, 1e-6, 1 - 1e-6)), ([3, 1, 3], base_score)]:
        model = load(save_with_changes(source, tmp_path / "model.json", {"version": version}))
        probabilities = model.predict_proba(rows[:1])[0]
        assert probabilities == pytest.approx([1 - expected, expected], rel=0.2)


def test_state_saved_by_a_1_x_classifier_is_applied(tmp_path):
    rows, labels = generate_patients(with_missing=True)
    rows = rows[NUMBERS].fillna(-999)
    source = fit_classifier(rows, labels, missing=-999)
    state = json.dumps({"missing": -999, "_le": {"classes_": ["healthy", "ill"]}})
    changes = {"version": [1, 3, 3], "learner.attributes.scikit_learn": state}
    path = save_with_changes(source, tmp_path / "model.json", changes)
    model = load(path)
    assert model.classes == ["healthy", "ill"]
    np.testing.assert_allclose(model.predict_proba(rows), source.predict_proba(rows), atol=TOLERANCE)
    with pytest.raises(ConjoinError, match="saved with missing=-999, not -1"):
        load(path, missing=-1)


def test_a_missing_code_that_is_a_category_code_is_rejected(categorical_classifier, tmp_path):
    with pytest.raises(ConjoinError, match="missing=0, which is also a category code of 'pain'"):
        load(save_with_changes(categorical_classifier, tmp_path / "model.json", {}), missing=0)
