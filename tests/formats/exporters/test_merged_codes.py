"""A merged model whose sources have different codes exports as it predicts."""

import random

import pandas as pd
import pytest

from conjoin.solver import integrate, join
from tests.support.coded_models import CASES, add_random_codes
from tests.support.exports import (
    UNDECIDED,
    assert_sql_matches_predict,
    predict_with_asp,
)
from tests.support.random_models import generate_model
from tests.support.sql_engines import get_column_types

pytestmark = pytest.mark.filterwarnings("ignore::conjoin.solver.integration.IntegrationWarning")


def generate_merged_models(kind):
    rng = random.Random(kind)
    first = add_random_codes(generate_model(1, kind, "y", ("a", "b")), rng)
    second = add_random_codes(generate_model(2, "tree", "z", ("a", "b")), rng)
    third = add_random_codes(generate_model(3, "linear", "y", ("a", "b")), rng)
    return join(first, second).only("y"), integrate([first, third])


@pytest.mark.parametrize("kind", ["oblique", "rules", "blend"])
def test_sql_agrees_with_predict(engine, kind):
    for model in generate_merged_models(kind):
        assert_sql_matches_predict(engine, model, CASES, get_column_types(model.features))


@pytest.mark.parametrize("kind", ["oblique", "rules", "blend"])
def test_asp_agrees_with_predict(kind):
    cases = random.Random(0).sample(CASES, 6)
    for model in generate_merged_models(kind):
        expected = model.predict(pd.DataFrame(cases, dtype=object))
        decided = [(predict_with_asp(model, case), label) for case, label in zip(cases, expected, strict=True)]
        decided = [pair for pair in decided if pair[0] is not UNDECIDED]
        assert decided
        assert all(actual == label for actual, label in decided)
