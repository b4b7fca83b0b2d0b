"""Self-composition: one problem over two samples that differ in one feature."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from ...rules import Condition, Member, Missing, Points, Ref, Same, Slope, Threshold, Value
from ...rules.common.record import Record
from ..context import QueryContext
from ..problem import GroundRule, Logic, Problem

_COPY_SUFFIX = " (second case)"


class SelfComposition:
    """The features of `context` plus a copy of the one at `feature_index`, and copies of the `values` that use it."""

    def __init__(self, context: QueryContext, feature_index: int, values: Mapping[str, Value]) -> None:
        feature = context.features[feature_index]
        self._logic = context.constraints.logic
        self.original_name = feature.name
        self.copy_name = feature.name + _COPY_SUFFIX
        self.features = (*context.features, replace(feature, name=self.copy_name))
        self.values = dict(values)
        for name, value in values.items():
            copied_value = self.rename_for_copy(value)
            if copied_value != value:
                self.values[name + _COPY_SUFFIX] = copied_value

    def rename_for_copy[T](self, node: T) -> T:
        """Return the value, condition or reference `node`, rewritten to refer to the second sample."""
        renamed: Any = node
        if isinstance(node, Ref):
            if node.value + _COPY_SUFFIX in self.values:
                renamed = Ref(node.value + _COPY_SUFFIX, node.column)
        elif isinstance(node, Threshold | Member | Missing | Slope | Points | Same):
            fields = ("feature", "other") if isinstance(node, Same) else ("feature",)
            changes = {field: self.copy_name for field in fields if getattr(node, field) == self.original_name}
            renamed = replace(node, **changes)
        elif isinstance(node, Record):
            changes = {field: self.rename_for_copy(getattr(node, field)) for field in node.__struct_fields__}
            renamed = replace(node, **changes)
        elif isinstance(node, tuple) and node and isinstance(node[0], Record):
            renamed = tuple(map(self.rename_for_copy, node))
        return renamed

    def build_problem(self, goal: Condition) -> Problem:
        """Return the problem for `goal`, in which the context's constraints apply to both samples."""
        offset = self._logic.last_atom
        rules = (*self._logic.rules, *(_shift_atoms(rule, offset) for rule in self._logic.rules))
        inputs = dict(self._logic.inputs)
        for atom, condition in self._logic.inputs.items():
            inputs[atom + offset] = self.rename_for_copy(condition)
        return Problem(self.features, self.values, (goal,), Logic(rules, inputs))


def _shift_atoms(rule: GroundRule, offset: int) -> GroundRule:
    head = tuple(atom + offset for atom in rule.head)
    body = tuple(literal + offset if literal > 0 else literal - offset for literal in rule.body)
    return rule._replace(head=head, body=body)
