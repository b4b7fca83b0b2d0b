import math
from functools import partial

import numpy as np
import pandas as pd
import pytest

from conjoin.formats import load
from conjoin.rules import ConjoinError, Threshold
from tests.support import pmml_files as files
from tests.support.pmml_files import FILES, ROW_GRID, find_final_nodes, generate_tree, make_document, make_schema


@pytest.fixture
def load_text(tmp_path):
    return partial(files.load_document, tmp_path)


@pytest.mark.parametrize(
    "name", ["rpart_tree_audit", "r_logistic_audit", "knime_tree_audit", "knime_ruleset_audit", "knime_svm_iris"]
)
def test_load_matches_pmml_files_from_r_and_knime(name, shared_data):
    directory = shared_data / "models"
    model, expected = load(directory / f"{name}.pmml"), pd.read_csv(directory / f"{name}.expected.csv")
    rows = pd.read_csv(directory / f"{name.rpartition('_')[2]}.input.csv")
    assert model.predict(rows).tolist() == expected[model.targets[0]].tolist()
    if (probabilities := expected.filter(regex=r"^Probability|^P \(")).size:
        np.testing.assert_allclose(model.predict_proba(rows), probabilities, atol=1e-9)


def test_random_trees_match_the_oracle_under_every_missing_value_strategy(load_text):
    rows = pd.DataFrame(ROW_GRID)
    for seed in range(60):
        model, nodes = load_text(make_document(generate_tree(seed))), find_final_nodes(generate_tree(seed), ROW_GRID)
        assert model.predict(rows).tolist() == [None if node is None else node.get("score") for node in nodes]
        for node, probabilities in zip(nodes, model.predict_proba(rows).tolist(), strict=True):
            if node is not None:
                counts = [int(entry.get("recordCount")) for entry in node.findall("ScoreDistribution")]
                assert probabilities == [count / sum(counts) for count in counts]


def compute_logistic(margin):
    return 1 / (1 + math.exp(-margin))


@pytest.mark.parametrize(
    ("name", "x", "n", "c", "label", "probability_of_b"),
    [
        ("logit", 1.0, None, "red", "b", compute_logistic(1.75)),
        ("logit", 1.0, None, None, "a", compute_logistic(-0.25)),
        ("logit", 1.0, None, "?", "a", compute_logistic(-0.25)),
        ("logit", None, 1.0, "red", None, math.nan),
        ("logit of the first", 2.0, None, None, "a", compute_logistic(-0.75)),
        ("softmax", 1.25, None, "red", "b", math.exp(2) / (2 + math.exp(2))),
        ("glm", 1.0, None, "red", "b", compute_logistic(1.75)),
        ("glm", 1.0, None, None, None, math.nan),
        ("derived", 2.0, None, "green", "b", compute_logistic(0.9)),
        ("derived", 2.0, None, None, "a", compute_logistic(-1.1)),
        ("first hit", 1.0, 1.0, "red", "a", None),
        ("first hit", 1.0, 1.0, None, "b", None),
        ("first hit", None, 1.0, "green", "c", None),
        ("vote", 1.0, 1.0, "green", "a", 1 / 3),
        ("weighted vote", 1.0, 1.0, "green", "b", 4 / 7),
        ("average", 1.25, -1.5, None, "b", 0.5),
        ("average", 2.25, -1.5, None, "b", (compute_logistic(1) + 1) / 3),
        ("chain", 1.0, None, "red", "b", compute_logistic(2)),
        ("chain", 2.0, None, None, "a", compute_logistic(-2.5)),
        ("machine", 0.5, 0.0, None, "b", None),
        ("machine", 1.0, 0.0, None, "a", None),
        ("duels", 1.0, 1.0, None, "a", None),
        ("duels", 3.0, 2.0, None, "b", None),
        ("duels", 1.5, 2.0, None, "c", None),
        ("largest wins", 2.0, 1.0, None, "b", None),
        ("float", None, 0.1 + 1e-9, None, "a", None),
        ("float", None, 0.1 + 1e-7, None, "b", None),
        ("filled", None, None, None, "a", None),
        ("invalid number", 3.0, None, None, "a", None),
        ("invalid number", 2.9, None, None, "b", None),
        ("invalid category", None, None, "pink", "a", None),
        ("invalid category", None, None, "red", "b", None),
        ("outliers", 2.9, None, None, "b", compute_logistic(0.25)),
    ],
)
def test_load_predicts_the_expected_values_for_each_model_type(name, x, n, c, label, probability_of_b, load_text):
    model, row = load_text(FILES[name]), {"x": x, "n": n, "c": c}
    assert model.predict(row).tolist() == [label]
    if probability_of_b is None:
        assert model.decision.probabilities is None
    else:
        np.testing.assert_allclose(model.predict_proba(row)[0, 1], probability_of_b)


def test_load_keeps_a_threshold_as_written(load_text):
    model = load_text(
        make_document(files.make_stump(files.make_upper_bound("x", 0.3).replace("lessOrEqual", "lessThan"), "a", "b"))
    )
    assert model.values["tree"].tests == (Threshold("x", "<", 0.3),)


def test_a_number_that_is_only_tested_for_equality_stays_a_number(load_text):
    model = load_text(
        make_document(files.make_stump(files.make_upper_bound("x", 1).replace("lessOrEqual", "equal"), "a", "b"))
    )
    assert model.feature("x").kind == "real"
    assert model.predict([{"x": x, "n": 0, "c": None} for x in (1, 1.5)]).tolist() == ["a", "b"]


def test_an_invalid_category_is_an_error_unless_the_file_says_otherwise(load_text):
    with pytest.raises(ConjoinError, match="'c' contains 'pink'"):
        load_text(make_document(files.make_stump(files.RED, "a", "b", c=""))).predict({"x": 1, "n": 1, "c": "pink"})


def test_load_applies_the_threshold_argument(load_text):
    model = load_text(FILES["logit"], threshold=0.4, positive="b")
    assert model.predict([{"x": x, "n": 0, "c": None} for x in (0.8, 0.9)]).tolist() == ["a", "b"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_load_accepts_other_text_encodings(encoding, load_text):
    assert load_text(FILES["logit"], encoding) == load_text(FILES["logit"])


@pytest.mark.parametrize(
    ("name", "old", "new", "expected_message"),
    [
        ("logit", "RegressionModel", "NeuralNetwork", "<NeuralNetwork>"),
        ("logit", '"logit"', '"probit"', 'normalizationMethod="probit"'),
        ("logit", '"classification"', '"regression"', "<RegressionModel> for regression"),
        ("logit", 'name="x" coefficient', 'name="x" exponent="2" coefficient', "the exponent 2"),
        ("logit", "</RegressionTable>", "<PredictorTerm/></RegressionTable>", "<PredictorTerm>"),
        ("glm", 'parameterName="p2"/>', 'parameterName="p1"/>', "an interaction"),
        ("derived", 'function="/"', 'function="pow"', "the function 'pow'"),
        ("derived", "NormDiscrete", "MapValues", "<MapValues>"),
        ("first hit", "firstHit", "weightedSum", 'criterion="weightedSum"'),
        ("vote", "majorityVote", "selectFirst", 'multipleModelMethod="selectFirst"'),
        ("machine", "LinearKernelType", "RadialBasisKernelType", "<RadialBasisKernelType>"),
        ("machine", "LinearKernelType", 'PolynomialKernelType degree="2"', "the degree 2"),
        ("float", "<TreeModel", '<TreeModel missingValueStrategy="aggregateNodes"', "aggregateNodes"),
        ("float", 'dataType="float"', 'dataType="date"', 'dataType="date"'),
    ],
)
def test_load_rejects_unsupported_content_by_name(name, old, new, expected_message, load_text):
    with pytest.raises(ConjoinError, match=f"m.pmml: .*{expected_message}.* cannot be imported exactly"):
        load_text(FILES[name].replace(old, new))


def test_entities_are_neither_expanded_nor_fetched(load_text, tmp_path):
    (tmp_path / "other.txt").write_text("a")
    for entity in ('"a"', f'SYSTEM "{(tmp_path / "other.txt").as_uri()}"'):
        with pytest.raises(ConjoinError, match="declares entities"):
            load_text(
                f"<!DOCTYPE PMML [<!ENTITY e {entity}>]>" + FILES["logit"].replace("<Header/>", "<Header>&e;</Header>")
            )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (FILES["logit"][:400], "invalid PMML file .*line"),
        (FILES["logit"].replace('intercept="0"', ""), "'intercept' is missing"),
        (FILES["float"].replace('score="b"', 'score="z"'), "'z', which is not among its classes"),
        ("<html/>", "<html>, not PMML"),
    ],
)
def test_load_rejects_an_invalid_file_with_its_cause(text, cause, load_text):
    with pytest.raises(ConjoinError, match=cause):
        load_text(text)


def test_load_reads_a_split_with_hundreds_of_branches(load_text):
    equal = '<Node score="{}"><SimplePredicate field="n" operator="equal" value="{}"/></Node>'
    nodes = "".join(equal.format("ab"[index % 2], index) for index in range(300))
    tree = f'<TreeModel functionName="classification">{make_schema()}<Node><True/>{nodes}</Node></TreeModel>'
    rows = [{"x": 1, "c": "red", "n": n} for n in (0, 299, 300)]
    assert load_text(make_document(tree)).predict(rows).tolist() == ["a", "b", None]
