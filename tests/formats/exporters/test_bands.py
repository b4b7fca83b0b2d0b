import numpy as np
import pandas as pd
import pytest

from conjoin.formats import load, read_dictionary, read_table, to_rules
from conjoin.learners import LinearRulesClassifier
from conjoin.rules import ConjoinError
from conjoin.solver import integrate
from tests.support.exports import assert_sql_matches_predict

LABELS = ["0-9", "10-14", "15+"]
ENTRY = {"categories": LABELS, "cuts": [10, 15], "range": [0, 200], "missing": [99]}
SIZES = [0, 9.99, 10, 14.5, 15, 200, 99, None]
EXPECTED_LABELS = ["0-9", "0-9", "10-14", "10-14", "15+", "15+", None, None]


def learn_site(seed, *, records_labels=False, **fields):
    rng = np.random.default_rng(seed)
    sizes = rng.uniform(0, 25, 400).round(1)
    indices = np.digitize(sizes, [10, 15])
    X = pd.DataFrame({"size": np.array(LABELS)[indices] if records_labels else sizes})
    learner = LinearRulesClassifier(dictionary={"columns": {"size": ENTRY | fields}})
    return learner.fit(X, rng.logistic(size=400) < 2 * indices - 2).model_


@pytest.fixture(scope="module")
def model():
    return integrate([learn_site(0), learn_site(1, records_labels=True)])


def test_learning_from_numbers_equals_learning_from_labels():
    assert learn_site(0).values == learn_site(0, records_labels=True).values


def test_predict_reads_a_number_as_its_band(model, tmp_path):
    model.save(tmp_path / "model.json")
    (tmp_path / "model.lp").write_text(to_rules(model), encoding="utf-8")
    expected = model.predict_proba(pd.DataFrame({"size": EXPECTED_LABELS}))
    assert model.feature("size").kind == "ordered" and len(np.unique(expected[:, 0])) == 4
    texts = [size and str(size) for size in SIZES]
    for loaded in (load(tmp_path / "model.json"), load(tmp_path / "model.lp")):
        for column in (SIZES, texts):
            np.testing.assert_allclose(loaded.predict_proba(pd.DataFrame({"size": column * 50}))[:8], expected)
            np.testing.assert_allclose(loaded.predict_proba([{"size": size} for size in column]), expected)
    with pytest.raises(ConjoinError, match="201.*neither a band's label nor a number in a band"):
        model.predict(pd.DataFrame({"size": [201] * 400}))


def test_read_table_reads_labels_beside_numbers_with_a_decimal_comma(model, tmp_path):
    path = tmp_path / "sizes.csv"
    path.write_text("ward;size\na;9,5\nb;10-14\nc;15\nd;99\n", encoding="utf-8")
    for frame in (read_table(path, features=model.features), read_table(path, {"columns": {"size": ENTRY}})):
        assert frame["size"].cat.codes.tolist() == [0, 1, 2, -1]
    path.write_text("ward;size\na;5\nb;-1\n", encoding="utf-8")
    with pytest.raises(ConjoinError, match="'-1' is in none of the column's bands"):
        read_table(path, features=model.features)


def test_sql_agrees_with_predict(engine, model):
    assert_sql_matches_predict(engine, model, [{"size": size} for size in SIZES], {"size": "DOUBLE"})
    texts = [*LABELS, " 12 ", "9.5", "99", "NA", None]
    assert_sql_matches_predict(engine, model, [{"size": text} for text in texts], {"size": "TEXT"})


def test_integrate_rejects_different_cuts():
    with pytest.raises(ConjoinError, match="The banding of 'size' differs"):
        integrate([learn_site(0), learn_site(1, cuts=[10, 16])])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"cuts": [10]}, "makes 2 bands, but categories has 3"),
        ({"cuts": [15, 10]}, "not finite and increasing"),
        ({"cuts": [10, 300]}, "not finite and increasing"),
        ({"categories": [1, 2, 3]}, "could also be a measurement"),
        ({"type": "real"}, "its type is ordered"),
    ],
)
def test_read_dictionary_rejects_invalid_bands(fields, message):
    with pytest.raises(ConjoinError, match=message):
        read_dictionary({"columns": {"size": ENTRY | fields}})
