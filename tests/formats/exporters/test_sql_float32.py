"""SQL follows a scaler's float32 or float64 arithmetic according to the types of the table's columns."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from conjoin.formats import from_estimator, to_sql


@pytest.mark.parametrize("second_type", ["float32", "int16", "float64"])
def test_column_types_select_the_thresholds(engine, second_type):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"a": random.normal(5, 3, 600).round(1), "b": random.integers(0, 60, 600)})
    rows = rows.astype({"a": "float32", "b": second_type})
    source = make_pipeline(StandardScaler(), DecisionTreeClassifier(random_state=0))
    source.fit(rows[:60], random.integers(0, 2, 60))
    assert (source.predict(rows.astype("float32")) != source.predict(rows.astype(float))).any()

    double_type = "float8" if engine.dialect == "postgres" else "DOUBLE"
    sql_types = {"float32": "REAL", "int16": "SMALLINT", "float64": double_type}
    engine.load_table({"a": "REAL", "b": sql_types[second_type]}, rows.to_dict("records"))
    result = engine.run_query(to_sql(from_estimator(source), "cases", engine.dialect))
    # SQLite stores every float as float64.
    expected = source.predict(rows.astype(float) if engine.dialect == "sqlite" else rows)
    assert result["prediction"] == expected.tolist()
