"""Each query on small random models, compared with enumeration of all cells. CONJOIN_ROUNDS=20 runs thousands."""

import itertools
import math
import random

import pytest
from msgspec.structs import replace

from conjoin.rules import AllOf
from conjoin.solver import check, counterfactual, diff, explain, find
from conjoin.solver.engines import selection
from conjoin.solver.engines.branch_and_bound import search, search_kernel
from tests.support.environment import ROUNDS
from tests.support.random_models import BOX_KINDS, generate_model, list_grid_samples
from tests.support.reference import Reference, predict, probabilities

SAMPLES = list_grid_samples()
SCALE = {"x": 0.7, "n": 1.3}


def satisfies_conjunction_constraints(sample):
    violates_first = sample["n"] > 2 and sample["colour"] == "red"
    violates_second = (sample["x"] or 0) > 1 and sample["trim"] == "green"
    return not violates_first and not violates_second


def satisfies_count_constraint(sample):
    atoms = [sample["x"] is not None and sample["x"] <= 0, sample["trim"] == "red", sample["n"] > 3]
    return sample["n"] != 2 and sum(atoms) < 2


CONSTRAINT_ORACLES = {
    None: lambda sample: True,
    ':- n > 2, colour = "red". :- x > 1, trim = "green".': satisfies_conjunction_constraints,
    ':- n = 2. a :- x <= 0. b :- trim = "red". c :- n > 3. :- #count { 1: a; 2: b; 3: c } >= 2.': (
        satisfies_count_constraint
    ),
    # Branch and bound cannot encode a choice rule.
    '{ rare }. :- n > 2, not rare. :- rare, trim = "red".': lambda sample: sample["n"] <= 2 or sample["trim"] != "red",
}


@pytest.fixture(autouse=True, scope="module")
def compile_kernel():
    _ = search_kernel.search_cells.compiled


@pytest.fixture(autouse=True)
def limit_sampling(monkeypatch):
    """On such small models, sampling would find nearly every witness, and hide a search that misses one."""
    selections = itertools.cycle([False] * 6 + [True])
    sampling_entry = next(entry for entry in selection.ENGINE_TABLE if entry.name == "sampling")
    for task in ("goal", "pair"):
        monkeypatch.setitem(sampling_entry.tasks, task, lambda _: next(selections))


def generate_problems(count):
    for seed in range(count * ROUNDS):
        rng = random.Random(seed)
        given = rng.choice([None, None, None, *CONSTRAINT_ORACLES])
        model = generate_model(seed, rng.choice(BOX_KINDS))
        yield seed, rng, model, given, list(filter(CONSTRAINT_ORACLES[given], SAMPLES))


def satisfies_conditions(conditions, sample):
    return Reference({}, sample).evaluate_condition(AllOf(tuple(conditions)))


def is_within_limits(within, sample):
    for name, limits in within.items():
        value = sample[name]
        if name == "colour":
            is_inside = value in limits
        else:
            low, high = limits
            is_inside = value is not None and (low is None or low <= value) and value <= high
        if not is_inside:
            return False
    return True


def list_pairs_differing_in(samples, name):
    groups = {}
    for sample in samples:
        other_values = tuple(value for feature, value in sample.items() if feature != name)
        groups.setdefault(other_values, []).append(sample)
    return [pair for group in groups.values() for pair in itertools.combinations(group, 2)]


def compute_distance(row, sample, norm):
    costs = []
    for name in row:
        if name in SCALE and None not in (row[name], sample[name]):
            costs.append(abs(row[name] - sample[name]) / SCALE[name])
        else:
            costs.append(float(row[name] != sample[name]))
    return {"l1": sum(costs), "linf": max(costs), "l0": sum(cost > 0 for cost in costs)}[norm]


def test_find_matches_enumeration():
    for seed, rng, model, given, samples in generate_problems(150):
        low = rng.choice((None, 0, 0.5, 1))
        colours = rng.sample(["red", "green", "blue", None], 2)
        within = dict(rng.sample([("x", (low, 2)), ("n", (1, 3.5)), ("colour", colours)], rng.randrange(4)))
        predictions = [(predict(model, sample), sample) for sample in samples if is_within_limits(within, sample)]
        for label in (*model.classes, None):
            witnesses = [sample for prediction, sample in predictions if prediction == label]
            finding = find(model, label, within, given=given)
            assert finding.verdict == ("found" if witnesses else "none"), seed
            if witnesses:
                example = finding.example
                assert predict(model, example) == label, seed
                assert is_within_limits(within, example) and CONSTRAINT_ORACLES[given](example), seed
                if None in example.values():
                    assert all(None in witness.values() for witness in witnesses), seed


def test_find_with_hill_climbing_matches_enumeration(monkeypatch):
    """Only a long search climbs, so here each step is a separate kernel call and earns several moves."""
    monkeypatch.setattr(search, "_OPERATIONS_PER_CALL", 0)
    monkeypatch.setattr(search, "_TREE_NODES_PER_MOVE", 2)
    for seed, _, model, given, samples in generate_problems(60):
        reachable_labels = {predict(model, sample) for sample in samples if sample["n"] > 0}
        for label in model.classes:
            example = find(model, label, {"n": (1, None)}, given=given).example
            assert (example is not None) == (label in reachable_labels), seed
            assert example is None or (predict(model, example) == label and example["n"] > 0), seed


def test_diff_matches_enumeration():
    for seed, rng, old, given, samples in generate_problems(100):
        new = generate_model(seed + 10**6, rng.choice(BOX_KINDS))
        if seed % 2:
            # The same model, with one value replaced.
            other_values = generate_model(seed + 10**6, "boosted").values
            name = next((name for name in old.values if "tree 1" in name and name in other_values), None)
            new = replace(old, values=old.values | ({name: other_values[name]} if name else {}))
        disagreements = [sample for sample in samples if predict(old, sample) != predict(new, sample)]
        finding = diff(old, new, given=given)
        assert finding.verdict == ("found" if disagreements else "none"), seed
        if disagreements:
            assert CONSTRAINT_ORACLES[given](finding.example), seed
            assert satisfies_conditions(finding.region, finding.example), seed
            region_samples = [sample for sample in samples if satisfies_conditions(finding.region, sample)]
            for sample in [finding.example, *region_samples]:
                assert (predict(old, sample), predict(new, sample)) == finding.labels, seed
            assert finding.disagreements(SAMPLES).tolist() == [sample in disagreements for sample in SAMPLES], seed


def test_check_ignores_matches_enumeration():
    for seed, rng, model, given, samples in generate_problems(100):
        name = rng.choice(list(SAMPLES[0]))
        labels = {id(sample): predict(model, sample) for sample in samples}
        pairs = list_pairs_differing_in(samples, name)
        is_violated = any(labels[id(first)] != labels[id(second)] for first, second in pairs)
        finding = check(model, ignores=[name], given=given)
        assert finding.verdict == ("found" if is_violated else "none"), seed
        if is_violated:
            first = finding.example
            second = finding.other
            assert first | {name: second[name]} == second and predict(model, first) != predict(model, second), seed
            assert CONSTRAINT_ORACLES[given](first) and CONSTRAINT_ORACLES[given](second), seed


def test_check_monotonicity_matches_enumeration():
    for seed, rng, model, given, samples in generate_problems(120):
        name = rng.choice(("x", "n"))
        sign = rng.choice((1, -1))
        class_index = rng.randrange(len(model.classes))
        outputs = {id(sample): sign * probabilities(model, sample)[class_index] for sample in samples}
        pairs = [(first, second) for first, second in list_pairs_differing_in(samples, name) if first[name] is not None]
        decreases = [outputs[id(first)] - outputs[id(second)] for first, second in pairs]
        max_decrease = max((decrease for decrease in decreases if decrease > 0), default=0)
        claim = {"increasing" if sign > 0 else "decreasing": [name]}
        finding = check(model, **claim, label=model.classes[class_index], given=given)
        expected_verdicts = ["found" if max_decrease else "none"]
        if 0 < max_decrease < 1e-12:
            # The reference and the compiled scorer may round differently.
            expected_verdicts.append("none")
        assert finding.verdict in expected_verdicts, seed
        if max_decrease >= 1e-12:
            first = finding.example
            second = finding.other
            assert first | {name: second[name]} == second and first[name] < second[name], seed
            assert CONSTRAINT_ORACLES[given](first) and CONSTRAINT_ORACLES[given](second), seed
            decrease = sign * (probabilities(model, first)[class_index] - probabilities(model, second)[class_index])
            assert decrease > 0 and finding.size == pytest.approx(decrease), seed


def test_explain_returns_sufficient_minimal_reason():
    for seed, rng, model, given, samples in generate_problems(100):
        row = rng.choice(samples)
        label = predict(model, row)
        explanation = explain(model, row, given=given)
        other_samples = [sample for sample in samples if predict(model, sample) != label]
        assert explanation.label == label and explanation.minimal, seed
        assert satisfies_conditions(explanation.reason, row), seed
        assert not any(satisfies_conditions(explanation.reason, sample) for sample in other_samples), seed
        for dropped in explanation.reason:
            remaining = [condition for condition in explanation.reason if condition is not dropped]
            assert any(satisfies_conditions(remaining, sample) for sample in other_samples), seed


def test_counterfactual_matches_enumeration():
    threshold_samples = [sample for sample in SAMPLES if sample["x"] in (0, 1, 2)]
    near_thresholds = [sample | {"x": sample["x"] + step} for sample in threshold_samples for step in (-1e-9, 1e-9)]
    for seed, rng, model, given, _ in generate_problems(120):
        row = rng.choice(SAMPLES)
        norm = rng.choice(("l1", "linf", "l0"))
        to = rng.choice((None, *model.classes))
        frozen = rng.sample(list(row), rng.randrange(2))
        increasing = ["n"] if seed % 2 else []
        labels = [to] if to else [label for label in model.classes if label != predict(model, row)]

        def is_valid(sample, row=row, frozen=frozen, increasing=increasing, given=given, model=model, labels=labels):
            return (
                all(sample[name] == row[name] for name in frozen)
                and all(sample[name] >= row[name] for name in increasing)
                and CONSTRAINT_ORACLES[given](sample)
                and predict(model, sample) in labels
            )

        witnesses = list(filter(is_valid, SAMPLES + near_thresholds))
        non_missing_names = [name for name in row if row[name] is not None]
        complete_witnesses = [sample for sample in witnesses if None not in map(sample.get, non_missing_names)]
        result = counterfactual(model, row, to, frozen, norm, SCALE, increase_only=increasing, given=given)
        assert result.verdict == ("found" if witnesses else "none"), seed
        if witnesses:
            expected = min(compute_distance(row, sample, norm) for sample in complete_witnesses or witnesses)
            assert is_valid(result.example) and result.optimal, seed
            assert result.distance == pytest.approx(compute_distance(row, result.example, norm)), seed
            assert math.isclose(result.distance, expected, abs_tol=1e-5), seed
