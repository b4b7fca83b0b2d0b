"""Trees and rule lists as one kind of graph, in which each node tests a single slot."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from ..common.arrays import BoolArray, FloatArray
from .instructions import And, InSet, LessEqual, Not, Predicate, RuleListOp, RuleNode, TreeOp


class DecisionDiagram(NamedTuple):
    """Node i goes to `yes[i]` or `no[i]`: another node, or `~row` of the instruction's table. Nodes may be shared.

    Node i tests `InSet(slot[i], sets[i], ...)` if it is in `sets`, and otherwise `LessEqual(slot[i], bound[i], ...)`.
    """

    root: int
    slot: NDArray[np.int32]
    bound: FloatArray
    result_if_missing: BoolArray
    yes: NDArray[np.int32]
    no: NDArray[np.int32]
    sets: dict[int, frozenset[int]]


# Instructions are immutable and hashed by identity, so an entry cannot become stale.
_DIAGRAM_CACHE: WeakKeyDictionary[TreeOp | RuleListOp, DecisionDiagram] = WeakKeyDictionary()


def build_decision_diagram(instruction: TreeOp | RuleListOp) -> DecisionDiagram:
    """Return the diagram of `instruction`. It is cached, so callers must not modify it."""
    if instruction not in _DIAGRAM_CACHE:
        diagram = _convert_tree(instruction) if isinstance(instruction, TreeOp) else _convert_rule_list(instruction)
        _DIAGRAM_CACHE[instruction] = diagram
    return _DIAGRAM_CACHE[instruction]


def _convert_rule_list(rule_list: RuleListOp) -> DecisionDiagram:
    builder = _DiagramBuilder(0)
    root = builder.add_rules(rule_list.rules, ~rule_list.rules[-1].row)
    return builder.build_diagram(root)


def _convert_tree(tree: TreeOp) -> DecisionDiagram:
    set_tests = {split: test for split, test in tree.other_predicates.items() if type(test) is InSet}
    set_splits = np.fromiter(set_tests, np.intp)
    slots = tree.slot.copy()
    slots[set_splits] = [test.slot for test in set_tests.values()]
    results_if_missing = tree.result_if_missing.copy()
    results_if_missing[set_splits] = [test.result_if_missing for test in set_tests.values()]
    sets = {split: test.codes for split, test in set_tests.items()}
    root = 0 if len(slots) else ~0
    diagram = DecisionDiagram(root, slots, tree.bound, results_if_missing, tree.yes, tree.no, sets)
    if len(set_tests) == len(tree.other_predicates):
        return diagram
    compound_tests = {split: test for split, test in tree.other_predicates.items() if split not in set_tests}
    return _expand_compound_splits(diagram, compound_tests)


def _expand_compound_splits(diagram: DecisionDiagram, predicates: dict[int, Predicate]) -> DecisionDiagram:
    """Return `diagram` with each edge into a split of `predicates` redirected to new nodes for its predicate."""
    builder = _DiagramBuilder(len(diagram.slot))
    entry_nodes = np.arange(len(diagram.slot), dtype=np.int32)

    def redirect_edges(children: NDArray[np.int32]) -> NDArray[np.int32]:
        return np.where(children < 0, children, entry_nodes[np.maximum(children, 0)])

    for split in sorted(predicates, reverse=True):
        yes = int(redirect_edges(diagram.yes[split]))
        no = int(redirect_edges(diagram.no[split]))
        entry_nodes[split] = builder.add_predicate(predicates[split], yes, no)
    added = builder.build_diagram(int(entry_nodes[0]))
    # The bypassed splits are unreachable, but still need a slot that the diagram reads.
    placeholder_slot = int(added.slot[0]) if len(added.slot) else 0
    return DecisionDiagram(
        root=added.root,
        slot=np.concatenate([np.where(diagram.slot < 0, placeholder_slot, diagram.slot), added.slot]),
        bound=np.concatenate([diagram.bound, added.bound]),
        result_if_missing=np.concatenate([diagram.result_if_missing, added.result_if_missing]),
        yes=np.concatenate([redirect_edges(diagram.yes), added.yes]),
        no=np.concatenate([redirect_edges(diagram.no), added.no]),
        sets=diagram.sets | added.sets,
    )


class _DiagramBuilder:
    """Builds nodes bottom-up, numbered from `first_node`."""

    def __init__(self, first_node: int) -> None:
        self._first_node = first_node
        self._nodes: list[tuple[int, float, bool, int, int]] = []
        self._sets: dict[int, frozenset[int]] = {}

    def add_predicate(self, predicate: Predicate, yes: int, no: int) -> int:
        """Add nodes that go to `yes` if `predicate` is true and to `no` otherwise. Return the entry node."""
        node = self._first_node + len(self._nodes)
        match predicate:
            case Not():
                return self.add_predicate(predicate.operand, no, yes)
            case And():
                for operand in reversed(predicate.operands):
                    yes = self.add_predicate(operand, yes, no)
                return yes
            case LessEqual():
                self._nodes.append((predicate.slot, predicate.bound, predicate.result_if_missing, yes, no))
            case InSet():
                self._sets[node] = predicate.codes
                self._nodes.append((predicate.slot, 0.0, predicate.result_if_missing, yes, no))
        return node

    def add_rules(self, rules: tuple[RuleNode, ...], default: int) -> int:
        """Add nodes that select the first matching one of `rules`, or go to `default`. Return the entry node."""
        entry_node = default
        for rule in reversed(rules):
            exceptions_node = self.add_rules(rule.exceptions, ~rule.row)
            entry_node = self.add_predicate(And(rule.predicates), exceptions_node, entry_node)
        return entry_node

    def build_diagram(self, root: int) -> DecisionDiagram:
        slot, bound, result_if_missing, yes, no = np.array(self._nodes, np.float64).reshape(-1, 5).T
        return DecisionDiagram(
            root,
            slot.astype(np.int32),
            bound,
            result_if_missing > 0,
            yes.astype(np.int32),
            no.astype(np.int32),
            self._sets,
        )
