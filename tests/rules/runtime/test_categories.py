"""The rule that matches text to a feature's categories."""

import json
import math

import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from conjoin.formats import from_estimator, load, to_rules
from conjoin.rules import Feature
from conjoin.rules.model_file import decode_model, encode_model
from conjoin.rules.runtime.rows import encode_value

CATEGORIES = ("Male", "New York", "Straße", "AA", "hiv", "HIV", "7", "NA")
FEATURE = Feature("c", "category", CATEGORIES, missing_codes=("unknown",), recode=(("man", "Male"),))


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (" MALE.\t", "Male"),
        ("Man", "Male"),
        ("new  york", "New York"),
        ("STRASSE", "Straße"),
        ("AA ", "AA"),
        ("aa", "unseen"),
        (" HIV", "HIV"),
        ("Hiv", "unseen"),
        ("7.0", "7"),
        (7, "7"),
        ("NA", "NA"),
        ("?", None),
        ("UNKNOWN", None),
        ("female", "unseen"),
    ],
)
def test_encode_value_matches_other_spellings(value, expected):
    code = encode_value(FEATURE, value)
    assert (None if math.isnan(code) else (*CATEGORIES, "unseen")[int(code)]) == expected


def test_imported_model_scores_other_spellings_like_its_source(tmp_path):
    source = make_pipeline(OneHotEncoder(handle_unknown="ignore"), DecisionTreeClassifier(random_state=0))
    source.fit(pd.DataFrame({"c": ["Male", "Female", "Other"]}), [0, 1, 2])
    rows = pd.DataFrame({"c": ["Male", "male", "Male ", "FEMALE", "other", "?"]})
    model = from_estimator(source)

    released_file = json.loads(encode_model(model))
    released_file["version"] = 1
    del released_file["model"]["features"][0]["exact_spelling"]
    (tmp_path / "model.lp").write_text(to_rules(model), encoding="utf-8")
    for copy in (model, decode_model(json.dumps(released_file), "m.json"), load(tmp_path / "model.lp")):
        assert copy.predict(rows).tolist() == source.predict(rows).tolist()
