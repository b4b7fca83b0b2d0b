"""The dependency order of a ground program, and bottom-up evaluation of a stratified one."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Protocol

import numpy as np
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from ..problem import GroundRule


class Algebra[T](Protocol):
    """Operations on truth values of type `T`: boolean arrays for a table's rows, or symbolic conditions."""

    def build_negation(self, operand: T) -> T:
        """Return the negation of `operand`."""
        ...

    def build_conjunction(self, operands: Sequence[T]) -> T:
        """Return the conjunction of `operands`."""
        ...

    def build_weight_constraint(self, lower_bound: int, weights: Sequence[int], operands: Sequence[T]) -> T:
        """Return whether the `weights` of the true `operands` add up to at least `lower_bound`."""
        ...

    def define_atom(self, atom: int, bodies: Sequence[T]) -> T:
        """Return the value of `atom`, which is the disjunction of its rules' `bodies`."""
        ...

    def are_equal(self, first: T, second: T) -> bool:
        """Return whether `first` and `second` are identical, which ends a fixpoint iteration."""
        ...


def evaluate_body[T](rule: GroundRule, atom_values: Mapping[int, T], algebra: Algebra[T]) -> T:
    """Return the truth value of the body of `rule`, given `atom_values`."""
    operands = [
        atom_values[literal] if literal > 0 else algebra.build_negation(atom_values[-literal]) for literal in rule.body
    ]
    if rule.weights is None:
        return algebra.build_conjunction(operands)
    return algebra.build_weight_constraint(rule.lower_bound, rule.weights, operands)


class Strata:
    """The dependency graph of the ground `rules`."""

    def __init__(self, rules: Sequence[GroundRule]) -> None:
        self.rules = rules
        self.constraints = [rule for rule in rules if not rule.head and not rule.choice]
        self.rules_by_head: dict[int, list[GroundRule]] = defaultdict(list)
        for rule in rules:
            for atom in rule.head:
                self.rules_by_head[atom].append(rule)
        self._dependencies: dict[int, set[int]] = {}
        for atom, defining_rules in self.rules_by_head.items():
            self._dependencies[atom] = {abs(literal) for rule in defining_rules for literal in rule.body}

    def collect_dependencies(self, literals: Iterable[int]) -> set[int]:
        """Return the atoms of `literals` and their transitive dependencies."""
        visited = set(map(abs, literals))
        frontier = visited
        while frontier:
            frontier = {dependency for atom in frontier for dependency in self._dependencies.get(atom, ())} - visited
            visited |= frontier
        return visited

    def collect_required_atoms(self, literals: Iterable[int]) -> set[int]:
        """Return the atoms that `literals` or the constraints depend on."""
        constraint_literals = [literal for rule in self.constraints for literal in rule.body]
        return self.collect_dependencies([*literals, *constraint_literals])

    def is_fact(self, atom: int) -> bool:
        return GroundRule((atom,), ()) in self.rules_by_head.get(atom, ())

    @cached_property
    def components(self) -> list[list[int]]:
        """The strongly connected components, in topological order."""
        try:
            return [[atom] for atom in TopologicalSorter(self._dependencies).static_order()]
        except CycleError:
            return self._sort_cyclic_components()

    @cached_property
    def negative_loops(self) -> list[set[int]]:
        """The components with recursion through negation."""
        return [component for component in map(set, self.components) if self._has_negative_edge(component)]

    @cached_property
    def is_stratified(self) -> bool:
        """Whether each sample has at most one answer set, which `evaluate` computes without search."""
        has_choice = any(len(rule.head) > (0 if rule.choice else 1) for rule in self.rules)
        return not has_choice and not self.negative_loops

    def evaluate[T](self, inputs: Mapping[int, T], atoms: Iterable[int], algebra: Algebra[T]) -> tuple[dict[int, T], T]:
        """Return the values of `atoms`, given those of `inputs`, and whether all constraints are satisfied."""
        atoms = list(atoms)
        false = algebra.define_atom(0, [])
        atom_values = defaultdict(lambda: false, inputs)
        derived_atoms = self.collect_required_atoms(atoms) & self.rules_by_head.keys()
        for index in sorted({self._component_indices[atom] for atom in derived_atoms}):
            self._evaluate_component(self.components[index], atom_values, algebra)
        satisfied = [algebra.build_negation(evaluate_body(rule, atom_values, algebra)) for rule in self.constraints]
        return {atom: atom_values[atom] for atom in atoms}, algebra.build_conjunction(satisfied)

    def _evaluate_component[T](self, component: list[int], atom_values: dict[int, T], algebra: Algebra[T]) -> None:
        """Update `atom_values` to the least fixpoint of `component`."""
        # Until the fixpoint, each iteration makes at least one more atom true.
        for _ in component:
            previous_values = [atom_values[atom] for atom in component]
            for atom in component:
                bodies = [evaluate_body(rule, atom_values, algebra) for rule in self.rules_by_head[atom]]
                atom_values[atom] = algebra.define_atom(atom, bodies)
            current_values = [atom_values[atom] for atom in component]
            if len(component) == 1 or all(map(algebra.are_equal, previous_values, current_values, strict=True)):
                return

    @cached_property
    def _component_indices(self) -> dict[int, int]:
        return {atom: index for index, component in enumerate(self.components) for atom in component}

    def _sort_cyclic_components(self) -> list[list[int]]:
        edges = np.array([(atom, target) for atom, targets in self._dependencies.items() for target in targets]).T
        node_count = max(edges.max(), *self._dependencies) + 1
        graph = coo_array((np.ones(edges.shape[1]), edges), (node_count, node_count))
        _, labels = connected_components(graph, connection="strong")
        members = defaultdict(list)
        predecessors = defaultdict(set)
        for atom in sorted(self.collect_dependencies(self._dependencies)):
            label = labels[atom]
            members[label].append(atom)
            predecessors[label] |= {labels[target] for target in self._dependencies.get(atom, ())} - {label}
        return [members[label] for label in TopologicalSorter(predecessors).static_order()]

    def _has_negative_edge(self, component: set[int]) -> bool:
        rules = (rule for atom in component for rule in self.rules_by_head.get(atom, ()))
        return any(-literal in component for rule in rules for literal in rule.body)
