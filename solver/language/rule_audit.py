"""Check that the rules of a rule model never conflict, and find the samples that no rule covers."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ...rules import ConjoinError, OutOfBudget
from ...rules.text.formatting import ConditionFormatter
from ...rules.values import Outputs
from ..engines.asp.session import Session
from ..generalization.regions import Regions
from ..problem import Deadline, GroundRule, Logic, Problem, Undecided, Verdict
from ..witnesses.simplification import decode_point
from .compiler import GroundProgram
from .source import SourceLocation

_MAX_LISTED_GAPS = 5


class TargetRule(NamedTuple):
    """A ground rule that derives an atom of the target."""

    location: SourceLocation
    rule: GroundRule

    @property
    def head(self) -> int:
        return self.rule.head[0]


def audit_rules(
    program: GroundProgram,
    problem: Problem,
    target_rules: Sequence[TargetRule],
    outputs: Mapping[int, Outputs],
    deadline: Deadline,
) -> tuple[str, ...]:
    """Return notes on the samples that `target_rules` do not cover, given the `outputs` of each head atom.

    Raises:
        ConjoinError: If two rules with different outputs apply to one sample.
    """
    heads_by_outputs = defaultdict(list)
    for head, head_outputs in outputs.items():
        heads_by_outputs[head_outputs].append(head)
    first_free_atom = program.false + 2
    group_atoms = tuple(range(first_free_atom, first_free_atom + len(heads_by_outputs)))
    covered_atom = first_free_atom + len(group_atoms)
    conflict_atom = covered_atom + 1
    rules = list(problem.logic.rules)
    for group_atom, heads in zip(group_atoms, heads_by_outputs.values(), strict=True):
        rules += [GroundRule((group_atom,), (head,)) for head in heads]
    weights = (1,) * len(group_atoms)
    rules.append(GroundRule((covered_atom,), group_atoms, False, weights, 1))
    rules.append(GroundRule((conflict_atom,), group_atoms, False, weights, 2))
    session = Session(replace(problem, logic=Logic(tuple(rules), problem.logic.inputs)), deadline)

    body_atoms = [abs(literal) for _, rule in target_rules for literal in rule.body]
    conflict = session.solve_goals([conflict_atom], deadline, body_atoms)
    if conflict.point is not None:
        sample = ConditionFormatter(problem.features).format_sample(decode_point(problem.features, conflict.point))
        raise _make_conflict_error(program, target_rules, outputs, conflict.atoms, sample)
    if conflict.verdict == Verdict.UNKNOWN:
        message = f"{program.name}: it is unknown whether the rules contradict each other."
        raise Undecided(message, deadline.get_unknown_reason())
    return _describe_gaps(session, covered_atom, deadline)


def _make_conflict_error(
    program: GroundProgram,
    target_rules: Sequence[TargetRule],
    outputs: Mapping[int, Outputs],
    true_atoms: Collection[int],
    sample: str,
) -> ConjoinError:
    applicable = [
        target_rule
        for target_rule in target_rules
        if all((abs(literal) in true_atoms) == (literal > 0) for literal in target_rule.rule.body)
    ]
    first = applicable[0]
    second = next(target_rule for target_rule in applicable if outputs[target_rule.head] != outputs[first.head])
    return second.location.make_error(
        f"this rule gives {program.names[second.head]}, "
        f"but the one on line {first.location.line} gives {program.names[first.head]}",
        f"Both apply to this case: {sample}. Narrow one of them.",
    )


def _describe_gaps(session: Session, covered_atom: int, deadline: Deadline) -> tuple[str, ...]:
    regions = Regions(
        lambda: (session, session.get_literal(-covered_atom)),
        "no rule applies, so there is no prediction",
        deadline.remaining,
    )
    try:
        gaps = regions[: _MAX_LISTED_GAPS + 1]
    except OutOfBudget:
        return ("It is unknown whether the rules cover every case.",)
    notes = list(map(str, gaps[:_MAX_LISTED_GAPS]))
    if len(gaps) > _MAX_LISTED_GAPS:
        notes.append("The rules leave further cases uncovered.")
    return tuple(notes)
