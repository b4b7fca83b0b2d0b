"""Finding the values that a part of a model refers to, and renaming them."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from msgspec.structs import replace

from ..conditions import AllOf, Condition, Linear, Ref, Score
from ..outputs import Decision, Largest
from ..values import Clause, Function, RuleSet, Sum, Tree, Value, flatten_clauses

type Rename = Callable[[str], str]


def iter_atomic_conditions(conditions: Iterable[Condition]) -> Iterator[Condition]:
    """Yield `conditions`, with each `AllOf` replaced by its operands, recursively."""
    for condition in conditions:
        if isinstance(condition, AllOf):
            yield from iter_atomic_conditions(condition.conditions)
        else:
            yield condition


def collect_refs(conditions: Iterable[Condition]) -> list[Ref]:
    """Return the value columns that `conditions` read."""
    refs = []
    for condition in iter_atomic_conditions(conditions):
        if isinstance(condition, Score):
            refs.append(condition.of)
            if condition.minus is not None:
                refs.append(condition.minus)
    return refs


def collect_inputs(value: Value) -> list[Ref]:
    """Return the value columns that `value` reads directly."""
    match value:
        case Tree():
            return collect_refs(value.arrays.get_distinct_conditions().values())
        case RuleSet():
            return collect_refs(
                condition for clause in flatten_clauses(value.clauses) for condition in clause.conditions
            )
        case Sum():
            return list(value.terms)
        case Function():
            return list(value.arguments)
        case Linear():
            return []


def select_required_values(values: Mapping[str, Value], roots: Iterable[Ref]) -> dict[str, Value]:
    """Return the `values` that `roots` name or depend on, in their original order."""
    names = {root.value for root in roots}
    for name in reversed(list(values)):
        if name in names:
            names.update(ref.value for ref in collect_inputs(values[name]))
    return {name: value for name, value in values.items() if name in names}


def rename_values(values: Mapping[str, Value], rename: Rename) -> dict[str, Value]:
    """Return `values` with `rename` applied to each name and each reference."""
    renamed = {}
    for name, value in values.items():
        # A value without references is reused, which preserves a tree's cached arrays.
        renamed[rename(name)] = _rename_inputs(value, rename) if collect_inputs(value) else value
    return renamed


def rename_decision(decision: Decision, rename: Rename) -> Decision:
    """Return `decision` with `rename` applied to each reference, including those of its sources."""
    scores = _rename_refs(decision.scores, rename)
    choice = decision.choice
    return replace(
        decision,
        choice=Largest(scores) if isinstance(choice, Largest) else replace(choice, score=scores[0]),
        probabilities=decision.probabilities and _rename_refs(decision.probabilities, rename),
        sources=tuple(
            replace(source, decision=rename_decision(source.decision, rename)) for source in decision.sources
        ),
    )


def rename_condition(condition: Condition, rename: Rename) -> Condition:
    """Return `condition` with `rename` applied to each reference."""
    match condition:
        case Score(of=of, minus=minus):
            return replace(condition, of=_rename_ref(of, rename), minus=minus and _rename_ref(minus, rename))
        case AllOf(conditions=operands):
            return replace(condition, conditions=_rename_conditions(operands, rename))
        case _:
            return condition


def _rename_inputs(value: Value, rename: Rename) -> Value:
    match value:
        case Tree():
            return replace(value, tests=_rename_conditions(value.tests, rename))
        case RuleSet():
            return replace(value, clauses=_rename_clauses(value.clauses, rename))
        case Sum():
            return replace(value, terms=_rename_refs(value.terms, rename))
        case Function():
            return replace(value, arguments=_rename_refs(value.arguments, rename))
        case Linear():
            return value


def _rename_clauses(clauses: tuple[Clause, ...], rename: Rename) -> tuple[Clause, ...]:
    return tuple(
        replace(
            clause,
            conditions=_rename_conditions(clause.conditions, rename),
            exceptions=_rename_clauses(clause.exceptions, rename),
        )
        for clause in clauses
    )


def _rename_conditions(conditions: tuple[Condition, ...], rename: Rename) -> tuple[Condition, ...]:
    return tuple(rename_condition(condition, rename) for condition in conditions)


def _rename_refs(refs: tuple[Ref, ...], rename: Rename) -> tuple[Ref, ...]:
    return tuple(_rename_ref(ref, rename) for ref in refs)


def _rename_ref(ref: Ref, rename: Rename) -> Ref:
    return Ref(rename(ref.value), ref.column)
