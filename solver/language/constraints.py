"""Validate a rule file's integrity constraints, and extract them to restrict the samples of a query."""

from collections.abc import Sequence
from dataclasses import replace

from ...rules import ConjoinError, Model
from ..engines.asp.session import Session
from ..problem import Deadline, GroundRule, Logic, Problem, Verdict
from ..witnesses.exclusions import Exclusions
from .answer_sets import AnswerSets, iter_input_patterns
from .compiler import GroundProgram, Rules, collect_statements
from .vocabulary import Vocabulary


def check_constraints(program: GroundProgram, problem: Problem, deadline: Deadline) -> None:
    """Raise ConjoinError if `program` allows no sample, or if its choices or loops exclude samples by prediction."""
    strata = program.strata
    # Clingo generates these for the bounds of choices and for classical negation.
    implicit_constraints = [
        rule for rule in strata.constraints if not (rule.body and rule.body[0] in program.violations)
    ]
    dependent_atoms: set[int] = set()
    for literals in (*strata.negative_loops, *(rule.body for rule in implicit_constraints)):
        dependencies = strata.collect_dependencies(literals)
        if not dependencies.isdisjoint(program.model_atoms):
            dependent_atoms |= dependencies
    if dependent_atoms:
        rules = [*(rule for rule in strata.rules if rule.head), *implicit_constraints]
        _check_all_predictions_allowed(program, problem, rules, dependent_atoms, deadline)
    if strata.constraints or strata.negative_loops:
        # No constraint depends on the models, so they are needed only if a choice or a loop does.
        logic = problem.logic
        if not dependent_atoms:
            inputs = {atom: condition for atom, condition in logic.inputs.items() if atom not in program.model_atoms}
            logic = Logic(logic.rules, inputs)
        _check_satisfiable(program, problem, logic, deadline)


def compile_constraints(rules: Rules, models: Sequence[Model], deadline: Deadline) -> Logic:
    """Return the constraints in `rules`, the value of a `given=` parameter, over the features of `models`."""
    targets = [target for model in models for target in model.targets]
    named_models = {}
    for index, (target, model) in enumerate(zip(targets, models, strict=False)):
        name = target if targets.index(target) == index else f"{target}_{index + 1}"
        named_models[name] = model
    program = GroundProgram(collect_statements(rules), Vocabulary.from_models(named_models), deadline)
    problem, _ = program.build_problem({})
    check_constraints(program, problem, deadline)
    return extract_constraints(program, problem)


def extract_constraints(program: GroundProgram, problem: Problem) -> Logic:
    """Return the rules of `program` that restrict the samples, with their inputs from `problem`."""
    strata = program.strata
    restricting_literals = [literal for loop in strata.negative_loops for literal in loop]
    atoms = strata.collect_required_atoms(restricting_literals)
    constraints = set(strata.constraints)
    rules = tuple(rule for rule in strata.rules if not atoms.isdisjoint(rule.head) or rule in constraints)
    atoms |= strata.collect_dependencies(literal for rule in rules for literal in rule.body)
    atoms -= program.model_atoms
    return Logic(rules, {atom: condition for atom, condition in problem.logic.inputs.items() if atom in atoms})


def _check_all_predictions_allowed(
    program: GroundProgram, problem: Problem, rules: Sequence[GroundRule], atoms: set[int], deadline: Deadline
) -> None:
    """Raise ConjoinError if those of `rules` that depend only on `atoms` have no answer set for some sample."""
    inputs = {atom: condition for atom, condition in problem.logic.inputs.items() if atom in atoms}
    solver = AnswerSets([rule for rule in rules if atoms.issuperset(map(abs, rule.body))], list(inputs))
    session = Session(replace(problem, logic=Logic((), inputs)), deadline)
    for pattern in iter_input_patterns(session, list(inputs), deadline):
        if solver.find_answer_set(pattern, deadline) is None:
            predictions = ", ".join(program.names[atom] for atom in program.predictions if pattern.get(atom))
            raise ConjoinError(
                f"{program.name}: the rules have no answer set for some predictions "
                f"({predictions or 'by probability'}), which would exclude the cases under test. Look for an atom that "
                "depends on its own negation, a choice with unsatisfiable bounds, or both a and -a. "
                "Use expect(never, ...) instead."
            )


def _check_satisfiable(program: GroundProgram, problem: Problem, logic: Logic, deadline: Deadline) -> None:
    logic = Exclusions(problem.features).constrain_logic(logic)
    verdict = (
        Session(replace(problem, logic=logic, tolerates_rounding=True), deadline).solve_goals([], deadline).verdict
    )
    if verdict == Verdict.UNKNOWN:
        # A caller that caches the constraints must not keep them unchecked after a timeout.
        deadline.check()
    if verdict != Verdict.NONE:
        return
    cause = "the constraints allow no case at all"
    hint = "A constraint states what is excluded: `:- age < 18.` keeps adults."
    location = next(iter(program.violations.values()), None)
    if location is None:
        raise ConjoinError(f"{program.name}: {cause}. {hint}")
    raise location.make_error(cause, hint)
