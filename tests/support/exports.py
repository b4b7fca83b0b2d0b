"""Models and oracles for the tests of the SQL and ASP exporters."""

import clingo
import numpy as np
import pandas as pd

from conjoin.formats import to_asp, to_sql
from conjoin.rules import Clause, Decision, Feature, Largest, Model, RuleSet
from conjoin.rules.builder import make_column_refs

UNDECIDED = object()
"""The result of `predict_with_asp` where rounding could change the class."""

SPECIAL_STRINGS = (
    "it's",
    'say "x"',
    "a;b -- c",
    "back\\slash\\",
    "Zürich ☃",
    "select",
    "`tick`",
    "100%s {0} ?",
    "a\nb",
    "_cj0_x",
)


def build_first_match_model(feature, conditions):
    """Return a model whose class is the index of the first of `conditions` that holds, or else their count."""
    classes = tuple(range(len(conditions) + 1))
    one_hot = [tuple(row) for row in np.eye(len(classes)).tolist()]
    clauses = [Clause((condition,), one_hot[index]) for index, condition in enumerate(conditions)]
    clauses.append(Clause((), one_hot[-1]))
    decision = Decision(Feature("y", "category", classes), Largest(make_column_refs("rules", len(classes))))
    return Model((feature,), {"rules": RuleSet(tuple(clauses))}, (decision,))


def assert_sql_matches_predict(engine, model, samples, types=None, table="cases", exact=False):
    """Compare the SQL for `model` with `predict` on `samples`, which are first loaded if `types` is given."""
    if types:
        engine.load_table(types, samples, table)
    has_probabilities = model.decision.probabilities is not None
    actual = engine.run_query(to_sql(model, [table], engine.dialect, probabilities=has_probabilities))
    rows = pd.DataFrame(samples, dtype=object)
    probability_names = [f"probability_{label}" for label in model.classes if has_probabilities]
    assert list(actual) == ["row_id", *samples[0], "prediction", *probability_names]
    assert actual["prediction"] == model.predict(rows).tolist()
    if has_probabilities:
        probabilities = np.array([actual[name] for name in probability_names], float).T
        tolerances = {"rtol": 0, "atol": 0} if exact else {"rtol": 1e-13, "atol": 1e-15}
        np.testing.assert_allclose(probabilities, model.predict_proba(rows), **tolerances)


def solve_program(program):
    """Return the shown atoms of the only answer set of `program`, which must ground without warnings."""
    messages = []
    control = clingo.Control(["0"], logger=lambda _, message: messages.append(message))
    control.add(program)
    control.ground()
    with control.solve(yield_=True) as answer_sets:
        (atoms,) = [answer_set.symbols(shown=True) for answer_set in answer_sets]
    assert not messages
    return atoms


def predict_with_asp(model, sample):
    """Return the class that the exported `model` gives `sample`, None for no prediction, or `UNDECIDED`."""
    (atom,) = [atom for atom in solve_program(to_asp(model, sample)) if atom.name != "unseen"]
    if atom.name != "prediction":
        return {"undecided": UNDECIDED, "no_prediction": None}[atom.name]
    label = atom.arguments[1]
    return label.string if label.type == clingo.SymbolType.String else label.number
