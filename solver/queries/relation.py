"""Convert a stratified rule file to a model with a boolean target for each atom, which any back end can run."""

from collections.abc import Iterable

from msgspec.structs import replace

from ...rules import Clause, Condition, ConjoinError, Decision, Feature, Largest, Model, RuleSet, Value
from ...rules.builder import make_column_refs
from ..language.compiler import GroundProgram, Rules, collect_statements
from ..language.constraints import check_constraints
from ..language.label_terms import symbol_to_label
from ..language.symbolic import ConditionAlgebra, get_conjuncts
from ..language.vocabulary import Models, Vocabulary
from ..problem import Deadline

ALLOWED = "allowed by the constraints"


def as_relation(
    rules: Rules, models: Models, columns: Iterable[Feature] = (), timeout: float | None = 60, use_views: bool = False
) -> Model:
    """Return a model with a target for each shown atom of `rules`, and one named `ALLOWED` if there are constraints.

    Args:
        columns: The table's columns that none of `models` has. Categories that `rules` name are added to them.
        use_views: Add the features of `category_views.py`, which the back end must compute.
    """
    deadline = Deadline(timeout)
    columns_by_name = {feature.name: feature for feature in columns}
    program = GroundProgram(collect_statements(rules), Vocabulary.from_models(models, columns_by_name), deadline)
    if not program.strata.is_stratified:
        raise ConjoinError(
            f"{program.name}: rules with choices or with recursion through negation need a solver. Use query with data."
        )
    used_columns = {name: columns_by_name[name] for name in program.columns}
    _, interpreter = program.build_problem(used_columns)
    for name, symbol in interpreter.absent_categories:
        if (category := symbol_to_label(symbol)) is not None:
            column = used_columns[name]
            used_columns[name] = replace(column, kind="category", categories=(*column.categories, category))
    problem, interpreter = program.build_problem(used_columns, use_views)
    check_constraints(program, problem, deadline)
    values = interpreter.values
    algebra = ConditionAlgebra(interpreter.features, values, program.get_user_name)
    atom_values, is_allowed = program.strata.evaluate(problem.logic.inputs, program.shown.values(), algebra)
    decisions = [
        _add_boolean_decision(values, key, algebra.build_conjunction([is_allowed, atom_values[atom]]))
        for key, atom in program.shown.items()
    ]
    if program.strata.constraints:
        decisions.append(_add_boolean_decision(values, ALLOWED, is_allowed))
    if not decisions:
        raise ConjoinError(f"{program.name}: the rules show no atom. Define one, as in old :- age > 60.")
    return Model(problem.features, values, tuple(decisions))


def _add_boolean_decision(values: dict[str, Value], name: str, condition: Condition) -> Decision:
    """Add the indicator of `condition` to `values`, and return its decision for the target `name`."""
    value_name = f"answer {name}"
    values[value_name] = RuleSet((Clause(get_conjuncts(condition), (0.0, 1.0)), Clause((), (1.0, 0.0))))
    target = Feature(name, "category", (False, True))
    return Decision(target, Largest(make_column_refs(value_name, 2)), method="rule file")
