"""An integrated model's values in the usual case: no source abstains, and none decodes a code of its own."""

from collections.abc import Mapping
from typing import NamedTuple

from ..conditions import Condition, Linear, Score
from ..values import Function, RuleSet, Sum, Tree, Value
from .linear import get_linear_form
from .overrides import strip_corrections

ALWAYS_EXCEEDED_BOUND = -1e308
"""A score is at least this wherever it is defined."""


class UsualCase(NamedTuple):
    values: dict[str, Value]
    code_conditions: list[Condition]
    """Where one of these is true, a source decodes a value, and `values` do not apply."""
    may_abstain: bool


def assume_usual_case(values: Mapping[str, Value]) -> UsualCase:
    """Return `values` without corrections for codes or abstention, and with constant trees as linear forms."""
    simplified = strip_corrections(values)
    code_conditions = []
    may_abstain = False
    for name, original in values.items():
        if isinstance(original, Sum) and simplified[name] is not original:
            corrections = values[original.terms[1].value]
            assert isinstance(corrections, RuleSet)
            code_conditions += [condition for clause in corrections.clauses for condition in clause.conditions]
        match original:
            case Function("coalesce", (first, _)):
                simplified[name] = Sum((first,))
                may_abstain = True
            case Function("quotient", (total, divisor)):
                form = get_linear_form(simplified, divisor)
                if form and not form.terms and form.offset:
                    simplified[name] = Sum((total,), divisor=form.offset)
            case Tree(tests=(), leaves=((constant,),)):
                simplified[name] = Linear((), constant)
            case RuleSet(clauses=(clause, *_)) if clause.outputs and len(clause.outputs) == 1:
                if not clause.exceptions and all(_is_usually_true(simplified, test) for test in clause.conditions):
                    simplified[name] = Linear((), clause.outputs[0])
    return UsualCase(simplified, list(dict.fromkeys(code_conditions)), may_abstain)


def _is_usually_true(values: Mapping[str, Value], condition: Condition) -> bool:
    """Return whether `condition` only tests that a score is defined, or that a larger constant exceeds its bound."""
    if not isinstance(condition, Score) or condition.minus or condition.op not in (">", ">="):
        return False
    if condition.bound == ALWAYS_EXCEEDED_BOUND:
        return True
    form = get_linear_form(values, condition.of)
    return form is not None and not form.terms and form.offset > condition.bound
