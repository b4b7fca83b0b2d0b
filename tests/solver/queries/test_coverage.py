"""The remarks on missing values follow what the constraints allow."""

import pytest

from conjoin.solver import find, query
from tests.support.random_models import generate_model

MODEL = generate_model(0, "tree")


@pytest.mark.parametrize(
    ("constraints", "allows_missing"),
    [
        (":- x < 0.", True),
        (":- x < 0. :- missing(x), n > 2.", True),
        (":- x < 0. :- missing(x).", False),
        (":- not x >= 0.", False),
        ("valid :- x >= 0. valid :- n > 9. :- not valid.", False),
    ],
)
def test_missing_values_are_mentioned_only_if_allowed(constraints, allows_missing):
    for remarks in (find(MODEL, "a", given=constraints).remarks, query(constraints + " big :- x > 5.", MODEL).coverage):
        text = " ".join(remarks)
        assert ("do not catch missing values in x." in text) == allows_missing
        assert ("; missing values in x and colour" in text) == allows_missing
