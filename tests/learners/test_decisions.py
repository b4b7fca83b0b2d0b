import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from conjoin.formats import load
from conjoin.learners import ConceptTreeClassifier, ExceptionRulesClassifier, LinearRulesClassifier, TreeRulesClassifier
from conjoin.reports import summarize_coefficients
from conjoin.rules import ConjoinError
from conjoin.solver import find

LEARNERS = [TreeRulesClassifier, LinearRulesClassifier, ExceptionRulesClassifier, ConceptTreeClassifier]


def generate_patients(class_count=2, row_count=800):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(row_count, 2)).round(2), columns=["a", "b"])
    margins = np.column_stack([np.zeros(row_count), 2 * X.a - 3, 2 * X.b - 3])[:, :class_count]
    labels = (softmax(margins, axis=1).cumsum(axis=1) < rng.random((row_count, 1))).sum(axis=1)
    return X, pd.Series(labels, name="event")


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(
    ("options", "threshold", "positive"),
    [
        ({"threshold": 0.1}, 0.1, 1),
        ({"threshold": 0.9, "positive": 0}, 0.9, 0),
        ({"costs": (1, 9)}, 0.1, 1),
        ({"class_weight": {1: 4}}, 0.2, 1),
        ({"class_weight": {0: 0}}, 0.0, 1),
    ],
)
def test_options_change_only_the_decision(learner, options, threshold, positive):
    X, y = generate_patients()
    fitted = learner(**options).fit(X, y)
    assert fitted.model_.decision.threshold == threshold
    for predictor in (fitted, fitted.model_):
        np.testing.assert_array_equal(
            predictor.predict(X) == positive, predictor.predict_proba(X)[:, positive] >= threshold
        )
    np.testing.assert_array_equal(fitted.predict_proba(X), learner().fit(X, y).predict_proba(X))


@pytest.mark.parametrize("learner", LEARNERS)
def test_multiclass_weights_multiply_the_probabilities(learner, tmp_path):
    X, y = generate_patients(3)
    fitted = learner(class_weight="balanced").fit(X, y)
    fitted.model_.save(tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    weights = model.decision.class_weights
    assert weights == pytest.approx(len(y) / 3 / np.bincount(y), rel=0.01)
    for predictor in (fitted, model):
        np.testing.assert_array_equal(predictor.predict(X), (predictor.predict_proba(X) * weights).argmax(axis=1))
        assert predictor.predict_proba(X).mean(axis=0) == pytest.approx(np.bincount(y) / len(y), abs=0.02)
    assert "largest probability times weight" in str(model)
    assert find(model, 2).verdict == "found"


@pytest.mark.parametrize("class_count", [2, 3])
def test_class_weights_keep_the_scorecard_and_its_standard_errors(class_count):
    X, y = generate_patients(class_count)
    weighted = LinearRulesClassifier(class_weight="balanced").fit(X, y).model_
    assert "Add up the points" in str(weighted)
    expected = summarize_coefficients(LinearRulesClassifier().fit(X, y).model_)
    pd.testing.assert_frame_equal(summarize_coefficients(weighted), expected)


@pytest.mark.parametrize(
    ("options", "class_count", "message"),
    [
        ({"threshold": 0.1, "costs": (1, 2)}, 2, "threshold and costs are mutually exclusive"),
        ({"threshold": 10}, 2, "threshold must be a probability above 0, such as 0.3, got 10"),
        ({"costs": 3}, 2, "costs must be a pair"),
        ({"positive": 1}, 2, "positive=1 requires threshold or costs"),
        ({"threshold": 0.1, "positive": 7}, 2, "positive=7 is not a class"),
        ({"threshold": 0.1}, 3, "require two classes, but 'event' has 3"),
        ({"class_weight": {0: 0, 1: 0}}, 2, "Every class's weight is zero"),
    ],
)
def test_invalid_options_are_refused(options, class_count, message):
    with pytest.raises(ConjoinError, match=message):
        TreeRulesClassifier(**options).fit(*generate_patients(class_count))


def test_concept_rules_rank_a_class_that_is_never_the_likeliest():
    rng = np.random.default_rng(0)
    X = rng.random((1500, 2))
    is_exposed = X[:, 0] > 0.7
    y = rng.random(len(X)) < np.where(is_exposed, 0.15, 0.01)
    risks = ConceptTreeClassifier().fit(X, y).model_.predict_proba(X)[:, 1]
    assert risks[is_exposed].mean() > 4 * risks[~is_exposed].mean()
