import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from conjoin.formats import from_estimator
from conjoin.learners import LinearRulesClassifier
from conjoin.rules.text.description import build_scorecard
from conjoin.solver import integrate
from tests.support.simulated_sites import simulate_site

SOURCE_BUILDERS = {
    "code": lambda X, y: LinearRulesClassifier(dictionary={"columns": {"age": {"missing": [99]}}}).fit(X, y),
    "svm": lambda X, y: LinearRulesClassifier("hinge").fit(X, y),
    "pipeline": lambda X, y: from_estimator(make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y), X),
    "constant": lambda X, y: LinearRulesClassifier().fit(X[:7], y[:7]),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("kind", SOURCE_BUILDERS)
def test_integrated_linear_model_has_a_scorecard_that_predicts_as_it_does(kind, class_count):
    X, y = simulate_site(np.random.default_rng(0), 600)
    y = y.astype(int) + (class_count - 2) * (y & (X.age > 0))
    model = integrate([LinearRulesClassifier().fit(X[300:], y[300:]), SOURCE_BUILDERS[kind](X[:300], y[:300])])
    scorecard = build_scorecard(model)
    totals = [form.offset + sum(term.weight * X[term.feature] for term in form.terms) for form in scorecard.forms]
    expected = totals[0] > 0 if class_count == 2 else np.argmax(totals, axis=0)
    assert (model.predict(X) == expected).all()
    assert ("do not apply if age = 99" in scorecard.introduction) == (kind == "code")
