"""Fusing a table of scores."""

import pickle
import re
import signal

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from conjoin.formats import load
from conjoin.learners.fusion import model_selection
from conjoin.learners.fusion.formulas import FormulaEvaluator, build_call, is_linear
from conjoin.learners.fusion.inputs import Input
from conjoin.learners.fusion.sampling import assign_folds
from conjoin.learners.fusion.validation import compute_mrroc
from conjoin.rules import ConjoinError
from conjoin.solver import query
from tests.support import reference
from tests.support.estimator_contract import assert_passes_estimator_checks
from tests.support.fusion_data import create_fast_fusion, generate_screen

X, Y = generate_screen()
NEW, TRUTH = generate_screen(4000, seed=1)
ACTIVE = (TRUTH == "active").to_numpy()


@pytest.fixture(scope="module")
def fused():
    return create_fast_fusion(population=150, generations=10).fit(X, Y)


def test_fusion_passes_estimator_checks():
    assert_passes_estimator_checks(create_fast_fusion(population=4, generations=1, folds=2))


def test_evolution_beats_baselines_on_nonlinear_scores(fused):
    fusion = fused.fusion()
    assert [one.method for one in fusion.standings] == [
        "evolved formula", "best single", "vote", "sum", "product", "logistic stacking", "MRROC",
    ]  # fmt: skip
    assert fusion.label == "active"
    assert fusion.used == ["docking", "qsar"]
    assert fusion.verdict.startswith("The evolved formula beat the best baseline")
    low, high = fusion.chosen.interval
    assert low < roc_auc_score(ACTIVE, fused.log_odds(NEW)) < high
    assert fusion.chosen.enrichment() == pytest.approx(1 / (Y == "active").mean())


def test_front_is_increasing_and_respects_max_size(fused):
    front = fused.fusion().front
    assert front[0].size == 1
    assert np.diff([(point.size, point.auc) for point in front], axis=0).min() > 0
    short = create_fast_fusion(max_size=3).fit(X, Y).fusion()
    assert short.chosen.size == 3
    assert max(point.size for point in short.front) == 3


def test_predict_proba_is_calibrated(fused):
    probabilities = fused.predict_proba(NEW)[:, 0]
    for rows in (probabilities < 0.05, (probabilities > 0.05) & (probabilities < 0.9), probabilities > 0.9):
        assert ACTIVE[rows].mean() == pytest.approx(probabilities[rows].mean(), abs=0.05)


def test_top_returns_the_highest_scoring_rows(fused):
    table = NEW.assign(truth=TRUTH)
    top = fused.top(table, 20)
    assert set(top["truth"]) == {"active"}
    assert fused.log_odds(top).tolist() == sorted(fused.log_odds(table))[:-21:-1]


def test_saved_and_pickled_fusion_matches_the_reference(fused, tmp_path):
    fused.model_.save(tmp_path / "fused.json")
    model = load(tmp_path / "fused.json")
    assert fused.fusion().text in str(model)
    assert np.array_equal(model.predict_proba(NEW), pickle.loads(pickle.dumps(fused)).predict_proba(NEW))
    cases = NEW.head(50).to_dict("records")
    assert [reference.predict(model, case) for case in cases] == fused.predict(NEW.head(50)).tolist()


def test_held_out_intervals_cover_chance_on_noise():
    random = np.random.default_rng(0)
    fusion = create_fast_fusion().fit(random.normal(size=(200, 40)), np.arange(200) % 2).fusion()
    assert all(one.interval[0] < 0.5 for one in fusion.standings)


def test_fit_keeps_a_weighted_sum_unless_nonlinear_terms_clearly_raise_the_auc():
    random = np.random.default_rng(0)
    scores = random.normal(size=(3000, 2))
    draws = random.random(3000)
    # A monotone transform of one score improves the likelihood, but cannot change the ranking.
    monotone_labels = draws < expit(4 * np.maximum(scores[:, 0], 0) - 2)
    assert is_linear(create_fast_fusion().fit(scores[:, :1], monotone_labels).fusion().formula)
    interaction_labels = draws < expit(3 * scores.prod(axis=1))
    assert not is_linear(create_fast_fusion().fit(scores, interaction_labels).fusion().formula)


def test_ratio_has_no_pole():
    denominators = np.linspace(-10, 10, 2001)
    evaluator = FormulaEvaluator(np.array([np.ones(2001), denominators]))
    values = evaluator(build_call("quotient", Input(0), Input(1)))
    assert np.abs(np.diff(values)).max() <= 0.01


def test_fit_chooses_and_reports_a_better_baseline():
    fusions = []
    for seed in range(4):
        random = np.random.default_rng(seed)
        y = np.arange(100) % 2
        fusions.append(create_fast_fusion(generations=1).fit(random.normal(size=(100, 8)) + y[:, None] / 2, y).fusion())
    for fusion in fusions:
        evolved, *others, _ = fusion.standings
        chosen = fusion.chosen
        assert chosen.auc >= evolved.auc - chosen.margin / 1.96 - 1e-6
        if chosen.complexity > evolved.complexity:
            assert chosen.auc > evolved.auc + chosen.margin / 1.96
        for other in others:
            if other.auc - evolved.auc > other.margin:
                assert chosen.auc >= other.auc
            if other.auc >= evolved.auc - other.margin / 1.96 and chosen is evolved:
                assert other.complexity >= evolved.complexity
    baseline_winner = next(fusion for fusion in fusions if fusion.chosen.method != "evolved formula")
    assert baseline_winner.verdict.startswith(f"Evolution did not beat the baseline '{baseline_winner.chosen.method}'")


@pytest.mark.parametrize("change", [lambda s: -s * 1e200, lambda s: 1e6 + s / 1e3, lambda s: 10 ** (5 * s)])
def test_auc_is_invariant_to_score_scale_and_direction(change):
    baseline, changed = (
        create_fast_fusion(generations=0).fit(rows, Y).fusion() for rows in (X, X.assign(docking=change(X.docking)))
    )
    for before, after in zip(baseline.standings, changed.standings, strict=True):
        if before.method not in ("sum", "vote") or change(1.0) != 1e5:  # Those two take scores without a logarithm.
            assert after.auc == pytest.approx(before.auc, abs=0.02), before.method


def test_sum_and_vote_match_their_definitions():
    probabilities = pd.DataFrame({"a": X.qsar, "b": expit(X.docking + 8.5), "c": expit(-X.docking - 9 + X.noise)})
    fusion = create_fast_fusion(generations=0).fit(probabilities, Y).fusion()
    oriented = probabilities.assign(b=1 - probabilities.b)
    for standing, scores in zip(
        fusion.standings[2:4], ((oriented > 0.5).sum(axis=1), oriented.mean(axis=1)), strict=True
    ):
        assert standing.auc == pytest.approx(roc_auc_score(Y == "active", scores), abs=0.005)


def test_mrroc_on_training_rows_equals_the_hull():
    positive = np.array([True] * 4 + [False] * 4)
    score_matrix = np.array([[1, 1, 0, 0, 0, 0, 0, 0], [1, 1, 1, 1, 1, 1, 0, 0]], float)
    curve, _ = compute_mrroc(score_matrix, positive, score_matrix, positive, 1.0)
    assert curve.area() == 0.875


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("columns", [slice(None), ["constant"], ["blank"], ["failed", "huge"]])
def test_predict_proba_is_finite_for_extreme_scores(columns):
    rows = X.assign(
        constant=3.0,
        blank=np.nan,
        tied=np.sign(X.noise),
        failed=X.docking.mask(X.noise > 1, np.inf).mask(X.noise < -1.5, -np.inf),
        huge=X.docking.mask(X.noise > 2, 1.7e308).mask(X.noise < -2, -1.7e308),
        qsar=X.qsar.round(1).mask(X.noise > 0.5),
    ).loc[:, columns]
    fitted = create_fast_fusion().fit(rows, Y)
    odd = np.random.default_rng(0).choice([np.nan, np.inf, -np.inf, 0, 1, 5e-324, -1e308], (300, rows.shape[1]))
    for table in (rows, pd.DataFrame(odd, columns=rows.columns)):
        assert np.isfinite(fitted.predict_proba(table)).all()
        assert set(fitted.predict(table)) <= {"active", "inactive"}


def test_fit_accepts_categorical_scores():
    fitted = create_fast_fusion().fit(X.assign(docking=np.where(X.docking < -9, "hit", "miss"), qsar=X.qsar > 0.5), Y)
    assert fitted.fusion().used[:2] == ["docking is miss", "qsar is True"]
    assert fitted.predict({"docking": "hit", "qsar": False, "noise": 0}) == ["active"]


def test_fit_ranks_multiple_classes_one_vs_rest():
    random = np.random.default_rng(0)
    y = random.integers(3, size=300)
    scores = random.normal(size=(300, 3)) + 3 * np.eye(3)[y]
    fitted = create_fast_fusion().fit(scores, np.array(["a", "b", "c"])[y])
    assert list(fitted.fusions_) == ["a", "b", "c"]
    assert (fitted.predict(scores) == fitted.classes_[y]).mean() > 0.9
    assert fitted.predict_proba(scores).sum(axis=1) == pytest.approx(1)
    assert fitted.predict(fitted.top(scores, 5, "b")).tolist() == ["b"] * 5
    with pytest.raises(ConjoinError, match="label must be a ranked class, got None. Choose from 'a', 'b', 'c'"):
        fitted.top(scores)


def test_false_positive_rate_sets_the_threshold():
    fitted = create_fast_fusion(false_positive_rate=0.01).fit(X, Y)
    assert 0.008 < (fitted.predict(X[Y == "inactive"]) == "active").mean() <= 0.01
    assert np.array_equal(fitted.predict(NEW) == "inactive", fitted.decision_function(NEW) > 0)


def test_costs_set_the_threshold():
    fitted = create_fast_fusion(costs=(1, 19)).fit(X, Y)
    assert np.array_equal(fitted.predict(NEW) == "active", fitted.predict_proba(NEW)[:, 0] >= 0.05)
    assert "active from a probability of 0.05 up" in fitted.summary()


def test_max_fpr_prefers_early_enrichment():
    random = np.random.default_rng(0)
    y = np.arange(1000) % 4 == 0
    scores = pd.DataFrame(
        {"broad": random.normal(1.3 * y), "early": random.normal(5 * y * (random.random(1000) < 0.4))}
    )
    assert [create_fast_fusion(max_size=1, max_fpr=end).fit(scores, y).fusion().used for end in (1, 0.02)] == [
        ["broad"],
        ["early"],
    ]


def test_query_solves_a_piecewise_linear_fusion():
    fitted = create_fast_fusion(piecewise_linear=True, population=150, costs=(1, 2)).fit(X[["docking", "qsar"]], Y)
    assert re.search("min|max|if", fitted.fusion().text)
    rules = """
        missed :- fused("inactive"), docking < -11, docking > -14, qsar >= 0, qsar <= 1.
        by_qsar :- fused("active"), docking > -7.
    """
    answers = query(rules, models={"fused": fitted})
    assert (answers["missed"].verdict, answers["by_qsar"].verdict) == ("never", "sometimes")
    assert fitted.predict(answers["by_qsar"].example) == ["active"]


def test_fit_accepts_more_folds_than_class_rows():
    assert create_fast_fusion(folds=20).fit(X.head(10), [0, 1] * 5).predict(X).shape == (1200,)


def test_fit_is_independent_of_n_jobs():
    one, two, other = (
        create_fast_fusion(n_jobs=jobs, random_state=seed).fit(X, Y) for jobs, seed in ((1, 0), (3, 0), (1, 1))
    )
    assert one.model_ == two.model_ != other.model_


def test_subsampling_preserves_calibration(monkeypatch):
    monkeypatch.setattr(model_selection, "MAX_ROWS", 1000)
    monkeypatch.setattr(model_selection, "MAX_SEARCH_ROWS", 300)
    scores = NEW[["qsar"]]
    assert create_fast_fusion().fit(scores, TRUTH).predict_proba(scores)[:, 0].mean() == pytest.approx(
        ACTIVE.mean(), abs=0.015
    )


def test_assign_folds_preserves_groups_and_stratifies():
    random = np.random.default_rng(0)
    groups = random.integers(60, size=600)
    labels = (groups < 5).astype(np.intp)
    folds = assign_folds(labels, groups, 5, random)
    assert all(len(set(folds[groups == group])) == 1 for group in range(60))
    assert set(folds[labels == 1]) == set(range(5))


def test_groups_prevent_leakage_between_folds():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(20), 15)
    scores, y = random.normal(size=(20, 12))[groups], groups % 2
    mixed, apart = (
        create_fast_fusion().fit(scores, y, groups=argument).fusion().standings[0].auc for argument in (None, groups)
    )
    assert mixed > 0.95 > 0.8 > apart


def test_time_budget_stops_the_search():
    fitted = create_fast_fusion(generations=10**9, time_budget=0).fit(X, Y)
    assert fitted.notes_ == ["The search ran out of time after 0 of 1000000000 generations."]
    assert roc_auc_score(ACTIVE, fitted.log_odds(NEW)) > 0.9


def test_interrupt_returns_the_best_result_so_far():
    def send_interrupt(stage, done, total):
        if done == 3:
            signal.raise_signal(signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        stopped = create_fast_fusion(generations=1000).fit(X, Y, progress=send_interrupt)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    assert stopped.notes_ == ["The search was interrupted after 3 of 1000 generations."]
    assert stopped.fusion().text == create_fast_fusion(generations=3).fit(X, Y).fusion().text


@pytest.mark.parametrize(
    ("options", "fit", "message"),
    [
        ({}, {"y": ["active"] * 1200}, "has one class, 'active'"),
        ({}, {"y": [1] * 4 + [0] * 1196}, "Fewer than two classes of '.*' have 5 rows"),
        ({}, {"groups": Y}, "the 1,200 rows are of 2 groups. A model needs at least 5 people"),
        ({}, {"groups": [1, 2]}, r"1200 rows, but the groups have the shape \(2,\)"),
        ({"positive": "activ"}, {}, "positive='activ' is not a class of target 'activity'. Did you mean 'active'"),
        ({"costs": (1, 2)}, {"y": np.arange(1200) % 3}, "has 3 classes"),
        ({"costs": (1, 2), "false_positive_rate": 0.1}, {}, "costs and false_positive_rate are mutually exclusive"),
        ({"costs": (0, 1)}, {}, r"costs\[0\] must be a number between .* got 0"),
        ({"costs": (1,)}, {}, "costs must be a pair"),
        ({"max_fpr": 5}, {}, "max_fpr must be a number between 1e-06 and 1, got 5"),
        ({"population": 1.5}, {}, "population must be an integer >= 2, got 1.5"),
        ({"estimators": []}, {}, "estimators must be a list of classifiers"),
        ({"estimators": ["model.json"]}, {}, "'model.json' is not a classifier"),
    ],
)
def test_fit_rejects_invalid_input(options, fit, message):
    with pytest.raises(ConjoinError, match=message):
        create_fast_fusion(**options).fit(**{"X": X, "y": Y} | fit)


def test_fit_averages_individually_insignificant_scores():
    random, y = np.random.default_rng(0), np.arange(120) % 2
    fusion = create_fast_fusion(generations=1).fit(random.normal(size=(120, 12)) + y[:, None] / 4, y).fusion()
    assert fusion.standings[0].size > 15


def test_summary_does_not_disclose_a_single_outlier():
    texts = {
        create_fast_fusion().fit(X[:200].assign(odd=[odd] + [0.0] * 199), Y[:200]).summary() for odd in (0.0, 37.5)
    }
    assert len(texts) == 1
