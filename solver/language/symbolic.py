"""Convert the atoms of a stratified program to conditions, which every back end can evaluate."""

from collections.abc import Callable, Mapping, Sequence

from ...rules import (
    AllOf,
    Clause,
    Condition,
    ConjoinError,
    Feature,
    Member,
    Missing,
    Ref,
    RuleSet,
    Score,
    Sum,
    Threshold,
    Value,
)
from ...rules.analysis.domains import Box
from ...rules.conditions import build_disjunction

ALWAYS = AllOf(())
NEVER = AllOf((), negated=True)

_MAX_INLINED_NODES = 60
"""A larger condition becomes a named value. Inlining shared atoms could make conditions grow exponentially."""
_MAX_VALUES = 200_000


class ConditionAlgebra:
    """The `Algebra` of conditions over `features`. It adds auxiliary values to `values`, named by `get_atom_name`."""

    def __init__(
        self, features: Mapping[str, Feature], values: dict[str, Value], get_atom_name: Callable[[int], str | None]
    ) -> None:
        self._features = features
        self._values = values
        self._get_atom_name = get_atom_name

    def build_negation(self, operand: Condition) -> Condition:
        return ~operand

    def build_conjunction(self, operands: Sequence[Condition]) -> Condition:
        conjuncts = tuple(dict.fromkeys(conjunct for operand in operands for conjunct in get_conjuncts(operand)))
        if NEVER in conjuncts:
            return NEVER
        return conjuncts[0] if len(conjuncts) == 1 else AllOf(conjuncts)

    def build_weight_constraint(
        self, lower_bound: int, weights: Sequence[int], operands: Sequence[Condition]
    ) -> Condition:
        total = Sum(tuple(map(self._add_indicator, operands)), tuple(map(float, weights)))
        return Score(self._add_value("count", total), ">=", float(lower_bound))

    def define_atom(self, atom: int, bodies: Sequence[Condition]) -> Condition:
        disjuncts = list(dict.fromkeys(body for body in bodies if body != NEVER))
        if not disjuncts:
            return NEVER
        if ALWAYS in disjuncts:
            return ALWAYS
        condition = self._merge_disjuncts(disjuncts)
        name = self._get_atom_name(atom)
        if name and _count_nodes(condition) > _MAX_INLINED_NODES:
            return AllOf((Score(self._add_indicator(condition, name), ">"),), name=name)
        if name and isinstance(condition, AllOf):
            return AllOf(get_conjuncts(condition), name=name)
        return condition

    def are_equal(self, first: Condition, second: Condition) -> bool:
        return first == second

    def _merge_disjuncts(self, disjuncts: Sequence[Condition]) -> Condition:
        """Return the disjunction of `disjuncts`, as one test if they all concern one feature."""
        disjunction = build_disjunction(*disjuncts)
        if not all(isinstance(disjunct, Threshold | Member | Missing) for disjunct in disjuncts):
            return disjunction
        complement = Box(self._features, [~disjunction])
        if len(complement.domains) != 1:
            return disjunction
        merged = complement.to_conditions()
        return ~merged[0] if len(merged) == 1 else disjunction

    def _add_indicator(self, condition: Condition, name: str = "test") -> Ref:
        """Add a value that is 1 where `condition` is true and 0 elsewhere."""
        return self._add_value(name, RuleSet((Clause(get_conjuncts(condition), (1.0,)), Clause((), (0.0,)))))

    def _add_value(self, name: str, value: Value) -> Ref:
        if len(self._values) > _MAX_VALUES:
            raise ConjoinError(f"Unrolling the recursive rules exceeds {_MAX_VALUES:,} values. Reduce the recursion.")
        if name in self._values:
            name = f"{name} ({len(self._values)})"
        self._values[name] = value
        return Ref(name)


def get_conjuncts(condition: Condition) -> tuple[Condition, ...]:
    """Return the operands of `condition` if it is an unnamed conjunction, otherwise `condition` alone."""
    if isinstance(condition, AllOf) and not condition.negated and not condition.name:
        return condition.conditions
    return (condition,)


def _count_nodes(condition: Condition) -> int:
    return 1 + sum(map(_count_nodes, condition.conditions)) if isinstance(condition, AllOf) else 1
