"""Fusing classifiers and models that work out their own scores."""

import numpy as np
import pandas as pd
import polars
import pytest
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from conjoin.formats import from_estimator
from conjoin.learners import LinearRulesClassifier, TreeRulesClassifier, surrogate
from conjoin.learners.fusion import members
from conjoin.learners.fusion.formulas import FormulaEvaluator
from conjoin.rules import ConjoinError, Function
from tests.support.fusion_data import create_fast_fusion, generate_screen

X, Y = generate_screen(400)
NEW, TRUTH = generate_screen(400, seed=1)


def test_out_of_fold_scores_do_not_reward_overfitting():
    y = np.random.default_rng(0).integers(2, size=len(X))
    fitted = create_fast_fusion([KNeighborsClassifier(1), DecisionTreeClassifier()]).fit(X, y)
    assert fitted.fusion().names == ("kneighbors", "decision_tree")
    assert fitted.fusion().chosen.auc < 0.6


@pytest.mark.parametrize("form", [pd.DataFrame, np.asarray, lambda rows: polars.DataFrame(rows.to_dict("list"))])
def test_importable_classifiers_give_one_model(form):
    tree, linear = DecisionTreeClassifier(min_samples_leaf=10, random_state=0), LogisticRegression()
    fitted = create_fast_fusion([("tree", tree), ("linear", linear)]).fit(form(X), Y)
    scores = [tree.fit(X, Y).predict_proba(NEW)[:, 0], -linear.fit(X, Y).decision_function(NEW)]
    assert fitted.log_odds(form(NEW)) == pytest.approx(FormulaEvaluator(np.array(scores))(fitted.fusion().formula))
    assert np.array_equal(fitted.model_.predict(form(NEW)), fitted.predict(form(NEW)))


def test_unimportable_classifiers_predict_without_a_model():
    fitted = create_fast_fusion([GaussianNB(), SVC(), GaussianNB(var_smoothing=0.1)]).fit(X, Y)
    assert fitted.fusion().names == ("gaussian_nb 1", "svc", "gaussian_nb 2")
    assert roc_auc_score(TRUTH == "inactive", fitted.decision_function(NEW)) > 0.95
    shuffled = NEW.assign(extra="text").iloc[:, ::-1]
    assert np.array_equal(fitted.predict_proba(shuffled), fitted.predict_proba(NEW.to_numpy()))
    assert fitted.predict(NEW.iloc[0].to_dict()) == fitted.predict(NEW)[0]
    assert not hasattr(fitted, "model_")
    with pytest.raises(ConjoinError, match="is not a Conjoin model. It uses gaussian_nb"):
        _ = fitted.model_


@pytest.mark.parametrize("wrap", [lambda estimator: estimator, FrozenEstimator])
def test_fit_does_not_refit_a_fitted_classifier(wrap):
    backwards = LogisticRegression().fit(NEW, np.where(NEW.noise > 0, "active", "inactive"))
    fitted = create_fast_fusion([wrap(backwards)]).fit(X, Y)
    assert fitted.fusion().chosen.auc < 0.65
    assert hasattr(fitted, "model_")


def test_fit_fuses_conjoin_models_by_margin():
    models = {
        "docking": LinearRulesClassifier("hinge").fit(NEW[["docking"]], TRUTH).model_,
        "qsar": LinearRulesClassifier().fit(NEW[["qsar"]], TRUTH).model_,
        "tree": TreeRulesClassifier().fit(NEW[["noise", "qsar"]], TRUTH),
    }
    fitted = clone(create_fast_fusion(models, piecewise_linear=True)).fit(X, Y)
    assert fitted.fusion().chosen.auc > 0.95
    links = [one for one in fitted.model_.values.values() if isinstance(one, Function) and one.operation == "logistic"]
    assert len(links) == 1
    assert not fitted.notes_


def test_fit_warns_about_a_classifier_trained_on_the_same_rows():
    argument = [("deep", DecisionTreeClassifier().fit(X, Y)), ("ours", LinearRulesClassifier().fit(X, Y).model_)]
    deep, ours = create_fast_fusion(argument).fit(X, Y).notes_
    assert deep.startswith("'deep' ranks these rows perfectly.")
    assert ours.startswith("'ours' was learned from as many rows of each class as there are here.")


def test_fit_rejects_a_model_of_other_classes():
    other = LinearRulesClassifier().fit(X, Y == "active").model_
    with pytest.raises(ConjoinError, match="Classifier 'other': label='active' is not a class"):
        create_fast_fusion([("other", other)]).fit(X, Y)


def test_fit_fuses_multiclass_classifiers():
    y, linear = np.digitize(X.docking, [-9, -7]), LogisticRegression(solver="newton-cholesky")
    for argument in ([linear, DecisionTreeClassifier(max_depth=1)], [GaussianNB(), linear]):
        assert (create_fast_fusion(argument).fit(X, y).predict(NEW) == np.digitize(NEW.docking, [-9, -7])).mean() > 0.95


@pytest.mark.parametrize("form", [lambda rows: rows.assign(kind=np.where(rows.noise > 0, "a", None)), np.asarray])
def test_auto_builds_classifiers_from_features(form, monkeypatch):
    monkeypatch.setattr(members, "DEFAULT_MEMBER_COUNT", 4)
    fitted = create_fast_fusion("auto").fit(form(X), Y)
    assert fitted.fusion().names == ("logistic_1", "tree_1", "logistic_2", "tree_2")
    assert roc_auc_score(TRUTH == "active", fitted.model_.predict_proba(form(NEW))[:, 0]) > 0.95
    assert np.array_equal(fitted.model_.predict(form(NEW)), fitted.predict(form(NEW)))


def test_fused_model_inherits_member_caveats():
    imported = DecisionTreeClassifier(max_depth=3).fit(NEW[["docking"]], TRUTH)
    mimic = surrogate(GaussianNB().fit(NEW[["qsar"]], TRUTH), NEW[["qsar"]])
    decision = create_fast_fusion([from_estimator(imported), mimic]).fit(X, Y).model_.decision
    assert decision.imported and decision.mimics == mimic.decision.mimics
