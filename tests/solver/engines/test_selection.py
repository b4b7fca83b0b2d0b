"""The engine table and its selector."""

import pytest
from msgspec.structs import replace

from conjoin.rules import Feature
from conjoin.solver import diff, explain, find
from conjoin.solver.engines import selection
from conjoin.solver.engines.asp import engine as clingo_engine
from conjoin.solver.engines.branch_and_bound import engine as branch_and_bound_engine
from conjoin.solver.engines.selection import EngineEntry, ProblemSize, accept_any_size, select_engines
from tests.support.exception_rules import MODEL
from tests.support.random_models import KINDS, generate_model

BRUTE_FORCE = EngineEntry("brute_force", "tests.support.brute_force_engine", {"goal": accept_any_size})
ROW = {"x": 1, "n": 2, "colour": "red", "trim": "red"}


def build_finite_model(seed):
    model = generate_model(seed, KINDS[seed % len(KINDS)], classes=("a", "b"))
    finite_x = Feature("x", "integer", low=-2, high=3, optional=True)
    return replace(model, features=tuple(finite_x if feature.name == "x" else feature for feature in model.features))


def run_queries(seed):
    model = build_finite_model(seed)
    findings = [find(model, label, {"n": (1, 3)}, given=":- x > 2.") for label in ("a", "b", None)]
    findings.append(diff(model, build_finite_model(seed + 100)))
    for label, finding in zip(("a", "b"), findings, strict=False):
        assert finding.example is None or model.predict(finding.example)[0] == label
    return [finding.verdict for finding in findings], explain(model, ROW).reason


@pytest.mark.parametrize("seed", range(len(KINDS)))
def test_registered_engine_matches_builtin_engines(seed, monkeypatch):
    expected = run_queries(seed)
    monkeypatch.setattr(selection, "ENGINE_TABLE", [BRUTE_FORCE, *selection.ENGINE_TABLE])
    monkeypatch.delattr(clingo_engine, "solve")
    monkeypatch.delattr(branch_and_bound_engine, "solve")
    assert run_queries(seed) == expected


def test_inconclusive_engine_passes_goal_to_next_engine(monkeypatch):
    monkeypatch.setattr(selection, "ENGINE_TABLE", [BRUTE_FORCE, *selection.ENGINE_TABLE])
    assert find(replace(MODEL), "ill").verdict == "found"


def test_find_is_unknown_if_every_engine_is_inconclusive(monkeypatch):
    monkeypatch.setattr(selection, "ENGINE_TABLE", [BRUTE_FORCE])
    finding = find(replace(MODEL), "ill")
    assert (finding.verdict, finding.unknown_reason) == ("unknown", "incomplete")


@pytest.mark.parametrize(
    ("task", "size", "expected"),
    [
        ("goal", ProblemSize(leaf_count=20_000, is_additive=True), ["branch_and_bound", "clingo"]),
        ("pair", ProblemSize(leaf_count=20_001, is_additive=True), ["branch_and_bound", "sampling", "clingo"]),
        ("goal", ProblemSize(leaf_count=201), ["branch_and_bound", "sampling", "clingo"]),
        ("atom", ProblemSize(leaf_count=99), ["clingo"]),
        ("atom", ProblemSize(leaf_count=100), ["branch_and_bound", "sampling", "clingo"]),
        ("join", ProblemSize(combination_count=65), ["clingo", "descent"]),
        ("join", ProblemSize(combination_count=65, has_class_regions=True), ["descent"]),
    ],
)
def test_select_engines_applies_size_limits(task, size, expected):
    assert list(select_engines(task, size)) == expected
