"""The order encoding of tables, and weight constraints on their sums, for sums.lp."""

import math
from fractions import Fraction
from itertools import pairwise

import numpy as np

from ....rules.common.arrays import FloatArray
from ..lp.affine import Affine, Choice
from ..lp.half_spaces import DYADIC_GRAIN
from ..lp.variables import OrderLiteral, Variable
from .facts import FALSE, Facts

_MAX_TOTAL_WEIGHT = 2**28
"""The weights of a clingo aggregate must sum within 32 bits."""


class OrderEncoder:
    """Adds to `facts` a discrete variable for each table, with an order literal between each two distinct entries."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._variables: dict[tuple[Choice, bytes], Variable] = {}

    def encode_table(self, choice: Choice, table: FloatArray) -> Variable:
        """Return the variable whose value is the entry of `table` that `choice` selects."""
        key = choice, table.tobytes()
        if key not in self._variables:
            self._variables[key] = self._create_variable(choice, table)
        return self._variables[key]

    def add_weight_constraint(self, proposition: int, value: Affine, bound: float, strict: bool) -> None:
        """Tie `proposition` to `value <= bound`, or to `value < bound` if `strict`, for a sum of tables.

        Weights are rounded to integers. Within that error and `value.error` of `bound`, both truth values are allowed.
        """
        variables = [self.encode_table(choice, table) for choice, table in value.tables.items()]
        scale = _choose_scale(value, variables)
        slack = Fraction(value.error * scale)
        total_weight = 0
        for variable in variables:
            levels = np.array([variable.low, *(order_literal.following for order_literal in variable.order_literals)])
            heights = (levels - variable.low) * scale
            slack += Fraction(float(np.abs(heights - heights.round()).max()))
            weights = np.diff(heights.round()).astype(int).tolist()
            for order_literal, weight in zip(variable.order_literals, weights, strict=True):
                self._facts.lines.append(f"weight({proposition},{order_literal.literal},{weight}).")
            total_weight += sum(weights)
        minimum = Fraction(value.constant) + sum(Fraction(variable.low) for variable in variables)
        scaled_bound = (Fraction(bound) - minimum) * Fraction(scale)
        if strict:
            max_if_true = math.ceil(scaled_bound + slack) - 1
            min_if_false = math.ceil(scaled_bound - slack)
        else:
            max_if_true = math.floor(scaled_bound + slack)
            min_if_false = math.floor(scaled_bound - slack) + 1
        limits = [min(max(limit, -1), total_weight + 1) for limit in (max_if_true, min_if_false)]
        self._facts.add_fact("limit", proposition, *limits)

    def _create_variable(self, choice: Choice, table: FloatArray) -> Variable:
        facts = self._facts
        literals = np.array(choice.literals)
        is_possible = literals != FALSE
        unique_entries, level_indices = np.unique(table[is_possible], return_inverse=True)
        levels = unique_entries.tolist()
        first_level = facts.allocate_propositions(len(levels))
        if len(levels) > 1:
            for literal, level_index in zip(literals[is_possible].tolist(), level_indices.tolist(), strict=True):
                facts.lines.append(f"option({first_level + level_index},{facts.to_proposition(literal)}).")
        order_literals = []
        for literal, (lower, higher) in enumerate(pairwise(levels), first_level):
            order_literals.append(OrderLiteral(lower, higher, literal))
            facts.lines.append(f"next_level({literal},{literal + 1}).")
        return Variable(levels[0], levels[-1], is_discrete=True, order_literals=order_literals)


def _choose_scale(value: Affine, variables: list[Variable]) -> float:
    """Return a power of 2 that scales the total range of `variables`, the tables of `value`, to integer weights."""
    total_range = sum(variable.high - variable.low for variable in variables)
    scale = 1.0
    if total_range > 1e-200:
        scale = 2.0 ** math.floor(math.log2(_MAX_TOTAL_WEIGHT / total_range))
    if not value.error and value.is_multiple_of(DYADIC_GRAIN):
        scale = min(scale, 1 / DYADIC_GRAIN)
    return scale
