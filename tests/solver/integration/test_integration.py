import warnings

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from sklearn.datasets import make_blobs
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from conjoin.formats import from_estimator
from conjoin.learners import LinearRulesClassifier, TreeRulesClassifier
from conjoin.rules import Clause, ConjoinError, Cut, Function, Largest, Mimicry, Ref, RuleSet, Threshold
from conjoin.rules.analysis.dependencies import select_required_values
from conjoin.rules.model_file import decode_model, encode_model
from conjoin.solver import integrate
from conjoin.solver.integration import IntegrationWarning
from tests.support import conformance_models as hard
from tests.support.heart import DICTIONARY, load_hospital
from tests.support.random_models import generate_model, list_grid_samples

pytestmark = pytest.mark.filterwarnings("error::conjoin.solver.integration.IntegrationWarning")

COMMON = ["age", "sex", "cp", "trestbps", "chol", "restecg", "thalach", "exang", "oldpeak"]
HOSPITALS = ("cleveland", "budapest", "zurich")


def fit_hospital(name, learner=LinearRulesClassifier, change=lambda X: X, **options):
    X, y = load_hospital(name)
    return learner(**{"dictionary": DICTIONARY} | options).fit(change(X[COMMON]), y).model_


def integrate_quietly(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", IntegrationWarning)
        return integrate(*arguments, **options)


def test_average_reproduces_tables_6_and_7_of_the_paper():
    cleveland = [[1, 233, 1, 145, 0], [3, 250, 1, 130, 1], [3, 275, 0, 110, 0], [4, 230, 1, 117, 1]]
    cleveland += [[2, 198, 0, 105, 0], [4, 266, 1, 124, 1]]
    budapest = [[1, 237, 0, 170, 0], [2, 219, 0, 100, 0], [4, 270, 1, 120, 1], [2, 198, 0, 105, 0]]
    budapest += [[4, 246, 0, 100, 1], [1, 156, 1, 140, 1], [2, 257, 1, 110, 1]]
    sites = [pd.DataFrame(rows, columns=[*"pcgbd"]) for rows in (cleveland, budapest)]
    models = [from_estimator(SVC(kernel="linear").fit(rows[[*"pcgb"]], rows["d"])) for rows in sites]
    printed = [
        [1.1568, -0.0172, 0.4278, 0.0333, -3.404],
        [1.0213, -0.0016, 1.9091, 0.015, -4.2018],
        [1.0891, -0.0094, 1.1685, 0.0242, -3.8029],
    ]
    for model, expected in zip([*models, integrate(models, method="average")], printed, strict=True):
        form = model.values[model.decision.choice.score.value]
        assert [*(term.weight for term in form.terms), form.offset] == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("seed", range(25))
def test_average_is_the_mean_probability_of_the_sources_that_answer(seed):
    models = [generate_model(seed, "rules"), generate_model(seed + 100), generate_model(seed + 200, classes=("c", "b"))]
    weights, samples = np.array([3.0, 1.0, 2.0]), list_grid_samples()
    integrated = integrate_quietly(models, weights, "average")
    source_outputs = np.zeros((3, len(samples), len(integrated.classes)))
    for outputs, model in zip(source_outputs, models, strict=True):
        outputs[:, [integrated.classes.index(label) for label in model.classes]] = model.predict_proba(samples)
    answering = weights[:, None] * ~np.isnan(source_outputs).any(axis=2)
    with np.errstate(invalid="ignore"):
        expected = (answering[..., None] * np.nan_to_num(source_outputs)).sum(axis=0) / answering.sum(axis=0)[:, None]
    np.testing.assert_allclose(integrated.predict_proba(samples), expected, atol=1e-9)


@pytest.mark.parametrize("method", ["auto", "average"])
@pytest.mark.parametrize("seed", range(25))
def test_integrate_abstains_only_where_all_sources_do_and_follows_a_unanimous_vote(seed, method):
    classes = ("a", "b", "c")[: 2 + seed % 2]
    models, samples = (
        [generate_model(3 * seed + k, classes=classes) for k in range(2 + seed % 3 // 2)],
        list_grid_samples(),
    )
    integrated = decode_model(encode_model(integrate(models, method=method)), "test")
    source_outputs = np.array([model.predict_proba(samples) for model in models])
    for probabilities, label in zip(source_outputs.transpose(1, 0, 2), integrated.predict(samples), strict=True):
        probabilities = probabilities[~np.isnan(probabilities[:, 0])]
        assert (label is None) == (len(probabilities) == 0)
        if len(probabilities) and (unanimous := (probabilities > 0.51).all(axis=0)).any():
            assert label == classes[unanimous.argmax()]


@pytest.mark.parametrize("method", ["auto", "average"])
@pytest.mark.parametrize("name", hard.MODELS)
def test_integrate_with_itself_keeps_a_models_predictions(name, method):
    model, samples = hard.MODELS[name], hard.list_probe_samples(150)
    pairs = zip(model.predict(samples), integrate([model, model], method=method).predict(samples), strict=True)
    scores = replace(model, decisions=(replace(model.decision, probabilities=model.decision.scores * 1),))
    ties = np.zeros(len(samples), bool)
    if isinstance(model.decision.choice, Largest):
        best = np.sort(scores.predict_proba(samples))
        ties = best[:, -1] == best[:, -2]
    elif name in ("abstaining_linear", "boosted_in_float32"):
        both = replace(model.decision, probabilities=model.decision.scores * 2)
        ties = replace(model, decisions=(both,)).predict_proba(samples)[:, 0] == 0
    assert all(before == after or tie for (before, after), tie in zip(pairs, ties, strict=True))
    assert ties.mean() < 0.7


@pytest.mark.parametrize("learner", [LinearRulesClassifier, TreeRulesClassifier])
def test_integrate_stepwise_equals_integrate_at_once(learner):
    a, b, c = (fit_hospital(name, learner) for name in HOSPITALS)
    X, _ = load_hospital("long_beach")
    stepwise = integrate([integrate([a, b]), c])
    np.testing.assert_allclose(stepwise.predict_proba(X), integrate([c, b, a]).predict_proba(X), atol=1e-3)
    assert [sum(site.class_counts) for site in stepwise.decision.sites] == [303, 294, 123]


def test_integrate_matches_the_brier_score_of_pooling_on_heart():
    X, y = load_hospital("long_beach")
    rows, labels = map(pd.concat, zip(*map(load_hospital, HOSPITALS), strict=True))
    pooled = LinearRulesClassifier(dictionary=DICTIONARY).fit(rows[COMMON], labels).model_

    def compute_brier_score(model):
        return ((model.predict_proba(X)[:, 1] - y) ** 2).mean()

    for learner in (LinearRulesClassifier, TreeRulesClassifier):
        assert (
            compute_brier_score(integrate([fit_hospital(name, learner) for name in HOSPITALS]))
            < compute_brier_score(pooled) + 0.01
        )


def test_integrate_keeps_features_that_only_predict_jointly():
    random = np.random.default_rng(0)
    common, change = random.normal(size=(2, 3_450))
    X, y = pd.DataFrame({"before": common, "after": common + 0.3 * change}), change + 0.6 * common > 0
    models = [LinearRulesClassifier().fit(X[start : start + 150], y[start : start + 150]) for start in (0, 150, 300)]
    auto, average = (
        np.mean(integrate(models, method=method).predict(X[450:]) == y[450:]) for method in ("auto", "average")
    )
    assert auto > average - 0.01


def test_integrate_does_not_treat_a_sites_prevalence_as_evidence():
    rng = np.random.default_rng(0)

    def fit_site(ill, rows):
        y = np.arange(rows) < ill * rows
        return LinearRulesClassifier().fit((rng.normal(size=rows) + 2 * y - 1)[:, None], y)

    integrated = integrate([fit_site(0.99, 3000), fit_site(0.255, 6000)])
    assert integrated.predict_proba([[0.0]])[0, 1] == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("learner", [LinearRulesClassifier, TreeRulesClassifier])
def test_integrate_predicts_all_classes_when_each_site_lacks_one(learner):
    X, y = make_blobs(600, centers=[[0, 0], [5, 0], [0, 5]], random_state=0)
    sites = [learner().fit(X[k::3][y[k::3] != k], y[k::3][y[k::3] != k]) for k in range(3)]
    with pytest.warns(IntegrationWarning, match="The classes differ: model . lacks"):
        integrated = integrate(sites)
    assert integrated.classes == [0, 1, 2] and (integrated.predict(X) == y).mean() > 0.95


def test_integrate_separates_single_class_sites_by_their_statistics():
    X, y = load_hospital("cleveland")
    integrated = integrate_quietly([TreeRulesClassifier().fit(X[y == label], y[y == label]) for label in (1, 0)])
    assert integrated.classes == [0, 1] and (integrated.predict(X) == y).mean() > 0.8


def test_integrate_ignores_class_order():
    model, other = hard.build_tree(), hard.build_linear_over_blanks_and_categories()
    decision = other.decision
    reordered = replace(
        decision,
        target=replace(decision.target, categories=("ill", "well")),
        choice=Cut(Ref("risk"), above=0),
        probabilities=decision.probabilities[::-1],
    )
    for method in ("auto", "average"):
        results = [
            integrate([model, variant], method=method) for variant in (other, replace(other, decisions=(reordered,)))
        ]
        np.testing.assert_allclose(*(result.predict_proba(hard.list_probe_samples()) for result in results))


def test_integrate_counts_a_single_class_guideline_where_it_applies():
    rules = RuleSet((Clause((Threshold("age", ">", 80.0),), (1.0,)),))
    guideline = hard.build_model({"rules": rules}, replace(hard.HEALTH, categories=("ill",)), Largest((Ref("rules"),)))
    integrated = integrate_quietly([hard.build_tree(), guideline])
    case = {"chol": 100, "pain": "none", "pain before": "none", "seen": "2024-01-01"}
    assert integrated.predict([case | {"age": 50}, case | {"age": 90}]).tolist() == ["well", "ill"]


def test_integrate_builds_a_plain_sum_from_mixed_imported_models():
    X, y = load_hospital("cleveland")
    X = X[COMMON]
    peers = (
        RandomForestClassifier(5, random_state=0),
        GradientBoostingClassifier(n_estimators=5),
        SVC(kernel="linear", C=0.01),
    )
    models = [from_estimator(peer.fit(X, y)) for peer in peers]
    mimicry = Mimicry("a network", 0.9, 100)
    tree = fit_hospital("budapest", TreeRulesClassifier, dictionary=None)
    integrated = integrate([*models, replace(tree, decisions=(replace(tree.decision, mimics=(mimicry,)),))])
    assert not any(
        isinstance(value, Function) and value.operation != "coalesce"
        for value in select_required_values(integrated.values, integrated.decision.scores).values()
    )
    assert (integrated.predict(X) == y).mean() > 0.8
    assert integrated.decision.imported and integrated.decision.mimics == (mimicry,)
    assert integrated.targets == ["disease"] and "no statistics" in str(integrated)


@pytest.mark.parametrize("method", ["auto", "average"])
@pytest.mark.parametrize("positive", [0, 1])
def test_integrate_keeps_a_shared_threshold_and_warns_of_an_unshared_one(method, positive):
    X, y = load_hospital("cleveland")
    X = X[["age", "cp", "thalach"]]
    fitted = [LogisticRegression(max_iter=500).fit(X[k::2], y[k::2]) for k in range(2)]
    models = [from_estimator(estimator, threshold=0.2, positive=positive) for estimator in fitted]
    integrated = integrate(models, method=method)
    assert ((integrated.predict(X) == positive) == (integrated.predict_proba(X)[:, positive] >= 0.2)).all()
    with pytest.warns(IntegrationWarning, match="threshold of model 1 is not shared"):
        integrate([models[0], from_estimator(fitted[1])], method=method)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("zurich", lambda X: X, "'chol' are implausibly far apart: 245 at model 1 and 0 at model 2. If 0 stands"),
        ("long_beach", lambda X: X, "'chol' .* If 0 stands for missing"),
        ("budapest", lambda X: X.assign(chol=X.chol / 38.67), "'chol' .* one unit"),
        ("budapest", lambda X: X.assign(age=X.age * 365), "'age' .* one unit"),
        ("cleveland", lambda X: X, "same rows may be counted twice"),
    ],
)
def test_integrate_warns_of_incompatible_sites(name, change, message):
    with pytest.warns(IntegrationWarning, match=message) as caught:
        integrated = integrate(
            [fit_hospital("cleveland", dictionary=None), fit_hospital(name, change=change, dictionary=None)]
        )
    assert str(caught[0].message) in str(integrated)


def test_integrate_warns_of_disjoint_categories():
    sites = [
        fit_hospital(name, change=lambda X, names=names: X.assign(sex=X.sex.map(names)), dictionary=None)
        for name, names in (("cleveland", {0: "f", 1: "m"}), ("budapest", {0: "female", 1: "male"}))
    ]
    with pytest.warns(IntegrationWarning, match="'sex' has no value in common"):
        integrate(sites)


def test_integrate_follows_weights_and_omits_a_model_of_weight_zero():
    a, b = fit_hospital("cleveland"), fit_hospital("zurich")
    X, _ = load_hospital("budapest")
    gaps = [
        np.abs(integrate([a, b], weights).predict_proba(X) - a.predict_proba(X)).mean()
        for weights in ([1, 0], [9, 1], [1, 9])
    ]
    assert 0 == gaps[0] < gaps[1] < gaps[2]


def replace_target(model, **fields):
    return replace(model, decisions=(replace(model.decision, target=replace(model.decision.target, **fields)),))


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        (
            replace_target(hard.build_tree(), name="Health"),
            {},
            "predicts 'health' and model 2 predicts 'Health'.*aliases",
        ),
        (replace_target(hard.build_tree(), categories=("Well", "Ill")), {}, "spelling of a value"),
        (replace_target(hard.build_tree(), categories=(0, 1)), {}, "none in common"),
        (hard.build_tree(), {"weights": [1]}, "2 models but 1 weights"),
        (hard.build_tree(), {"weights": [1, -1]}, "non-negative"),
        (hard.build_tree(), {"weights": [0, 0]}, "above 0"),
        (hard.build_tree(), {"method": "averge"}, "Did you mean 'average'"),
        ("model.json", {}, "open a file with load"),
    ],
)
def test_integrate_rejects_invalid_arguments(other, options, message):
    with pytest.raises(ConjoinError, match=message):
        integrate([hard.build_tree(), other], **options)


def test_integrate_does_not_report_disjoint_sites_as_counted_twice():
    rng = np.random.default_rng(0)
    y = np.arange(40) % 2
    sites = [TreeRulesClassifier().fit(pd.DataFrame({"marker": rng.normal(size=40)}), y).model_ for _ in range(60)]
    assert len({repr(site.decision.sites) for site in sites}) < len(sites)
    assert "counted twice" not in str(integrate(sites))


def test_integrate_keeps_the_effect_of_a_feature_that_only_one_tree_site_measured():
    rng = np.random.default_rng(0)
    sites = []
    for site_index in range(4):
        X = pd.DataFrame(rng.normal(size=(1000, 2)), columns=["age", "marker"])
        y = rng.logistic(size=1000) < 0.5 * X.age + np.log(4) * X.marker
        sites.append(TreeRulesClassifier().fit(X if site_index == 0 else X[["age"]], y))
    probabilities = integrate(sites).predict_proba(pd.DataFrame({"age": 0.0, "marker": [-1.0, 1.0]}))
    low_odds, high_odds = probabilities[:, 1] / probabilities[:, 0]
    assert 3 < np.sqrt(high_odds / low_odds) < 5
