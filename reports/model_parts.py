"""Collection of the conditions and linear terms that a model contains."""

from collections.abc import Iterable

from ..rules import Condition, Inequality, Linear, Model, Points, RuleSet, Slope, Tree
from ..rules.analysis.dependencies import iter_atomic_conditions
from ..rules.values import flatten_clauses


def collect_atomic_conditions(model: Model) -> list[Condition]:
    """Return the atomic conditions of all trees and rule sets of `model`, with repeats."""
    conditions: list[Condition] = []
    for value in model.values.values():
        if isinstance(value, Tree):
            conditions += value.tests
        elif isinstance(value, RuleSet):
            for clause in flatten_clauses(value.clauses):
                conditions += clause.conditions
    return list(iter_atomic_conditions(conditions))


def collect_linear_terms(model: Model, conditions: Iterable[Condition]) -> list[Slope | Points]:
    """Return the terms of the linear scores of `model`, and of the inequalities among its atomic `conditions`."""
    forms = [value for value in model.values.values() if isinstance(value, Linear)]
    forms += [condition.form for condition in conditions if isinstance(condition, Inequality)]
    return [term for form in forms for term in form.terms]
