"""A model's trees, rule lists and predicates as ASP facts, for the encodings logic.lp, trees.lp and rules.lp."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

import numpy as np

from ....rules.ir.instructions import And, InSet, LessEqual, Not, Predicate, RuleListOp, RuleNode, TreeOp

type Connective = Literal["and", "or"]

TRUE = 1
FALSE = -1


class Facts(ABC):
    """Collects facts in `lines`. A literal is a proposition's number, or its negative for the negation."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._last_proposition = TRUE
        self._predicate_literals: dict[Predicate, int] = {}
        self._compound_propositions: dict[tuple[Connective, frozenset[int]], int] = {}
        self._row_propositions: dict[TreeOp | RuleListOp, list[int]] = {}

    @abstractmethod
    def encode_atomic_predicate(self, predicate: LessEqual | InSet, /) -> int:
        """Return the literal of `predicate`, which tests a single slot."""

    def allocate_propositions(self, count: int = 1) -> int:
        """Reserve `count` consecutive propositions, and return the first."""
        first_proposition = self._last_proposition + 1
        self._last_proposition += count
        return first_proposition

    def add_fact(self, name: str, *arguments: object) -> None:
        """Append the fact `name(arguments)`."""
        self.lines.append(f"{name}({','.join(map(str, arguments))}).")

    def encode_predicate(self, predicate: Predicate) -> int:
        """Return the literal of `predicate`. Equal predicates share one."""
        if isinstance(predicate, Not):
            return -self.encode_predicate(predicate.operand)
        literal = self._predicate_literals.get(predicate)
        if literal is None:
            if isinstance(predicate, And):
                literal = self.encode_conjunction(map(self.encode_predicate, predicate.operands))
            else:
                literal = self.encode_atomic_predicate(predicate)
            self._predicate_literals[predicate] = literal
        return literal

    def encode_conjunction(self, literals: Iterable[int]) -> int:
        """Return a literal that is true if all `literals` are."""
        operands = frozenset(literals) - {TRUE}
        if FALSE in operands:
            return FALSE
        if len(operands) < 2:
            return min(operands, default=TRUE)
        return self._encode_compound("and", operands)

    def encode_disjunction(self, literals: Iterable[int]) -> int:
        """Return a literal that is true if any of `literals` is."""
        operands = frozenset(literals) - {FALSE}
        if TRUE in operands or len(operands) < 2 or min(operands) < 0:
            return -self.encode_conjunction(-operand for operand in operands)
        return self._encode_compound("or", operands)

    def to_proposition(self, literal: int) -> int:
        """Return a positive literal that is equivalent to `literal`."""
        if literal > 0:
            return literal
        return self._encode_compound("and", frozenset((literal,)))

    def encode_table_rows(self, instruction: TreeOp | RuleListOp) -> list[int]:
        """Return, for each row of the table of `instruction`, the proposition that it is the selected row."""
        if instruction not in self._row_propositions:
            if isinstance(instruction, TreeOp):
                self._row_propositions[instruction] = self._encode_tree(instruction)
            else:
                self._row_propositions[instruction] = self._encode_rule_list(instruction)
        return self._row_propositions[instruction]

    def find_selected_row(self, instruction: TreeOp | RuleListOp, is_true: Callable[[int], bool]) -> int:
        """Return the proposition of the row that `instruction` selects in the assignment `is_true`."""
        row_propositions = self.encode_table_rows(instruction)
        if isinstance(instruction, RuleListOp):
            return next(filter(is_true, row_propositions))
        node = 0 if len(instruction.slot) else ~0
        while node >= 0:
            literal = self.encode_predicate(instruction.get_predicate(node))
            children = instruction.yes if is_true(literal) else instruction.no
            node = int(children[node])
        return row_propositions[~node]

    def define_compound(self, proposition: int, connective: Connective, operands: Sequence[int]) -> None:
        """Define `proposition` as the `connective` of the literals `operands`."""
        if connective == "and":
            self.add_fact("conjunction", proposition)
            self.lines += [f"needs({proposition},{operand})." for operand in operands]
        else:
            self.lines += [f"option({proposition},{operand})." for operand in operands]

    def _encode_compound(self, connective: Connective, operands: frozenset[int]) -> int:
        key = connective, operands
        if key not in self._compound_propositions:
            proposition = self.allocate_propositions()
            self._compound_propositions[key] = proposition
            self.define_compound(proposition, connective, sorted(operands))
        return self._compound_propositions[key]

    def _encode_tree(self, tree: TreeOp) -> list[int]:
        """Add the facts of trees.lp for `tree`, and return the propositions of its leaves."""
        split_count = len(tree.slot)
        if not split_count:
            return [TRUE]
        first_split = self.allocate_propositions(split_count)
        first_leaf = self.allocate_propositions(split_count + 1)
        yes_nodes = np.where(tree.yes < 0, first_leaf + ~tree.yes, first_split + tree.yes).tolist()
        no_nodes = np.where(tree.no < 0, first_leaf + ~tree.no, first_split + tree.no).tolist()
        thresholds = zip(tree.slot.tolist(), tree.bound.tolist(), tree.result_if_missing.tolist(), strict=True)
        for split, fields in enumerate(thresholds):
            literal = self.encode_predicate(tree.other_predicates.get(split) or LessEqual(*fields))
            node = first_split + split if split else TRUE
            if literal > 0:
                self.lines.append(f"split({node},{literal},{yes_nodes[split]},{no_nodes[split]}).")
            else:
                self.lines.append(f"split({node},{-literal},{no_nodes[split]},{yes_nodes[split]}).")
        return list(range(first_leaf, first_leaf + split_count + 1))

    def _encode_rule_list(self, rule_list: RuleListOp) -> list[int]:
        """Add the facts of rules.lp for `rule_list`, and return the propositions of its rules."""
        first_rule = self.allocate_propositions(len(rule_list.table))

        def add_rules(nodes: tuple[RuleNode, ...], parent: RuleNode | None) -> None:
            for index, node in enumerate(nodes):
                rule = first_rule + node.row
                body = self.to_proposition(self.encode_predicate(And(node.predicates)))
                self.add_fact("rule", rule, body)
                if index:
                    self.add_fact("next_rule", first_rule + nodes[index - 1].row, rule)
                else:
                    self.add_fact("first_rule", rule)
                if parent:
                    self.add_fact("exception", rule, first_rule + parent.row)
                add_rules(node.exceptions, node)

        add_rules(rule_list.rules, None)
        return list(range(first_rule, first_rule + len(rule_list.table)))
