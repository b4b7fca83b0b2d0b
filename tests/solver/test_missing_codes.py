"""A model's missing codes and recodings apply to that model alone, and no example has one as a value."""

import itertools
import random

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from conjoin.formats import load
from conjoin.rules import Clause, ConjoinError, Decision, Feature, Largest, Model, RuleSet, Threshold
from conjoin.rules.builder import make_column_refs
from conjoin.solver import check, counterfactual, diff, explain, find, integrate, join, query
from conjoin.solver.integration import IntegrationWarning
from tests.support.coded_models import CASES, add_random_codes
from tests.support.random_models import BOX_KINDS, KINDS, generate_model

ROWS = pd.DataFrame(CASES, dtype=object)
CLASSES = ("a", "b")


def generate_pair(seed, kinds=KINDS, second_target="y"):
    rng = random.Random(seed)
    first = generate_model(seed, kinds[seed % len(kinds)], "y", CLASSES)
    second = generate_model(seed + 1000, rng.choice(kinds), second_target, CLASSES)
    return add_random_codes(first, rng), add_random_codes(second, rng)


def build_threshold_model(feature, *conditions):
    clauses = Clause(conditions, (0.0, 1.0)), Clause((), (1.0, 0.0))
    decision = Decision(
        Feature("y", "category", (0, 1)), Largest(make_column_refs("rules", 2)), make_column_refs("rules", 2)
    )
    return Model((feature,), {"rules": RuleSet(clauses)}, (decision,))


@pytest.mark.parametrize("seed", range(16))
def test_merged_models_predict_as_their_sources(seed, tmp_path):
    first, second = generate_pair(seed, second_target="z")
    expected_first = first.predict(ROWS)
    expected_second = second.predict(ROWS)
    join(first, second).save(tmp_path / "joined.json")
    joined = load(tmp_path / "joined.json")
    assert joined.predict(ROWS).to_dict("list") == {"y": list(expected_first), "z": list(expected_second)}
    np.testing.assert_array_equal(joined.only("y").predict_proba(ROWS), first.predict_proba(ROWS))
    assert str(joined)
    differences = diff(joined.only("y"), second).disagreements(ROWS)
    np.testing.assert_array_equal(differences, expected_first != expected_second)
    answers = query('first :- y("a"). second :- z("a").', [first, second], data=ROWS)
    np.testing.assert_array_equal(answers["first"].rows, expected_first == "a")
    np.testing.assert_array_equal(answers["second"].rows, expected_second == "a")


@pytest.mark.filterwarnings("ignore::conjoin.solver.integration.IntegrationWarning")
@pytest.mark.parametrize("method", ["auto", "average"])
@pytest.mark.parametrize("seed", range(8))
def test_integrated_sources_predict_as_before(seed, method):
    sources = generate_pair(seed)
    integrated = integrate(sources, method=method)
    for source, stored_source in zip(sources, integrated.decision.sources, strict=True):
        extracted = replace(integrated, decisions=(stored_source.decision,))
        assert list(extracted.predict(ROWS)) == list(source.predict(ROWS))


@pytest.mark.parametrize("method", ["auto", "average"])
def test_integrate_is_unchanged_on_rows_without_codes(method):
    linear_models = [generate_model(seed, "linear", classes=CLASSES) for seed in (1, 2)]
    first, second = (
        replace(model, decisions=(replace(model.decision, probabilities=None),)) for model in linear_models
    )
    coded = replace(first, features=tuple(replace(feature, missing_codes=(-9,)) for feature in first.features))
    with pytest.warns(IntegrationWarning, match="model 1 has missing codes or recodings"):
        integrated = integrate([coded, second], method=method)
    rows = ROWS.dropna()
    assert list(integrated.predict(rows)) == list(integrate([first, second], method=method).predict(rows))


@pytest.mark.parametrize("seed", range(12))
def test_examples_are_confirmed_by_predict(seed):
    model, other = generate_pair(seed, BOX_KINDS if seed % 3 else KINDS)
    examples = []
    for label in CLASSES:
        for example in (find(model, label).example, query(f'q :- y("{label}").', model)["q"].example):
            if example is not None:
                assert model.predict(example)[0] == label
                examples.append(example)
    for claim in check(model, increasing=["x", "n"], ignores=["x", "n", "colour"]).claims:
        examples += filter(None, (claim.example, claim.other))
    row = {"x": 0.5, "n": 4, "colour": "red", "trim": "red"}
    for change in (counterfactual(model, row), explain(model, row).counterfactual):
        if change.example is not None:
            assert model.predict(change.example)[0] == change.label
            examples.append(change.example)
    for example, feature in itertools.product(examples, model.features):
        assert example[feature.name] not in (*feature.missing_codes, *dict(feature.recode))
    difference = diff(model, other)
    if difference.example is not None:
        assert difference.labels == (model.predict(difference.example)[0], other.predict(difference.example)[0])


def test_queries_exclude_missing_codes():
    feature = Feature("count", "integer", missing_codes=(0,))
    model = build_threshold_model(feature, Threshold("count", ">", -1.0), Threshold("count", "<", 1.0))
    assert find(model, 1).verdict == "none"
    assert check(model, increasing="count", ignores="count").verdict == "none"
    assert counterfactual(model, {"count": 5}).verdict == "none"
    assert query("flagged :- y(1).", model)["flagged"].verdict == "never"
    assert (
        diff(model, build_threshold_model(feature, Threshold("count", "<", -1.0), Threshold("count", ">", 1.0))).verdict
        == "none"
    )


def test_check_and_counterfactual_step_across_missing_code():
    model = build_threshold_model(Feature("count", "integer", missing_codes=(0,)), Threshold("count", "<", 0.0))
    assert check(model, increasing="count").verdict == "found"
    assert counterfactual(model, {"count": -3}).example == {"count": 1}


def test_diff_finds_a_value_that_only_one_model_treats_as_missing():
    test = Threshold("count", "<", 10.0)
    uncoded = build_threshold_model(Feature("count", "integer"), test)
    coded = build_threshold_model(Feature("count", "integer", missing_codes=(0,)), test)
    assert diff(uncoded, coded).example == {"count": 0}
    other_target = replace(uncoded.decision, target=Feature("z", "category", (0, 1)))
    assert "count < 10 and count is not 0" in str(join(coded, replace(uncoded, decisions=(other_target,))))


def test_query_decodes_recoded_value_and_excludes_it_from_proofs():
    uncoded = generate_model(0, "tree")
    features = tuple(
        replace(feature, recode=(("r", "red"),)) if feature.name == "trim" else feature for feature in uncoded.features
    )
    models = {"uncoded": uncoded, "coded": replace(uncoded, features=features)}
    row = {"x": 0.0, "n": 1, "colour": "red", "trim": "r"}
    assert query('red :- trim = "red".', models, data=row)["red"].rows.all()
    assert diff(*models.values()).verdict == "none"
    assert query("agree :- uncoded(C), coded(C).", models)["agree"].verdict == "always"


def test_diff_rejects_conflicting_recodings():
    models = [build_threshold_model(Feature("dose", recode=(("high", dose),))) for dose in (3, 4)]
    with pytest.raises(ConjoinError, match="recoding of 'dose' differs.*'high'"):
        diff(*models)
