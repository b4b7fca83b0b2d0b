"""Compile predicates to SQL conditions, and trees and rule lists to CASE expressions."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import batched

from ....rules.common.floats import choose_shortest_bound
from ....rules.features import Feature
from ....rules.ir.instructions import And, InSet, LessEqual, Not, Predicate, RuleListOp, RuleNode, TreeOp
from .dialects import Dialect
from .inputs import MISSING_CODE

_MAX_CHAIN_LENGTH = 50


class CaseBuilder:
    """Builds expressions over `columns`, which has the column name of each slot."""

    def __init__(self, features: Sequence[Feature], columns: Mapping[int, str], dialect: Dialect) -> None:
        self.features = features
        self.columns = columns
        self._dialect = dialect

    def build_case(self, instruction: TreeOp | RuleListOp, results: Sequence[str]) -> str:
        """Return an expression for `results[row]`, where `row` is the row of its table that `instruction` selects."""
        if isinstance(instruction, RuleListOp):
            *rules, default_rule = instruction.rules
            default = self._build_rule_list(default_rule.exceptions, results[default_rule.row], results)
            return self._build_rule_list(rules, default, results)
        return self.build_partial_case(instruction, {~row: result for row, result in enumerate(results)})

    def build_partial_case(self, tree: TreeOp, terminal_results: Mapping[int, str]) -> str:
        """Return an expression for the result of the first node in `terminal_results` that a row reaches in `tree`.

        Each CASE follows one path down the tree and nests only for the side branches, so a deep tree stays shallow.
        """
        yes_children = tree.yes.tolist()
        no_children = tree.no.tolist()
        results = dict(terminal_results)
        min_nesting = defaultdict[int, int](int)
        for split in reversed(range(len(yes_children))):
            if split in terminal_results:
                continue
            yes_child = yes_children[split]
            no_child = no_children[split]
            if yes_child in results and results[yes_child] == results.get(no_child):
                results[split] = results[yes_child]
            else:
                shallower, deeper = sorted((min_nesting[yes_child], min_nesting[no_child]))
                min_nesting[split] = max(deeper, shallower + 1)

        def build_subtree(node: int, max_nesting: int) -> str:
            arms = []
            while node not in results:
                predicate = tree.get_predicate(node)
                children = {True: yes_children[node], False: no_children[node]}
                outcome = min_nesting[children[True]] <= min_nesting[children[False]]
                # Testing for the branch that missing values do not take is fastest, since it needs no IS NULL.
                if isinstance(predicate, LessEqual):
                    fast_outcome = not predicate.result_if_missing
                    if min_nesting[children[fast_outcome]] < max_nesting:
                        outcome = fast_outcome
                branch = build_subtree(children[outcome], max_nesting - 1)
                arms.append(f"WHEN {self.build_condition(predicate, outcome)} THEN {branch}")
                node = children[not outcome]
            return _format_case(arms, results[node])

        return build_subtree(0 if yes_children else ~0, self._dialect.max_nesting)

    def build_condition(self, predicate: Predicate, outcome: bool = True) -> str:
        """Return SQL that is true where `predicate` equals `outcome`, else false or NULL. Never negate it with NOT."""
        match predicate:
            case Not():
                return self.build_condition(predicate.operand, not outcome)
            case And():
                conditions = [self.build_condition(operand, outcome) for operand in predicate.operands]
                return join_conditions(conditions, "AND" if outcome else "OR")
            case InSet():
                return self._build_membership(predicate, outcome)
            case LessEqual():
                return self._build_comparison(predicate, outcome)

    def is_category(self, slot: int) -> bool:
        return slot < len(self.features) and self.features[slot].categorical

    def _build_comparison(self, predicate: LessEqual, outcome: bool) -> str:
        column = self.columns[predicate.slot]
        includes_missing = predicate.result_if_missing == outcome
        if predicate.bound == math.inf and self.is_category(predicate.slot):
            codes = frozenset(range(len(self.features[predicate.slot].categories) + 1))
            return self._build_membership(InSet(predicate.slot, codes, predicate.result_if_missing), outcome)
        if predicate.bound == math.inf and outcome != includes_missing:
            return f"{column} IS NOT NULL" if outcome else f"{column} IS NULL"
        bound, is_strict = choose_shortest_bound(predicate.bound)
        true_operator, false_operator = ("<", ">=") if is_strict else ("<=", ">")
        comparison = f"{column} {true_operator if outcome else false_operator} {self._dialect.format_number(bound)}"
        return f"({comparison} OR {column} IS NULL)" if includes_missing else comparison

    def _build_membership(self, predicate: InSet, outcome: bool) -> str:
        column = self.columns[predicate.slot]
        all_codes = frozenset(range(MISSING_CODE, len(self.features[predicate.slot].categories) + 1))
        true_codes = predicate.codes | {MISSING_CODE} if predicate.result_if_missing else predicate.codes
        included = true_codes if outcome else all_codes - true_codes
        excluded = all_codes - included
        is_negated = len(excluded) < len(included)
        codes = sorted(excluded if is_negated else included)
        if not codes:
            return "1 = 1" if is_negated else "1 = 0"
        if len(codes) == 1:
            return f"{column} {'<>' if is_negated else '='} {codes[0]}"
        membership = self._dialect.is_in.format(column, ", ".join(map(str, codes)))
        return f"NOT {membership}" if is_negated else membership

    def _build_rule_list(self, rules: Sequence[RuleNode], default: str, results: Sequence[str]) -> str:
        arms = []
        for rule in rules:
            result = self._build_rule_list(rule.exceptions, results[rule.row], results)
            arms.append(f"WHEN {self.build_condition(And(rule.predicates))} THEN {result}")
        return _format_case(arms, default)


def join_conditions(conditions: Sequence[str], operator: str) -> str:
    """Join `conditions` with `operator`, AND or OR. Long chains are grouped, since engines limit expression depth."""
    if len(conditions) > _MAX_CHAIN_LENGTH:
        groups = batched(conditions, _MAX_CHAIN_LENGTH, strict=False)
        return join_conditions([join_conditions(group, operator) for group in groups], operator)
    if not conditions:
        return "1 = 1" if operator == "AND" else "1 = 0"
    return conditions[0] if len(conditions) == 1 else f"({f' {operator} '.join(conditions)})"


def _format_case(arms: Sequence[str], default: str) -> str:
    return f"CASE {' '.join(arms)} ELSE {default} END" if arms else default
