"""Proofs about several models cover only the rows that every model's `predict` accepts."""

import pandas as pd
import pytest

from conjoin.rules import ConjoinError, Decision, Feature, Largest, Member, Model, Threshold, Tree
from conjoin.rules.analysis.merge import merge_models
from conjoin.rules.builder import make_column_refs
from conjoin.solver import diff, query

TARGET = Feature("y", "category", ("no", "yes"))
COLOURS = ("red", "green", "blue")
DISAGREEMENT = 'differ :- old("yes"), new("no"). differ :- old("no"), new("yes"). #show differ/0.'


def build_stump(feature, condition):
    tree = Tree((condition,), (~0,), (~1,), ((0.0, 1.0), (1.0, 0.0)))
    return Model((feature,), {"tree": tree}, (Decision(TARGET, Largest(make_column_refs("tree", 2))),))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        pytest.param(
            build_stump(Feature("x", low=0, high=100), Threshold("x", ">", 150.0)),
            build_stump(Feature("x", low=0, high=200), Threshold("x", ">", 180.0)),
            id="range",
        ),
        pytest.param(
            build_stump(Feature("x", "integer", declared=True), Threshold("x", ">", 4.2)),
            build_stump(Feature("x"), Threshold("x", ">", 4.8)),
            id="integer",
        ),
        pytest.param(
            build_stump(Feature("x", "category", COLOURS[:2], declared=True), Member("x", ("red",))),
            build_stump(Feature("x", "category", COLOURS), Member("x", ("red", "blue"))),
            id="category",
        ),
        pytest.param(
            build_stump(Feature("x", rejects_blank=True), Threshold("x", ">", 0.0)),
            build_stump(Feature("x", optional=True), Threshold("x", ">", 0.0, blank=True)),
            id="missing",
        ),
    ],
)
def test_diff_and_query_ignore_differences_on_rejected_rows(old, new):
    assert diff(old, new).verdict == "none"
    assert diff(new, old).verdict == "none"
    assert query(DISAGREEMENT, {"old": old, "new": new})["differ"].verdict == "never"


def test_query_example_is_accepted_by_both_models():
    old = build_stump(Feature("x", low=0, high=100), Threshold("x", ">", 99.5))
    new = build_stump(Feature("x", low=50, high=900), Threshold("x", ">", 800.0))
    example = query(DISAGREEMENT, {"old": old, "new": new})["differ"].example
    assert (old.predict(example)[0], new.predict(example)[0]) == ("yes", "no")


@pytest.mark.parametrize("repeat_count", [1, 50])
def test_merge_models_accepts_a_missing_code_outside_the_common_range(repeat_count):
    old = build_stump(Feature("x", low=0, high=100, missing_codes=(999,)), Threshold("x", ">", 50.0))
    new = build_stump(Feature("x"), Threshold("x", ">", 50.0))
    merged = merge_models([old, new], ["old", "new"], common_inputs=True)
    rows = pd.DataFrame({"x": [60.0, 999.0] * repeat_count})
    for source, decisions in zip([old, new], merged.decisions, strict=True):
        model = Model(merged.features, merged.values, decisions)
        assert model.predict(rows).tolist() == source.predict(rows).tolist()
        with pytest.raises(ConjoinError, match="998 is outside the declared range"):
            model.predict(rows - 1)


def test_diff_rejects_disjoint_ranges():
    old = build_stump(Feature("x", high=17), Threshold("x", ">", 5.0))
    new = build_stump(Feature("x", low=18), Threshold("x", ">", 50.0))
    with pytest.raises(ConjoinError, match="declared ranges of 'x' .* do not overlap"):
        diff(old, new)
