"""Synthetic patients, and a comparison with the source that shares no code with the importers' verification."""

import warnings

import numpy as np
import pandas as pd

from conjoin.formats import from_estimator
from conjoin.rules import Threshold, Tree
from conjoin.rules.analysis.dependencies import iter_atomic_conditions
from conjoin.rules.model_file import decode_model, encode_model

NUMBERS = ["age", "chol", "blood sugar"]
TEXTS = ["pain", "sex"]


def generate_patients(row_count=240, classes=2, with_missing=False, seed=0):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "age": random.integers(30, 80, row_count),
            "pain": random.choice(["none", "mild", "sharp", "dull", "rare"], row_count, p=[0.3, 0.3, 0.2, 0.17, 0.03]),
            "chol": random.normal(240, 40, row_count).round(1),
            "sex": random.choice(["f", "m"], row_count),
            "blood sugar": random.normal(0, 1, row_count) * (random.random(row_count) < 0.7),
        }
    )
    risk = (rows.age - 55) / 15 + (rows.chol - 240) / 50 + rows["blood sugar"] + 2 * rows.pain.isin(["sharp", "none"])
    risk += (rows.sex == "m") + random.normal(0, 0.7, row_count)
    labels = pd.qcut(risk, classes, labels=False).to_numpy()
    for name in ("chol", "pain") if with_missing else ():
        rows[name] = rows[name].mask(random.random(row_count) < 0.08 + 0.1 * (labels == 0))
    return rows, labels


def as_categories(rows):
    return rows.astype(dict.fromkeys(TEXTS, "category"))


def generate_edge_rows(model, rows):
    """Return `rows`, and copies with a missing value, an unseen category or a number at each threshold of `model`."""
    random = np.random.default_rng(1)
    conditions = [condition for value in model.values.values() if isinstance(value, Tree) for condition in value.tests]
    bounds = {
        (condition.feature, condition.bound)
        for condition in iter_atomic_conditions(conditions)
        if isinstance(condition, Threshold)
    }
    copies = [rows]
    for feature in model.features:
        values = [] if feature.rejects_blank else [np.nan] * 20
        if feature.categorical and not feature.rejects_unseen:
            values += ["never seen" if isinstance(feature.categories[0], str) else 77] * 20
        feature_bounds = np.array(sorted(bound for name, bound in bounds if name == feature.name and abs(bound) < 1e30))
        values += [*feature_bounds, *np.nextafter(feature_bounds, np.inf), *np.nextafter(feature_bounds, -np.inf)] * 3
        if values:
            name = next(name for name in (feature.name, *feature.aliases) if name in rows)
            copies.append(rows.iloc[random.integers(len(rows), size=len(values))].assign(**{name: values}))
    combined = pd.concat(copies, ignore_index=True)
    return combined.astype(dict.fromkeys(rows.select_dtypes("category"), "category"))


def assert_same_predictions(model, source, rows, tolerance=1e-9):
    """Assert that `model`, also after a JSON round trip, predicts `rows` as `source` does, within `tolerance`."""
    reloaded = decode_model(encode_model(model), "saved")
    with warnings.catch_warnings(action="ignore"):
        labels = source.predict(rows)
        probabilities = source.predict_proba(rows) if hasattr(source, "predict_proba") else None
    assert model.predict(rows).tolist() == reloaded.predict(rows).tolist() == labels.tolist()
    assert (probabilities is None) == (reloaded.decision.probabilities is None)
    if probabilities is not None:
        np.testing.assert_allclose(reloaded.predict_proba(rows), probabilities, rtol=0, atol=tolerance)


def fit_quietly(source, rows, labels, **options):
    with warnings.catch_warnings(action="ignore"):
        return source.fit(rows, labels, **options)


def assert_imports(source, rows, labels, tolerance=1e-9):
    """Fit `source`, and compare its import without and with `rows` as data. Return the second model."""
    fit_quietly(source, rows, labels)
    for data in (None, rows):
        model = from_estimator(source, data)
        assert_same_predictions(model, source, generate_edge_rows(model, rows), tolerance)
    return model
