"""A booster's column of category codes takes integers only, because its source would truncate or reject the rest."""

import sqlite3

import duckdb
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost

from conjoin.formats import from_estimator, to_sql
from conjoin.rules import ConjoinError


@pytest.fixture(scope="module", params=["xgboost", "lightgbm"])
def source(request):
    codes = np.arange(400.0)[:, None] % 4
    labels = codes[:, 0] == 2
    if request.param == "xgboost":
        classifier = xgboost.XGBClassifier(n_estimators=8, enable_categorical=True, feature_types=["c"], n_jobs=1)
        return classifier.fit(codes, labels.astype(int))
    classifier = lightgbm.LGBMClassifier(n_estimators=8, verbose=-1, n_jobs=1)
    return classifier.fit(codes, labels.astype(int), categorical_feature=[0])


@pytest.mark.parametrize("value", [2.5, "north"])
def test_predict_rejects_a_fraction_or_text_as_a_category_code(source, value):
    with pytest.raises(ConjoinError, match=f"'x0' contains {value!r}, but the model expects integer category codes"):
        from_estimator(source).predict({"x0": value})


def test_sql_gives_no_prediction_for_a_fraction(source):
    model = from_estimator(source)
    rows = pd.DataFrame({"x0": [2, 9, np.nan, 2.5]})
    expected = [*source.predict(rows.to_numpy()[:3]).tolist(), None]
    assert [row[-1] for row in duckdb.sql(to_sql(model, "rows")).fetchall()] == expected
    connection = sqlite3.connect(":memory:")
    rows.to_sql("rows", connection, index=False)
    assert [row[-1] for row in connection.execute(to_sql(model, "rows", "sqlite"))] == expected
    connection.close()
