import json
import subprocess
import sys

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy.sparse import csr_matrix
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from conjoin.formats import from_estimator, load, read_table
from conjoin.rules import ConjoinError
from tests.support.importer_cases import (
    NUMBERS,
    TEXTS,
    as_categories,
    assert_imports,
    assert_same_predictions,
    fit_quietly,
    generate_edge_rows,
    generate_patients,
)

FLOAT32 = 1e-6


def make_xgboost(**options):
    return xgboost.XGBClassifier(
        **{"n_estimators": 8, "max_depth": 4, "enable_categorical": True, "n_jobs": 1} | options
    )


def make_lightgbm(**options):
    subset = {"min_child_samples": 5, "min_data_per_group": 5, "cat_smooth": 1}
    return lightgbm.LGBMClassifier(
        **{"n_estimators": 8, "num_leaves": 8, "verbose": -1, "n_jobs": 1} | subset | options
    )


def save_model_file(source, path):
    (source.booster_ if hasattr(source, "booster_") else source).save_model(path)
    return path


BOOSTERS = {
    "XGBoost": lambda: make_xgboost(),
    "XGBoost with sets": lambda: make_xgboost(max_cat_to_onehot=1, grow_policy="lossguide", max_leaves=9),
    "XGBoost DART": lambda: make_xgboost(booster="dart", rate_drop=0.5),
    "XGBoost forest": lambda: make_xgboost(n_estimators=2, num_parallel_tree=3, subsample=0.7),
    "LightGBM": lambda: make_lightgbm(),
    "LightGBM with sets": lambda: make_lightgbm(max_cat_to_onehot=1),
    "LightGBM DART": lambda: make_lightgbm(boosting_type="dart"),
    "LightGBM forest": lambda: make_lightgbm(boosting_type="rf", subsample=0.7, subsample_freq=1),
    "LightGBM sigmoid": lambda: make_lightgbm(sigmoid=2.5),
    "LightGBM zero as missing": lambda: make_lightgbm(zero_as_missing=True),
    "LightGBM nothing missing": lambda: make_lightgbm(use_missing=False),
    "LightGBM stumps of one leaf": lambda: make_lightgbm(min_child_samples=500),
}


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", BOOSTERS)
def test_imported_objects_and_files_predict_as_their_source(name, classes, tmp_path):
    rows, labels = generate_patients(classes=classes, with_missing=True)
    rows, source, tolerance = as_categories(rows), BOOSTERS[name](), FLOAT32 if "XGB" in name else 1e-14
    model = assert_imports(source, rows, labels, tolerance)
    for suffix in ("json", "ubj") if "XGB" in name else ("txt",):
        assert_same_predictions(
            load(save_model_file(source, tmp_path / f"m.{suffix}")), source, generate_edge_rows(model, rows), tolerance
        )


@pytest.mark.parametrize(
    ("make_source", "classes"),
    [
        (lambda: make_xgboost(tree_method="exact", gamma=2, enable_categorical=False), 2),
        (lambda: make_xgboost(objective="multi:softmax"), 3),
        (lambda: make_xgboost(multi_strategy="multi_output_tree"), 3),
        (lambda: xgboost.XGBRFClassifier(n_estimators=4, n_jobs=1), 3),
        (lambda: make_lightgbm(objective="multiclassova"), 3),
        (lambda: make_lightgbm(objective="cross_entropy"), 2),
    ],
)
def test_import_matches_the_source_for_other_objectives_and_boosting_types(make_source, classes):
    rows, labels = generate_patients(classes=classes, with_missing=True)
    assert_imports(make_source(), rows[NUMBERS], labels, FLOAT32)


@pytest.mark.parametrize("make_source", [make_xgboost, make_lightgbm])
def test_import_matches_the_source_on_arrays_of_category_codes(make_source):
    rows, labels = generate_patients(with_missing=True)
    matrix = np.column_stack([rows.chol, pd.Categorical(rows.pain).codes + 1.0])
    source = make_source(max_cat_to_onehot=1, **({"feature_types": ["q", "c"]} if make_source is make_xgboost else {}))
    fit_quietly(source, matrix, labels, **({} if make_source is make_xgboost else {"categorical_feature": [1]}))
    model = from_estimator(source)
    assert model.feature("x1").categorical
    probes = np.array([[chol, code] for chol in (200, 260, np.nan) for code in (*range(9), -1, np.nan)])
    assert_same_predictions(model, source, np.vstack([matrix, probes]), FLOAT32)


@pytest.mark.parametrize("make_source", [make_xgboost, make_lightgbm])
@pytest.mark.parametrize("density", [0, 1])
def test_a_sparse_zero_is_missing_to_xgboost_alone(make_source, density):
    rows, labels = generate_patients(with_missing=True)
    steps = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), TEXTS),
        (StandardScaler(with_mean=False), NUMBERS),
        sparse_threshold=density,
    )
    assert_imports(make_pipeline(steps, make_source()), rows, labels, FLOAT32)


def test_from_estimator_matches_a_bare_booster():
    rows, labels = generate_patients(classes=3, with_missing=True)
    rows = as_categories(rows)
    for source, booster in [
        (s := fit_quietly(make_xgboost(), rows, labels), s.get_booster()),
        (s := fit_quietly(make_lightgbm(), rows, labels), s.booster_),
    ]:
        assert_same_predictions(from_estimator(booster), source, rows, FLOAT32)


def test_xgboost_goes_left_below_its_threshold_and_right_on_an_unseen_missing_value():
    source = make_xgboost().fit(np.array([[0.0], [1.0]] * 20), [0, 1] * 20)
    assert from_estimator(source).predict([[0.9999999], [1 - 1e-9], [1.0], [np.nan]]).tolist() == [0, 1, 1, 1]


def test_lightgbm_treats_an_unseen_missing_value_as_zero():
    for other in (-5.0, 5.0):
        source = make_lightgbm().fit(np.array([[0.0], [other]] * 20), [0, 1] * 20)
        assert from_estimator(source).predict([[np.nan], [1e-36], [-1e-36], [other]]).tolist() == [0, 0, 0, 1]


def test_lightgbm_routes_zero_tiny_and_missing_values_together():
    rows, labels = generate_patients()
    source = make_lightgbm(zero_as_missing=True).fit(rows[["blood sugar"]], labels)
    probes = pd.DataFrame({"blood sugar": [0.0, 1e-36, -1e-36, np.nan, 1e-34, -1e-34]})
    model = from_estimator(source)
    assert_same_predictions(model, source, probes)
    assert len(set(model.predict_proba(probes)[:4, 0])) == 1


def test_an_unseen_category_is_an_error_to_xgboost():
    rows, labels = generate_patients()
    with pytest.raises(ConjoinError, match="'pain' contains 'new'"):
        from_estimator(make_xgboost().fit(as_categories(rows), labels)).predict(rows.assign(pain="new"))


def test_early_stopping_applies_to_the_classifier_but_not_the_booster(tmp_path):
    rows, labels = generate_patients(400)
    rows = rows[NUMBERS]
    source = make_xgboost(n_estimators=60, early_stopping_rounds=15, learning_rate=0.8)
    source.fit(rows[:200], labels[:200], eval_set=[(rows[200:], labels[200:])], verbose=False)
    every_round = source.get_booster().predict(xgboost.DMatrix(rows)) > 0.5
    assert (every_round != source.predict(rows)).any()
    for model in (from_estimator(source), load(save_model_file(source, tmp_path / "classifier.json"))):
        assert_same_predictions(model, source, rows, FLOAT32)
    for model in (
        from_estimator(source.get_booster()),
        load(save_model_file(source.get_booster(), tmp_path / "booster.json")),
    ):
        assert (model.predict(rows) == every_round).all()
        assert "every round" in model.decision.notes[0]


def test_lightgbm_stops_early(tmp_path):
    rows, labels = generate_patients(400)
    train, rest = (lightgbm.Dataset(rows[NUMBERS][part], labels[part]) for part in (slice(200), slice(200, None)))
    options = {"objective": "binary", "verbose": -1, "learning_rate": 0.8, "num_threads": 1}
    stop = [lightgbm.early_stopping(10, verbose=False)]
    booster = lightgbm.train(options, train, 60, valid_sets=[rest], callbacks=stop, keep_training_booster=True)
    assert booster.best_iteration < booster.num_trees()
    for model in (from_estimator(booster), load(save_model_file(booster, tmp_path / "m.txt"))):
        np.testing.assert_allclose(model.predict_proba(rows)[:, 1], booster.predict(rows[NUMBERS]), atol=1e-15)


def test_xgboost_adds_in_float32():
    rows, labels = generate_patients()
    source = make_xgboost(n_estimators=60).fit(rows[NUMBERS], labels)
    model = from_estimator(source)
    from conjoin.rules.ir.lowering import Lowering
    from conjoin.rules.runtime.scorer import Scorer

    lowering = Lowering(model.features, model.values)
    slot = lowering.get_slot(model.decision.choice.score)
    assert (
        Scorer(lowering.build_program(), [slot])(rows)[0] == source.predict(rows[NUMBERS], output_margin=True)
    ).all()


@pytest.mark.parametrize(("margin", "label"), [(8e-8, 0), (2e-7, 1)])
def test_a_tiny_positive_margin_is_still_class_zero(margin, label, tmp_path):
    path = save_model_file(
        make_xgboost(n_estimators=1, base_score=0.5).fit(np.zeros((4, 1)), [0, 1, 0, 1]), tmp_path / "m.json"
    )
    document = json.loads(path.read_text())
    document["learner"]["gradient_booster"]["model"]["trees"][0]["split_conditions"] = [margin]
    path.write_text(json.dumps(document))
    source = xgboost.XGBClassifier()
    source.load_model(path)
    assert load(path).predict([[0.0]]) == source.predict(np.zeros((1, 1))) == [label]


def test_load_applies_the_missing_code_that_xgboost_does_not_save(tmp_path):
    rows, labels = generate_patients(with_missing=True)
    rows, source = rows[NUMBERS].fillna(-999), make_xgboost(missing=-999)
    model = assert_imports(source, rows, labels, FLOAT32)
    assert_same_predictions(
        load(save_model_file(source, tmp_path / "m.json"), missing=-999),
        source,
        generate_edge_rows(model, rows),
        FLOAT32,
    )


def test_import_keeps_non_ascii_numeric_and_boolean_categories(tmp_path):
    rows, labels = generate_patients()
    rows = rows.assign(
        pain=rows.pain.replace({"mild": "légère", "sharp": "鋭い"}), age=rows.age // 10, old=rows.age > 60
    )
    rows = rows.astype(dict.fromkeys(["age", *TEXTS], "category"))
    source = make_xgboost().fit(rows, labels)
    for model in (from_estimator(source, rows), load(save_model_file(source, tmp_path / "m.ubj"), rows)):
        assert_same_predictions(model, source, rows, FLOAT32)
        assert "鋭い" in model.feature("pain").categories
        assert model.feature("old").categories == (False, True)
    if xgboost.__version__ < "3.3":
        with pytest.raises(ConjoinError, match="corrupted the categories of 'pain'"):
            from_estimator(source)


def test_lightgbm_import_restores_spaces_in_column_names(tmp_path):
    rows, labels = generate_patients()
    source = make_lightgbm().fit(rows[NUMBERS], labels)
    assert [feature.name for feature in load(save_model_file(source, tmp_path / "m.txt"), rows).features] == NUMBERS
    assert_same_predictions(load(tmp_path / "m.txt"), source, rows[NUMBERS])


def test_lightgbm_import_matches_the_source_with_an_ordered_category(tmp_path):
    rows, labels = generate_patients()
    rows = as_categories(rows).assign(sex=pd.Categorical(rows.sex, ["m", "f"], ordered=True))
    source = make_lightgbm().fit(rows, labels)
    assert_same_predictions(from_estimator(source, rows), source, rows)
    assert_same_predictions(
        load(save_model_file(source, tmp_path / "m.txt"), rows.astype({"sex": str, "pain": str})), source, rows
    )


def test_lightgbm_import_matches_the_source_after_an_encoder():
    rows, labels = generate_patients(with_missing=True)
    steps = make_column_transformer((OrdinalEncoder(), TEXTS), remainder="passthrough")
    source = fit_quietly(
        make_pipeline(steps, make_lightgbm()), rows, labels, lgbmclassifier__categorical_feature=[0, 1]
    )
    model = from_estimator(source)
    assert_same_predictions(model, source, generate_edge_rows(model, rows))


@pytest.mark.parametrize(
    ("make_source", "expected_message"),
    [
        (lambda: make_lightgbm(linear_tree=True), "linear_tree"),
        (lambda: xgboost.XGBClassifier(booster="gblinear", n_estimators=2), "'gblinear'"),
        (lambda: make_xgboost(objective="binary:logitraw"), "'binary:logitraw'"),
        (lambda: xgboost.XGBRegressor(n_estimators=2), "XGBRegressor is not a classifier|'reg:squarederror'"),
        (lambda: lightgbm.LGBMRegressor(n_estimators=2, verbose=-1), "LGBMRegressor is not a classifier|'regression'"),
    ],
)
def test_import_rejects_an_unsupported_model_by_name(make_source, expected_message, tmp_path):
    rows, labels = generate_patients()
    source = fit_quietly(make_source(), rows[NUMBERS], labels)
    with pytest.raises(ConjoinError, match=expected_message):
        from_estimator(source)
    with pytest.raises(ConjoinError, match=expected_message):
        load(save_model_file(source, tmp_path / "m.json"))


@pytest.mark.parametrize("make_source", [make_xgboost, make_lightgbm])
@pytest.mark.parametrize("positive", [0, 1])
def test_threshold_includes_an_equal_probability(make_source, positive, tmp_path):
    rows, labels = generate_patients()
    source = make_source().fit(rows[NUMBERS], labels)
    probabilities = source.predict_proba(rows[NUMBERS])[:, positive]
    for threshold in probabilities[:5].tolist():
        model = load(save_model_file(source, tmp_path / "m.json"), threshold=threshold, positive=positive)
        assert ((model.predict(rows) == positive) == (probabilities >= threshold)).all()


def test_files_load_without_their_libraries(tmp_path):
    rows, labels = generate_patients()
    paths = [
        save_model_file(make_source().fit(rows[NUMBERS], labels), tmp_path / name)
        for make_source, name in [(make_xgboost, "m.ubj"), (make_lightgbm, "m.txt")]
    ]
    script = (
        "import sys; sys.modules.update(xgboost=None, lightgbm=None, sklearn=None)\n"
        "from conjoin.formats import load\n"
        "print([len(load(path).features) for path in sys.argv[1:]])"
    )
    process = subprocess.run([sys.executable, "-c", script, *paths], capture_output=True, text=True, check=True)
    assert process.stdout == "[3, 3]\n"


@pytest.mark.parametrize(
    ("make_source", "name"), [(make_xgboost, "m.json"), (make_xgboost, "m.ubj"), (make_lightgbm, "m.txt")]
)
def test_load_rejects_a_truncated_file(make_source, name, tmp_path):
    rows, labels = generate_patients()
    path = save_model_file(make_source().fit(as_categories(rows), labels), tmp_path / name)
    content = path.read_bytes()
    for length in (40, len(content) // 2, len(content) - 30):
        path.write_bytes(content[:length])
        with pytest.raises(ConjoinError, match=f"{name}: invalid .* file"):
            load(path)


def test_lightgbm_import_keeps_boolean_categories():
    rows, labels = generate_patients()
    rows = rows[["chol"]].assign(old=(rows.age > 50).astype("category"))
    source = lightgbm.LGBMClassifier(n_estimators=3, min_data_per_group=5, verbose=-1).fit(rows, labels)
    assert_same_predictions(from_estimator(source), source, rows)


def test_xgboost_that_was_fitted_on_a_sparse_matrix_takes_0_as_missing():
    rows, labels = generate_patients()
    matrix = csr_matrix(rows[NUMBERS].to_numpy())
    source = xgboost.XGBClassifier(n_estimators=8).fit(matrix, labels)
    assert (source.predict(matrix) != source.predict(matrix.toarray())).any()
    assert (from_estimator(source, matrix).predict(matrix.toarray()) == source.predict(matrix)).all()


def test_import_rejects_a_booster_with_one_class_or_no_trees():
    rows, labels = generate_patients()
    with pytest.raises(ConjoinError, match="fitted on one class"):
        from_estimator(lightgbm.LGBMClassifier(n_estimators=2, verbose=-1).fit(rows[NUMBERS], labels * 0))
    with pytest.raises(ConjoinError, match="with no trees"):
        from_estimator(xgboost.XGBClassifier(n_estimators=0).fit(rows[NUMBERS], labels))


def test_load_requires_the_category_order_for_an_older_xgboost_file(tmp_path):
    rows, labels = generate_patients()
    order = ["sharp", "rare", "none", "mild", "dull"]
    rows = rows[["chol"]].assign(pain=pd.Categorical(rows.pain, order))
    source = make_xgboost().fit(rows, labels)
    document = json.loads((path := save_model_file(source, tmp_path / "m.json")).read_text())
    del document["learner"]["gradient_booster"]["model"]["cats"]
    path.write_text(json.dumps(document))
    rows.to_csv(tmp_path / "rows.csv", index=False)
    for data in (None, rows.astype({"pain": str}), read_table(tmp_path / "rows.csv")):
        with pytest.raises(ConjoinError, match="did not save the categories of 'pain'"):
            load(path, data)
    for options in ({"data": rows}, {"dictionary": {"columns": {"pain": {"categories": order}}}}):
        assert_same_predictions(load(path, **options), source, rows, FLOAT32)
